//! A pool in an ordinary file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;

use memmap2::MmapRaw;

use super::{Mapping, Medium, os};

pub(crate) struct FileMapping {
    file: File,
    map: MmapRaw,
}

impl FileMapping {
    pub(crate) fn new(file: &File) -> io::Result<FileMapping> {
        Ok(FileMapping {
            file: file.try_clone()?,
            map: MmapRaw::map_raw(file)?,
        })
    }
}

// SAFETY: `map` is a page-aligned mapping, which lives as long as `self`.
unsafe impl Mapping for FileMapping {
    fn medium(&self) -> Medium {
        Medium::File
    }

    fn memory(&self) -> NonNull<[u8]> {
        // SAFETY: a successful `mmap` without an address hint does not return null.
        let start = unsafe { NonNull::new_unchecked(self.map.as_mut_ptr()) };
        NonNull::slice_from_raw_parts(start, self.map.len())
    }

    // A system call rather than a copy into the mapping: it takes no page
    // faults, and reports a full disk.
    unsafe fn write(&self, offset: u64, slices: &[&[u8]]) -> io::Result<()> {
        os::write_all_at(&self.file, offset, slices)
    }

    fn persist(&self, range: Range<u64>) -> io::Result<()> {
        self.map
            .flush_range(range.start as usize, (range.end - range.start) as usize)
    }

    fn persist_if_cheap(&self, _: Range<u64>) {}
}
