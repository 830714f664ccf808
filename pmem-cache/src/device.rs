//! Whose a devdax device is. With no file system to say so, its first bytes and a lock do.

use std::fs::File;
use std::io;

use crate::medium::{Mapping, os};
use crate::pool::header::Page;

/// A device that starts with this many zeros holds nobody's data.
pub(crate) const BLANK_BYTES: u64 = 2 << 20;
/// Lies between the bytes that a pool's writers and its sessions lock.
const SPOOL_BYTE: u64 = 2;

pub(crate) fn is_blank(mapping: &dyn Mapping) -> bool {
    (0..BLANK_BYTES as usize)
        .map_while(|offset| byte_at(mapping, offset))
        .all(|byte| byte == 0)
}

pub(crate) fn first_page(mapping: &dyn Mapping) -> Page {
    std::array::from_fn(|offset| byte_at(mapping, offset).unwrap_or(0))
}

fn byte_at(mapping: &dyn Mapping, offset: usize) -> Option<u8> {
    let memory = mapping.memory();
    // SAFETY: the offset is within the mapping, and no reference is made to bytes that others change.
    (offset < memory.len()).then(|| unsafe { memory.cast::<u8>().add(offset).read_volatile() })
}

/// A spool's claim to a device, which still looks blank. It ends with the process.
pub(crate) struct SpoolLock(File);

impl SpoolLock {
    pub(crate) fn try_take(device: File) -> io::Result<Option<SpoolLock>> {
        Ok(os::try_lock_byte(&device, SPOOL_BYTE)?.then(|| SpoolLock(device)))
    }

    pub(crate) fn is_taken(device: &File) -> bool {
        os::is_locked_elsewhere(device, SPOOL_BYTE..SPOOL_BYTE + 1)
    }
}

impl Drop for SpoolLock {
    // Closing the file is not enough while a forked child still shares it.
    fn drop(&mut self) {
        os::unlock_byte(&self.0, SPOOL_BYTE);
    }
}
