//! The mapped pool. Each submodule reads and writes one of its regions.
//!
//! Other processes change the tables at any time, so those are only ever seen
//! as atomics, and nothing read from them is trusted.

pub(crate) mod demand;
pub(crate) mod header;
pub(crate) mod journal;
pub(crate) mod labels;
pub(crate) mod layout;
pub(crate) mod lock;
pub(crate) mod records;
pub(crate) mod session;
pub(crate) mod value;

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::error::WithPath;
use crate::medium::{Mapping, os};
use crate::space::length;
use crate::{Error, Medium, Result};
use header::Word;
use layout::PoolLayout;

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("the pool format needs a little-endian 64-bit machine");

pub(crate) struct Pool {
    path: PathBuf,
    file: File,
    is_device: bool,
    layout: PoolLayout,
    mapping: Box<dyn Mapping>,
}

impl Pool {
    pub(crate) fn new(
        path: &Path,
        file: File,
        layout: PoolLayout,
        mapping: Box<dyn Mapping>,
    ) -> Result<Pool> {
        if (mapping.memory().len() as u64) < layout.size {
            return Err(Error::NotAPool {
                path: path.to_owned(),
            });
        }
        let is_device = !file.metadata().context("open", path)?.is_file();
        let pool = Pool {
            path: path.to_owned(),
            file,
            is_device,
            layout,
            mapping,
        };
        pool.allocate_blocks(pool.layout.fixed_tables())?;
        Ok(pool)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn layout(&self) -> &PoolLayout {
        &self.layout
    }

    pub(crate) fn medium(&self) -> Medium {
        self.mapping.medium()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    pub(crate) fn word(&self, word: Word) -> &AtomicU64 {
        &self.words(word as u64..word as u64 + 8)[0]
    }

    /// Returns the disk blocks of data that no entry has.
    pub(crate) fn free_blocks(&self, range: Range<u64>) {
        if !self.is_device {
            os::free_blocks(&self.file, range);
        }
    }

    fn allocate_blocks(&self, range: Range<u64>) -> Result<()> {
        if self.is_device {
            return Ok(());
        }
        os::allocate_blocks(&self.file, range, self.layout.size).context("grow", &self.path)
    }

    fn persist(&self, range: Range<u64>) -> Result<()> {
        self.mapping.persist(range).context("write", &self.path)
    }

    fn memory(&self, range: Range<u64>) -> NonNull<[u8]> {
        assert!(range.start <= range.end && range.end <= self.layout.size);
        // SAFETY: the offset is within the mapping, which `new` found to cover the layout.
        let start = unsafe { self.mapping.memory().cast::<u8>().add(range.start as usize) };
        NonNull::slice_from_raw_parts(start, length(&range) as usize)
    }

    fn table(&self, range: Range<u64>) -> NonNull<[u8]> {
        assert!(range.start.is_multiple_of(8) && range.end <= self.layout.data.start);
        self.memory(range)
    }

    fn words(&self, range: Range<u64>) -> &[AtomicU64] {
        let table = self.table(range);
        // SAFETY: the table is aligned, mapped as long as `self`, and only accessed atomically.
        unsafe { slice::from_raw_parts(table.cast().as_ptr(), table.len() / 8) }
    }

    fn half_words(&self, range: Range<u64>) -> &[AtomicU32] {
        let table = self.table(range);
        // SAFETY: as in `words`. No region is accessed at both widths.
        unsafe { slice::from_raw_parts(table.cast().as_ptr(), table.len() / 4) }
    }
}
