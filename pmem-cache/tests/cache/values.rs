//! Storing, reading and removing values through one handle.

use bytes::Bytes;
use nearside_pmem_cache::{Error, Key, Label};

use crate::support::{KIB, MIB, Site, key, label, pass, read_through, status_of, value};

#[test]
fn the_fields_of_a_key_do_not_run_together() {
    assert_eq!(Key::of(&[b"ab", b"c"]), Key::of(&[b"ab", b"c"]));
    assert_ne!(Key::of(&[b"ab", b"c"]), Key::of(&[b"a", b"bc"]));
    assert_ne!(Key::of(&[b"a"]), Key::of(&[b"a", b""]));
}

pub(crate) fn parts_come_back_aligned_and_uncopied(site: &Site) {
    let cache = site.open(16 * MIB);
    let shapes = [
        vec![],
        vec![0],
        vec![0, 1, 0, 63, 64, 65, 0],
        vec![5 * MIB, 3],
        vec![7; 3000],
    ];
    for (number, lengths) in (0..).zip(shapes) {
        let parts: Vec<_> = lengths
            .iter()
            .map(|bytes| Bytes::from(value(*bytes, *bytes).concat()))
            .collect();
        cache.offer(key(number), &label(), parts.clone());
        cache.flush();

        let [first, second] = [(); 2].map(|()| cache.get(key(number), &label()).unwrap());
        assert!(first == parts);
        for (a, b) in first.iter().zip(&second) {
            assert_eq!(a.as_ptr().addr() % 64, 0);
            assert_eq!(a.as_ptr(), b.as_ptr());
        }
    }
}

pub(crate) fn an_offer_is_served_at_once(site: &Site) {
    let cache = site.open(16 * MIB);
    for number in 0..500 {
        assert!(!cache.contains(key(number)));
        assert!(!read_through(&cache, number, 10 * KIB));
        assert!(cache.contains(key(number)));
        assert!(read_through(&cache, number, 10 * KIB));
    }
    let status = status_of(&cache, &label());
    assert_eq!((status.hits, status.misses), (500, 500));
}

pub(crate) fn entries_and_counters_survive_a_restart(site: &Site) {
    let cache = site.open(16 * MIB);
    assert!((0..50).all(|number| !read_through(&cache, number, 100 * KIB)));
    drop(cache);

    let cache = site.reopen();
    assert_eq!((cache.demand(key(7)), cache.demand(key(50))), (1, 0));
    assert!((0..50).all(|number| read_through(&cache, number, 100 * KIB)));
    drop(cache);

    let cache = site.reopen();
    let status = cache.status().unwrap();
    assert_eq!((status.path, status.capacity), (site.pool(), 16 * MIB));
    assert_eq!((status.entries, status.used), (50, 50 * (100 * KIB + 64)));
    let column = status_of(&cache, &label());
    assert_eq!((column.hits, column.misses, column.evictions), (50, 50, 0));
    assert_eq!(cache.demand(key(7)), 2);
}

pub(crate) fn a_pin_replaces_its_key(site: &Site) {
    let cache = site.open(MIB);
    pass(&cache, 0..1, KIB);
    assert_eq!(cache.get_pinned(key(0), &label()).unwrap(), None);

    for version in 1..20 {
        cache
            .pin(key(0), &label(), value(version, 300 * KIB))
            .unwrap();
    }
    cache.offer(key(0), &label(), value(0, KIB));
    drop(cache);

    let cache = site.reopen();
    assert!(cache.get_pinned(key(0), &label()).unwrap() == Some(value(19, 300 * KIB)));
    let status = status_of(&cache, &label());
    assert_eq!((status.entries, status.pinned_bytes), (1, status.bytes));
}

pub(crate) fn a_pin_evicts_but_is_never_evicted(site: &Site) {
    let cache = site.open(4 * MIB);
    pass(&cache, 1..100, 64 * KIB);
    cache.pin(key(0), &label(), value(0, 3 * MIB)).unwrap();

    let entries = cache.status().unwrap().entries;
    let refusal = cache.pin(key(0), &label(), value(1, 2 * MIB)).unwrap_err();
    assert!(matches!(refusal, Error::NoRoom { .. }), "{refusal}");
    assert_eq!(
        cache.status().unwrap().entries,
        entries,
        "a refused pin evicts nothing"
    );

    for _ in 0..5 {
        pass(&cache, 100..160, 64 * KIB);
    }
    assert!(cache.get_pinned(key(0), &label()).unwrap() == Some(value(0, 3 * MIB)));
}

pub(crate) fn remove_takes_cached_pinned_and_queued_entries(site: &Site) {
    let cache = site.open(16 * MIB);
    let doomed = Label::new("doomed", "column");
    pass(&cache, 0..1, KIB);
    cache.pin(key(1), &doomed, value(1, KIB)).unwrap();
    for number in 2..200 {
        cache.offer(key(number), &doomed, value(number, KIB));
    }

    assert_eq!(
        cache.remove(|label| label.group() == "doomed").unwrap(),
        199 * (KIB + 64)
    );
    cache.flush();
    assert!((1..200).all(|number| !cache.contains(key(number))));
    assert!(cache.contains(key(0)));
}

pub(crate) fn clear_keeps_only_pins(site: &Site) {
    let cache = site.open(4 * MIB);
    cache.pin(key(0), &label(), value(0, KIB)).unwrap();
    pass(&cache, 1..11, KIB);

    assert_eq!(cache.clear().unwrap(), 10 * (KIB + 64));
    assert_eq!(cache.demand(key(1)), 0);
    assert_eq!(cache.status().unwrap().entries, 1);
    assert_eq!(
        cache.get_pinned(key(0), &label()).unwrap(),
        Some(value(0, KIB))
    );
}

pub(crate) fn held_bytes_outlive_removal_and_the_handle(site: &Site) {
    let cache = site.open(16 * MIB);
    pass(&cache, 0..1, 10 * MIB);
    let held = cache.get(key(0), &label()).unwrap();
    drop(cache);

    let cache = site.reopen();
    cache.clear().unwrap();
    assert!(!cache.contains(key(0)));
    assert!(cache.pin(key(1), &label(), value(1, 10 * MIB)).is_err());
    assert!(held == value(0, 10 * MIB));

    drop(held);
    cache.pin(key(1), &label(), value(1, 10 * MIB)).unwrap();
}

pub(crate) fn a_full_label_table_forgets_unused_labels(site: &Site) {
    let cache = site.open(MIB);
    let long = Label::new(&"ü".repeat(2000), "column");
    cache.pin(key(0), &long, value(0, KIB)).unwrap();
    for number in 1..2000 {
        assert_eq!(
            cache.get(key(number), &Label::new("table", &number.to_string())),
            None
        );
    }
    cache.pin(key(1), &label(), value(1, KIB)).unwrap();

    let endless = Label::new(&"x".repeat(100_000), "column");
    let refusal = cache.pin(key(2), &endless, value(2, KIB));
    assert!(matches!(refusal, Err(Error::NoRoomForLabel { .. })));
    assert_eq!(status_of(&site.reopen(), &long).entries, 1);
}

#[test]
fn a_full_label_table_evicts_the_labels_in_least_demand() {
    let site = Site::on_file("a_full_label_table_evicts_the_labels_in_least_demand");
    let cache = site.open(16 * MIB);
    // The table has room for 64 of these.
    let named = |number: u64| Label::new(&format!("{number:0450}"), "column");
    cache.pin(key(0), &named(0), value(0, KIB)).unwrap();
    for number in 1..100 {
        cache.offer(key(number), &named(number), value(number, KIB));
        cache.flush();
        assert!(cache.contains(key(number)), "{number}");
        assert!(cache.get(key(1), &named(1)).is_some(), "{number}");
    }
    assert!(cache.contains(key(0)));
    assert!(!cache.contains(key(2)));
    for number in 100..120 {
        let parts = value(number, KIB);
        cache.pin(key(number), &named(number), parts).unwrap();
    }
}

#[test]
fn a_held_value_outlives_its_removal() {
    let site = Site::on_file("a_held_value_outlives_its_removal");
    let cache = site.open(MIB);
    assert!(cache.hold(key(1)).is_none());
    cache.offer(key(1), &label(), value(1, KIB));
    let early = cache.hold(key(1)).unwrap();
    cache.flush();
    let late = cache.hold(key(1)).unwrap();
    cache.clear().unwrap();
    assert!(!cache.contains(key(1)));
    assert_eq!(early.parts(), Some(value(1, KIB)));
    assert_eq!(late.parts(), Some(value(1, KIB)));
}
