//! A seeded simulation that cuts the power at every write and flush.
//!
//! The simulated medium keeps a second image of what is durable. At each cut,
//! every line that differs is kept or lost at random, and the result is opened
//! as a pool and compared with what the workload was promised.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::folder::{self, POOL_NAME};
use crate::medium::{FileMapping, Mapping};
use crate::pool::Pool;
use crate::pool::layout::{LINE, PoolLayout};
use crate::pool::session::PoolSession;
use crate::store::PoolStore;
use crate::{Error, Key, Label, Medium};

const SIZE: usize = 1 << 20;
const CACHED_KEYS: Range<u64> = 0..24;
const PINNED_KEYS: Range<u64> = 100..103;

/// The medium, and the images that power cuts have left of it.
struct Disk {
    file: File,
    durable: Vec<u8>,
    cuts: Vec<Vec<u8>>,
    rng: SmallRng,
}

impl Disk {
    /// Cuts the power just before `flushed` becomes durable.
    fn cut(&mut self, flushed: Range<u64>) {
        let mut current = vec![0; SIZE];
        self.file.read_exact_at(&mut current, 0).unwrap();
        let survival = [0.0, 0.5, 0.5, 0.99, 1.0][self.rng.random_range(0..5)];
        let mut image = self.durable.clone();
        for start in (0..SIZE).step_by(LINE as usize) {
            let line = start..start + LINE as usize;
            if current[line.clone()] == image[line.clone()] {
                continue;
            }
            if self.rng.random_bool(survival) {
                image[line.clone()].copy_from_slice(&current[line.clone()]);
            }
            // A line may also reach the medium early, and then change again.
            let is_flushed = (line.start as u64) < flushed.end && flushed.start < line.end as u64;
            if is_flushed || self.rng.random_bool(0.02) {
                self.durable[line.clone()].copy_from_slice(&current[line]);
            }
        }
        self.cuts.push(image);
    }
}

struct Simulated {
    medium: Medium,
    mapping: FileMapping,
    disk: Arc<Mutex<Disk>>,
}

// SAFETY: the memory is that of `FileMapping`.
unsafe impl Mapping for Simulated {
    fn medium(&self) -> Medium {
        self.medium
    }

    fn memory(&self) -> NonNull<[u8]> {
        self.mapping.memory()
    }

    unsafe fn write(&self, offset: u64, slices: &[&[u8]]) -> io::Result<()> {
        // SAFETY: the caller makes the same promise to us.
        unsafe { self.mapping.write(offset, slices) }?;
        self.persist_if_cheap(offset..offset + slices.concat().len() as u64);
        Ok(())
    }

    fn persist(&self, range: Range<u64>) -> io::Result<()> {
        self.disk.lock().cut(range);
        Ok(())
    }

    fn persist_if_cheap(&self, range: Range<u64>) {
        self.disk.lock().cut(if self.medium == Medium::Dax {
            range
        } else {
            0..0
        });
    }
}

fn key(number: u64) -> Key {
    Key::of(&[&number.to_le_bytes()])
}

fn label(number: u64) -> Label {
    Label::new("table", &number.to_string())
}

fn value(number: u64, version: u64) -> Vec<Bytes> {
    let mut rng = SmallRng::seed_from_u64(number << 32 | version);
    let part = |_| {
        let mut bytes = vec![0; rng.random_range(0..40_000)];
        rng.fill(&mut bytes[..]);
        Bytes::from(bytes)
    };
    (0..1 + number % 6).map(part).collect()
}

/// The version that each key has, if it is present. A cached key may be absent anyway.
type Versions = HashMap<u64, u64>;

struct Simulation {
    medium: Medium,
    store: PoolStore,
    disk: Arc<Mutex<Disk>>,
    versions: Versions,
    rng: SmallRng,
}

impl Simulation {
    fn boot(dir: &Path, medium: Medium, seed: u64) -> Simulation {
        drop(folder::open(dir, Some(SIZE as u64)).unwrap());
        let path = dir.join(POOL_NAME);
        let open = || File::options().read(true).write(true).open(&path).unwrap();
        let disk = Arc::new(Mutex::new(Disk {
            file: open(),
            durable: fs::read(&path).unwrap(),
            cuts: Vec::new(),
            rng: SmallRng::seed_from_u64(!seed),
        }));
        let mapping = Simulated {
            medium,
            mapping: FileMapping::new(&open()).unwrap(),
            disk: Arc::clone(&disk),
        };
        let pool = Pool::new(
            &path,
            open(),
            PoolLayout::new(SIZE as u64).unwrap(),
            Box::new(mapping),
        );
        let store = PoolStore::new(PoolSession::begin(pool.unwrap()).unwrap(), u64::MAX);
        Simulation {
            medium,
            store,
            disk,
            versions: Versions::new(),
            rng: SmallRng::seed_from_u64(seed),
        }
    }

    fn step(&mut self, step: u64) {
        let cached = self.rng.random_range(CACHED_KEYS);
        let pinned = self.rng.random_range(PINNED_KEYS);
        match self.rng.random_range(0..40) {
            0 => {
                self.store.clear().unwrap();
                self.versions
                    .retain(|number, _| PINNED_KEYS.contains(number));
            }
            1..4 => {
                self.store
                    .remove(|name| [label(cached), label(pinned)].contains(name))
                    .unwrap();
                self.versions
                    .retain(|number, _| ![cached, pinned].contains(number));
            }
            4..10 => match self
                .store
                .pin(key(pinned), &label(pinned), &value(pinned, step))
            {
                Ok(()) => drop(self.versions.insert(pinned, step)),
                Err(error) => assert!(matches!(error, Error::NoRoom { .. }), "{error}"),
            },
            _ => {
                for _ in 0..self.rng.random_range(0..step + 2) {
                    self.store.get(key(cached), &label(cached));
                }
                let version = *self.versions.entry(cached).or_insert(step);
                self.store
                    .offer(key(cached), &label(cached), value(cached, version));
                self.store.flush();
            }
        }
    }

    /// The image must show each key as it was `before` the step, or as it is now.
    fn check(&self, image: &[u8], before: &Versions, dir: &Path) {
        fs::write(dir.join(POOL_NAME), image).unwrap();
        let store = PoolStore::new(folder::open(dir, None).unwrap(), u64::MAX);
        let check_values = || {
            for number in CACHED_KEYS.chain(PINNED_KEYS) {
                let is_pinned = PINNED_KEYS.contains(&number);
                let found = if is_pinned {
                    store.get_pinned(key(number), &label(number)).unwrap()
                } else {
                    store.get(key(number), &label(number))
                };
                let is_version_in = |versions: &Versions| {
                    found == versions.get(&number).map(|version| value(number, *version))
                };
                assert!(
                    (found.is_none() && !is_pinned)
                        || is_version_in(before)
                        || is_version_in(&self.versions),
                    "key {number} is wrong after a power cut"
                );
            }
        };
        if self.medium == Medium::Dax {
            assert_eq!(
                store.verify().unwrap().damaged,
                [],
                "ordered stores leave nothing torn"
            );
        }
        check_values();

        // The recovered pool must also hand out only bytes that are free.
        for number in 200..206 {
            store.offer(key(number), &label(number), value(number, 0));
        }
        store.flush();
        check_values();
        assert_eq!(store.verify().unwrap().damaged, []);
    }
}

fn cut_power_everywhere(medium: Medium) {
    let (mut cuts, mut evictions) = (0, 0);
    for seed in 0..3 {
        let (running, recovering) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut simulation = Simulation::boot(running.path(), medium, seed);
        for step in 0..60 {
            let before = simulation.versions.clone();
            simulation.step(step);
            let during = std::mem::take(&mut simulation.disk.lock().cuts);
            for image in &during {
                simulation.check(image, &before, recovering.path());
            }
            // What a finished step promised must hold even if nothing more is flushed.
            let durable = simulation.disk.lock().durable.clone();
            simulation.check(&durable, &simulation.versions, recovering.path());
            cuts += during.len();
        }
        let labels = simulation.store.status().unwrap().labels;
        evictions += labels.iter().map(|label| label.evictions).sum::<u64>();
    }
    assert!(
        cuts > 500 && evictions > 20,
        "too tame: {cuts} cuts and {evictions} evictions"
    );
}

#[test]
fn no_cut_yields_a_wrong_byte_when_every_store_is_flushed() {
    cut_power_everywhere(Medium::Dax);
}

#[test]
fn no_cut_yields_a_wrong_byte_when_only_pins_are_flushed() {
    cut_power_everywhere(Medium::File);
}
