//! Where each region of a pool lies. All of it follows from the pool's size.

use std::ops::Range;

use crate::space::length;

pub(crate) const PAGE: u64 = 4096;
/// A cache line: the size of a record, and the alignment of every part.
pub(crate) const LINE: u64 = 64;
/// How many handles may have a pool open at once.
pub(super) const SESSIONS: u64 = 128;

#[derive(Clone, Debug)]
pub(crate) struct PoolLayout {
    pub(crate) size: u64,
    pub(super) journal: Range<u64>,
    pub(super) demand: Range<u64>,
    pub(super) labels: Range<u64>,
    pub(super) holds: Range<u64>,
    pub(super) records: Range<u64>,
    pub(crate) data: Range<u64>,
}

impl PoolLayout {
    /// The layout of `size` bytes, rounded down to a page, if a pool can have that size.
    pub(crate) fn new(size: u64) -> Option<PoolLayout> {
        if !(1 << 20..=1 << 46).contains(&size) {
            return None;
        }
        let size = size / PAGE * PAGE;
        let records = (size / 8192).clamp(512, 1 << 24);
        let mut end = PAGE;
        let mut region = |bytes: u64| {
            let start = end;
            end += bytes.next_multiple_of(PAGE);
            start..end
        };
        Some(PoolLayout {
            size,
            journal: region(records.min(64 << 10)),
            demand: region((records * 2).max(16 << 10)),
            labels: region((size / 512).clamp(32 << 10, 1 << 20)),
            holds: region(SESSIONS * 4 * (records / 16).clamp(64, 64 << 10)),
            records: region(records * LINE),
            data: end..size,
        })
    }

    /// The header and the regions that are in use from the start.
    pub(crate) fn fixed_tables(&self) -> Range<u64> {
        0..self.labels.end
    }

    pub(crate) fn data_bytes(&self) -> u64 {
        length(&self.data)
    }
}
