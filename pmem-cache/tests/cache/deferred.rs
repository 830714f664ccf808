//! Offers whose values are made later.

use std::sync::{Arc, RwLock};
use std::thread;

use bytes::Bytes;
use nearside_pmem_cache::{Cache, Options};

use crate::support::{KIB, MIB, key, label, value};

/// While it is locked for writing, the background thread finishes no value.
type Gate = Arc<RwLock<()>>;

fn open(folder: &tempfile::TempDir) -> Cache {
    let options = Options::new(folder.path()).with_size(16 * MIB);
    Cache::open(options.with_queue_size(100 * KIB)).unwrap()
}

fn made(number: u64) -> Option<Vec<Bytes>> {
    Some(value(number, 40 * KIB))
}

fn offer(cache: &Cache, number: u64, gate: &Gate) -> bool {
    let gate = Arc::clone(gate);
    cache.offer_later(key(number), &label(), 10 * KIB, move || {
        if thread::current().name() == Some("nearside-idle") {
            drop(gate.read());
        }
        made(number)
    })
}

#[test]
fn neither_a_lookup_nor_a_flush_nor_the_end_waits_for_an_idle_core() {
    let (folder, gate) = (tempfile::tempdir().unwrap(), Gate::default());
    let _closed = gate.write().unwrap();
    let cache = open(&folder);
    // Half of the queue takes five, whose values together are twice the queue.
    let taken: Vec<bool> = (0..6).map(|number| offer(&cache, number, &gate)).collect();
    assert_eq!(taken, [true, true, true, true, true, false]);
    assert!(!cache.would_defer(KIB) && cache.contains(key(4)) && !cache.contains(key(5)));
    assert_eq!(cache.get(key(1), &label()), made(1));
    assert_eq!(cache.hold(key(2)).unwrap().parts(), made(2));
    cache.flush();
    assert_eq!(cache.status().unwrap().entries, 5);

    assert!(offer(&cache, 5, &gate));
    drop(cache);
    let cache = open(&folder);
    (0..6).for_each(|number| assert_eq!(cache.get(key(number), &label()), made(number)));
}

#[test]
fn the_background_fills_the_pool_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    let cache = open(&folder);
    (0..5).for_each(|number| assert!(offer(&cache, number, &Gate::default())));
    while cache.status().unwrap().entries < 5 {
        thread::sleep(std::time::Duration::from_millis(1));
    }
    assert!(cache.would_defer(50 * KIB));
}

#[test]
fn an_offer_that_is_removed_or_gives_nothing_frees_its_room() {
    let (folder, gate) = (tempfile::tempdir().unwrap(), Gate::default());
    let closed = gate.write().unwrap();
    let cache = open(&folder);
    assert!(offer(&cache, 0, &gate) && offer(&cache, 1, &gate));
    assert_eq!(cache.remove(|_| true).unwrap(), 20 * KIB);
    drop(closed);
    assert!(cache.offer_later(key(2), &label(), 50 * KIB, || None));
    assert_eq!(cache.get(key(2), &label()), None);
    cache.flush();
    assert!((0..3).all(|number| !cache.contains(key(number))));
    assert!(cache.would_defer(50 * KIB));
}
