//! The two ways to map a pool and make its stores durable.

mod dax;
mod file;
mod mapping;
pub(crate) mod os;

use std::fs::File;
use std::io;
use std::path::Path;

use dax::DaxMapping;
pub(crate) use file::FileMapping;
pub(crate) use mapping::Mapping;
pub use mapping::Medium;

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

/// Maps `file` through libpmem if it is persistent memory.
pub(crate) fn map(file: &File, is_device: bool) -> io::Result<Box<dyn Mapping>> {
    if is_device || (os::is_dax(file) && dax::library().is_ok()) {
        Ok(Box::new(DaxMapping::new(file, is_device)?))
    } else {
        Ok(Box::new(FileMapping::new(file)?))
    }
}
