//! The first page: what the file is, and the words that its users share.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::layout::{PAGE, PoolLayout};
use crate::{Error, Result};

const MAGIC: u64 = u64::from_le_bytes(*b"NEARPOOL");
const FORMAT: u64 = 1;
/// The identity is stored twice, so that one stray write does not disown the pool.
const IDENTITY_OFFSETS: [usize; 2] = [0, 2048];
const IDENTITY_BYTES: usize = 32;

pub(crate) type Page = [u8; PAGE as usize];

/// A shared word, by its offset.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    /// How many changes the journal has ever taken.
    JournalHead = 64,
    /// Not zero while a writer is at work, or if it died there.
    Writing = 128,
    /// The sequence number of the newest entry.
    Sequence = 136,
    /// Changes whenever a label is added or dropped.
    LabelsVersion = 144,
    /// Lookups since demand was last halved.
    Lookups = 152,
    /// How many records are initialised.
    RecordsInUse = 192,
    /// One more than the highest session number ever taken.
    SessionsInUse = 200,
    /// A hint: the data bytes that a new value cannot have without evicting.
    Occupied = 256,
    /// A hint: the demand for the entry that would be evicted next.
    ColdestDemand = 264,
}

/// The first page of a new pool.
pub(crate) fn new_page(layout: &PoolLayout) -> Page {
    let mut page = [0; PAGE as usize];
    let fields = [MAGIC, FORMAT, layout.size].map(u64::to_le_bytes).concat();
    let identity = [&fields[..], &xxh3_64(&fields).to_le_bytes()].concat();
    for offset in IDENTITY_OFFSETS {
        page[offset..][..IDENTITY_BYTES].copy_from_slice(&identity);
    }
    page
}

/// The layout of the pool that starts with `page`.
pub(crate) fn identify(page: &Page, path: &Path) -> Result<PoolLayout> {
    let not_a_pool = || Error::NotAPool {
        path: path.to_owned(),
    };
    let intact = IDENTITY_OFFSETS.into_iter().find_map(|offset| {
        let (words, _) = page[offset..].as_chunks::<8>();
        let [magic, format, size, checksum] =
            [0, 1, 2, 3].map(|word| u64::from_le_bytes(words[word]));
        (magic == MAGIC && checksum == xxh3_64(words[..3].as_flattened())).then_some((format, size))
    });
    match intact.ok_or_else(not_a_pool)? {
        (FORMAT, size) => PoolLayout::new(size).ok_or_else(not_a_pool),
        (found, _) => Err(Error::UnknownFormat {
            path: path.to_owned(),
            found,
        }),
    }
}
