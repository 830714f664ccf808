//! Systems without DAX, `fallocate` or prefaulting, such as macOS.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::ptr::NonNull;

pub(super) fn allocate(_: &File, _: Range<u64>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn punch_hole(_: &File, _: Range<u64>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn disable_copy_on_write(_: &File) {}

pub(crate) fn populate(_: NonNull<[u8]>) -> bool {
    true
}

pub(crate) fn is_dax(_: &File) -> bool {
    false
}

pub(crate) fn is_on_dax_file_system(_: &Path) -> io::Result<bool> {
    Ok(false)
}

pub(crate) struct Affinity;

impl Affinity {
    pub(crate) fn narrow_to(_: &[usize]) -> Option<Affinity> {
        None
    }

    pub(crate) fn apply(&self) -> bool {
        false
    }
}

pub(crate) fn current_cpu() -> Option<usize> {
    None
}
