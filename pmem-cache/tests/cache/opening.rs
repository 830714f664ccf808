//! Creating, refusing, resizing and losing a pool.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nearside_pmem_cache::{Cache, Error, Options, probe};

use crate::support::{KIB, MIB, Site, key, label, pass, value, warnings};

fn files_in(site: &Site) -> usize {
    fs::read_dir(site.dir()).unwrap().count()
}

#[test]
fn an_unusable_folder_or_size_is_one_plain_error() {
    let site = Site::on_file("");
    fs::write(site.dir().join("file"), "").unwrap();
    let dir = site.dir().join("file/cache");
    assert_eq!(
        Cache::open(Options::new(&dir)).unwrap_err().to_string(),
        format!(
            "cannot create the cache at {}: Not a directory (os error 20)",
            dir.display()
        )
    );
    for size in [0, MIB - 1, u64::MAX] {
        let refusal = Cache::open(Options::new(site.dir()).with_size(size));
        assert!(matches!(refusal, Err(Error::InvalidSize { .. })));
    }
}

pub(crate) fn a_new_pool_is_private_and_sparse(site: &Site) {
    let dir = site.dir().join("new/cache");
    let cache = Cache::open(Options::new(&dir)).unwrap();
    let pool = || fs::metadata(dir.join("nearside.pool")).unwrap();
    assert_eq!((pool().len(), pool().mode() & 0o777), (8 << 30, 0o600));
    assert_eq!(fs::metadata(&dir).unwrap().mode() & 0o777, 0o700);
    assert!(pool().blocks() * 512 < 10 * MIB);

    pass(&cache, 0..20, MIB);
    let filled = pool().blocks() * 512;
    cache.clear().unwrap();
    assert!(
        pool().blocks() * 512 < filled - 16 * MIB,
        "clearing gives the disk back"
    );
}

pub(crate) fn a_foreign_file_is_left_untouched(site: &Site) {
    for contents in [
        vec![],
        b"NEARPOOL".repeat(1000),
        vec![0; 2 << 20],
        value(1, MIB).concat(),
    ] {
        fs::write(site.pool(), &contents).unwrap();
        let refusal = Cache::open(Options::new(site.dir()).with_size(MIB)).unwrap_err();
        assert!(matches!(refusal, Error::NotAPool { .. }), "{refusal}");
        assert!(fs::read(site.pool()).unwrap() == contents);
        assert_eq!(files_in(site), 1);
    }
}

pub(crate) fn another_size_keeps_pins_or_is_refused(site: &Site) {
    site.open(4 * MIB)
        .pin(key(0), &label(), value(0, 2 * MIB))
        .unwrap();
    let refusal = Cache::open(Options::new(site.dir()).with_size(MIB)).unwrap_err();
    assert!(matches!(refusal, Error::PinnedDoNotFit { .. }), "{refusal}");

    for size in [8 * MIB, 3 * MIB] {
        let cache = site.open(size);
        assert_eq!(cache.status().unwrap().capacity, size);
        assert_eq!(cache.status().unwrap().labels[0].label, label());
        assert!(cache.get_pinned(key(0), &label()).unwrap() == Some(value(0, 2 * MIB)));
        assert_eq!(files_in(site), 1);
    }
}

pub(crate) fn a_pool_in_use_keeps_its_size(site: &Site) {
    let running = site.open(4 * MIB);
    pass(&running, 0..30, 100 * KIB);

    let newcomer = site.open(MIB);
    assert_eq!(newcomer.status().unwrap().capacity, 4 * MIB);
    assert_eq!(warnings(site.dir()).len(), 1);
    assert_eq!(pass(&running, 0..30, 100 * KIB), 1.0);
}

pub(crate) fn a_deleted_pool_keeps_serving(site: &Site) {
    let running = site.open(4 * MIB);
    pass(&running, 0..10, 100 * KIB);
    fs::remove_dir_all(site.dir()).unwrap();

    assert_eq!(pass(&site.open(MIB), 0..5, 100 * KIB), 0.0);
    assert_eq!(pass(&running, 0..20, 100 * KIB), 0.5);
    assert_eq!(pass(&running, 0..20, 100 * KIB), 1.0);
    assert!(matches!(
        running.pin(key(0), &label(), vec![]),
        Err(Error::Deleted { .. })
    ));
}

pub(crate) fn a_value_larger_than_the_pool_warns_once(site: &Site) {
    let cache = site.open(MIB);
    for _ in 0..3 {
        assert_eq!(pass(&cache, 0..2, 2 * MIB), 0.0);
    }
    assert_eq!(warnings(site.dir()).len(), 1);
    assert!(matches!(
        cache.pin(key(0), &label(), value(0, 2 * MIB)),
        Err(Error::NoRoom { .. })
    ));
}

pub(crate) fn probe_names_the_medium_and_creates_nothing(site: &Site) {
    let found = probe(&site.dir().join("not/yet"));
    assert_eq!(found.medium, site.medium, "{}", found.reason);
    assert!(found.reason.contains("not/yet"));
    assert_eq!(files_in(site), 0);
}

pub(crate) fn a_handle_beyond_the_limit_is_refused(site: &Site) {
    let mut handles: Vec<_> = (0..128).map(|_| site.open(MIB)).collect();
    let refusal = Cache::open(Options::new(site.dir())).unwrap_err();
    assert!(
        matches!(refusal, Error::TooManyProcesses { .. }),
        "{refusal}"
    );
    handles.pop();
    assert!(Cache::open(Options::new(site.dir())).is_ok());
}
