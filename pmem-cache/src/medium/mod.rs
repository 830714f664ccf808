//! The two ways to map a pool and make its stores durable.

mod dax;
mod file;
pub(crate) mod os;

use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::ptr::NonNull;

use dax::DaxMapping;
pub(crate) use file::FileMapping;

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

/// The medium that a pool would have, and why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Probe {
    /// What [`Cache::open`](crate::Cache::open) would choose.
    pub medium: Medium,
    /// The grounds, for a person to read.
    pub reason: String,
}

/// Finds the medium of a pool in `dir`, which need not exist. Creates nothing.
pub fn probe(dir: &Path) -> Probe {
    let place = dir.display();
    let is_device = os::dax_device_size(dir).is_some();
    let is_dax = if is_device {
        Ok(true)
    } else {
        os::is_on_dax_file_system(dir)
    };
    let (medium, reason) = match is_dax.map(|is_dax| is_dax.then(dax::library)) {
        Err(cause) => (Medium::File, format!("{place} cannot hold a pool: {cause}")),
        Ok(None) => (Medium::File, format!("{place} is not on a DAX file system")),
        Ok(Some(Ok(_))) => (
            Medium::Dax,
            format!("{place} is persistent memory, and libpmem is loaded"),
        ),
        Ok(Some(Err(cause))) if is_device => (
            Medium::Dax,
            format!("{place} is a DAX device, but is unusable: {cause}"),
        ),
        Ok(Some(Err(cause))) => (
            Medium::File,
            format!("{place} is on a DAX file system, but {cause}"),
        ),
    };
    Probe { medium, reason }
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

/// Maps `file` through libpmem if it is persistent memory.
pub(crate) fn map(file: &File, is_device: bool) -> io::Result<Box<dyn Mapping>> {
    if is_device || (os::is_dax(file) && dax::library().is_ok()) {
        Ok(Box::new(DaxMapping::new(file, is_device)?))
    } else {
        Ok(Box::new(FileMapping::new(file)?))
    }
}
