//! Folders, values that can be checked from their number, and captured warnings.

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use nearside_pmem_cache::{Cache, Key, Label, LabelStatus, Medium, Options};
use tempfile::TempDir;

pub(crate) const KIB: u64 = 1 << 10;
pub(crate) const MIB: u64 = 1 << 20;

/// An empty folder on the medium under test.
pub(crate) struct Site {
    dir: TempDir,
    pub(crate) medium: Medium,
    pub(crate) test_name: &'static str,
}

impl Site {
    pub(crate) fn on_file(test_name: &'static str) -> Site {
        capture_warnings();
        Site {
            dir: TempDir::new().unwrap(),
            medium: Medium::File,
            test_name,
        }
    }

    /// A folder within the one that the environment variable `root` names.
    pub(crate) fn on_dax(root: &str, test_name: &'static str) -> Site {
        capture_warnings();
        let root =
            env::var_os(root).unwrap_or_else(|| panic!("{root} must name a DAX file system"));
        Site {
            dir: TempDir::new_in(root).unwrap(),
            medium: Medium::Dax,
            test_name,
        }
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn pool(&self) -> PathBuf {
        self.dir().join("nearside.pool")
    }

    pub(crate) fn open(&self, size: u64) -> Cache {
        let cache = Cache::open(Options::new(self.dir()).with_size(size)).unwrap();
        assert_eq!(cache.status().unwrap().medium, self.medium);
        cache
    }

    /// Opens the pool as it is, and writes nothing to it.
    pub(crate) fn reopen(&self) -> Cache {
        Cache::open(Options::new(self.dir())).unwrap()
    }

    /// Where `bytes` first stand in the pool's file.
    pub(crate) fn find(&self, bytes: &[u8]) -> u64 {
        let pool = fs::read(self.pool()).unwrap();
        pool.windows(bytes.len())
            .position(|window| window == bytes)
            .unwrap() as u64
    }

    pub(crate) fn overwrite(&self, offset: u64, bytes: &[u8]) {
        let file = File::options().write(true).open(self.pool()).unwrap();
        file.write_all_at(bytes, offset).unwrap();
    }
}

/// The one devdax device, for one test at a time, which must leave it blank.
pub(crate) fn dax_device() -> (PathBuf, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let device = env::var_os("TEST_DAX_DEVICE").expect("TEST_DAX_DEVICE names a devdax device");
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    (device.into(), turn)
}

/// Held by the one test at a time that fills `TEST_SMALL_DAX_DIR`.
pub(crate) fn small_dax_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn key(number: u64) -> Key {
    Key::of(&[&number.to_le_bytes()])
}

pub(crate) fn label() -> Label {
    Label::new("table", "column")
}

/// `bytes` bytes in parts of up to 64 KiB, in which every word depends on `number` and its place.
pub(crate) fn value(number: u64, bytes: u64) -> Vec<Bytes> {
    let word = |index: u64| ((number + 1) << 32 | index).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let words: Vec<_> = (0..bytes.div_ceil(8))
        .map(|index| word(index).to_le_bytes())
        .collect();
    let parts = words.as_flattened()[..bytes as usize].chunks(64 * KIB as usize);
    parts.map(Bytes::copy_from_slice).collect()
}

/// Looks a value up as a query would, offering it on a miss. Says whether it hit.
pub(crate) fn read_through(cache: &Cache, number: u64, bytes: u64) -> bool {
    let found = cache.get(key(number), &label());
    match &found {
        Some(parts) => assert!(*parts == value(number, bytes), "value {number} is wrong"),
        None => cache.offer(key(number), &label(), value(number, bytes)),
    }
    found.is_some()
}

/// Reads each of `numbers` through the cache in turn, and returns the share that hit.
pub(crate) fn pass(cache: &Cache, numbers: std::ops::Range<u64>, bytes: u64) -> f64 {
    let hit = |number: &u64| {
        let hit = read_through(cache, *number, bytes);
        cache.flush();
        hit
    };
    numbers.clone().filter(hit).count() as f64 / numbers.count() as f64
}

pub(crate) fn status_of(cache: &Cache, label: &Label) -> LabelStatus {
    cache
        .status()
        .unwrap()
        .labels
        .into_iter()
        .find(|status| status.label == *label)
        .unwrap()
}

struct Warnings(Mutex<Vec<String>>);

static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

fn capture_warnings() {
    if log::set_logger(&WARNINGS).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// The warnings so far that name a path in `dir`.
pub(crate) fn warnings(dir: &Path) -> Vec<String> {
    let all = WARNINGS.0.lock().unwrap();
    all.iter()
        .filter(|warning| warning.contains(dir.to_str().unwrap()))
        .cloned()
        .collect()
}
