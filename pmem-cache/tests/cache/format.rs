//! Pools that earlier builds wrote must stay readable, or the format number must change.

use std::fs;

use bytes::Bytes;
use nearside_pmem_cache::{Cache, Error, Label, Options};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::{MIB, Site, key, label, status_of, value};

/// The lines of a 1 MiB pool that are not zero, each as its offset and eight words.
/// It has a cached entry, a pinned one of zeros, and a pinned one in two extents.
const FIXTURE: &str = include_str!("format-1.pool.txt");

pub(crate) fn the_checked_in_pool_is_readable(site: &Site) {
    fs::write(site.pool(), vec![0; MIB as usize]).unwrap();
    for line in FIXTURE.lines() {
        let mut words = line
            .split(' ')
            .map(|word| u64::from_str_radix(word, 16).unwrap());
        let offset = words.next().unwrap();
        site.overwrite(
            offset,
            &words.flat_map(u64::to_le_bytes).collect::<Vec<_>>(),
        );
    }

    let cache = site.open(MIB);
    let pinned_label = Label::new("résultat", "rows");
    let pinned = ["the only copy", "", "of a result"].map(Bytes::from);
    let status = status_of(&cache, &label());
    assert_eq!((status.entries, status.hits, status.misses), (2, 1, 1));
    assert_eq!(cache.demand(key(0)), 2);
    assert_eq!(cache.get(key(0), &label()), Some(value(0, 100)));
    assert_eq!(
        cache.get_pinned(key(2), &pinned_label).unwrap(),
        Some(pinned.into())
    );
    assert_eq!(cache.verify().unwrap().damaged, []);
}

pub(crate) fn another_format_is_refused(site: &Site) {
    drop(site.open(MIB));
    let identity = [*b"NEARPOOL", 2u64.to_le_bytes(), MIB.to_le_bytes()].concat();
    site.overwrite(0, &identity);
    site.overwrite(24, &xxh3_64(&identity).to_le_bytes());
    let before = fs::read(site.pool()).unwrap();

    let refusal = Cache::open(Options::new(site.dir())).unwrap_err();
    assert!(
        matches!(refusal, Error::UnknownFormat { found: 2, .. }),
        "{refusal}"
    );
    assert!(fs::read(site.pool()).unwrap() == before);
}
