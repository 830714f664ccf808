//! A pool's bytes in memory, and what they are stored on.

use std::fmt;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;

/// What a pool is mapped from.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Medium {
    /// Persistent memory (fsdax or devdax), through libpmem.
    Dax,
    /// An ordinary file, through the page cache.
    File,
}

impl fmt::Display for Medium {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Medium::Dax => "dax",
            Medium::File => "file",
        })
    }
}

/// A shared, writable mapping of a whole file or device. Every range given to
/// it lies within [`Mapping::memory`].
///
/// # Safety
///
/// `memory` is page-aligned, and stays mapped until the value is dropped.
pub(crate) unsafe trait Mapping: Send + Sync {
    fn medium(&self) -> Medium;

    fn memory(&self) -> NonNull<[u8]>;

    /// Stores `slices` one after another. A full disk is an error, not a signal.
    ///
    /// # Safety
    ///
    /// Nobody holds a reference to the bytes that are overwritten.
    unsafe fn write(&self, offset: u64, slices: &[&[u8]]) -> io::Result<()>;

    /// Returns once `range` would survive a power cut.
    fn persist(&self, range: Range<u64>) -> io::Result<()>;

    /// Persists `range` where that is cheap. Elsewhere stores reach the medium
    /// in any order, and checksums find those that did not.
    fn persist_if_cheap(&self, range: Range<u64>);
}
