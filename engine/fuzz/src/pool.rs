//! The cache's pool.

use std::fs;
use std::sync::LazyLock;

use bytes::Bytes;
use nearside_pmem_cache::{Cache, Key, Label, Options};

use crate::edited;

const FILE: &str = "nearside.pool";
const LINE_BYTES: usize = 64;

fn entries() -> impl Iterator<Item = (Key, Vec<Bytes>)> {
    (1..=4u8).map(|number| {
        (
            Key::of(&[&[number]]),
            vec![Bytes::from(vec![number; 40]); number.into()],
        )
    })
}

/// The file, and where the lines start that are not all zero. Only those are edited.
static EXAMPLE: LazyLock<(Vec<u8>, Vec<usize>)> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::open(Options::new(folder.path()).with_size(1 << 20)).unwrap();
    entries().for_each(|(key, parts)| cache.offer(key, &Label::new("t", "c"), parts));
    cache.flush();
    drop(cache);
    let file = fs::read(folder.path().join(FILE)).unwrap();
    let is_used = |&start: &usize| file[start..][..LINE_BYTES].iter().any(|&byte| byte != 0);
    let lines = (0..=file.len() - LINE_BYTES)
        .step_by(LINE_BYTES)
        .filter(is_used)
        .collect();
    (file, lines)
});

/// A value is missing or exact.
pub(crate) fn pool(edits: &[u8]) -> bool {
    let (mut file, lines) = (EXAMPLE.0.clone(), &EXAMPLE.1);
    let used: Vec<u8> = lines
        .iter()
        .flat_map(|&start| &file[start..][..LINE_BYTES])
        .copied()
        .collect();
    for (&start, line) in lines.iter().zip(edited(&used, edits).chunks(LINE_BYTES)) {
        file[start..][..line.len()].copy_from_slice(line);
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(FILE), file).unwrap();
    let Ok(cache) = Cache::open(Options::new(folder.path())) else {
        return false;
    };
    let label = Label::new("t", "c");
    let found = entries().filter_map(|(key, parts)| {
        cache
            .get(key, &label)
            .inspect(|found| assert_eq!(*found, parts))
    });
    let is_whole = found.count() == entries().count();
    cache.offer(
        Key::of(&[b"new"]),
        &label,
        vec![Bytes::from_static(b"value")],
    );
    cache.flush();
    cache.status().is_ok() && cache.verify().is_ok() && is_whole
}
