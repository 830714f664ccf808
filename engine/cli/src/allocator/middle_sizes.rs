//! mimalloc, except that glibc can take the blocks of the size of a batch's column.
//!
//! For each such size and each thread, mimalloc keeps a page of 4 MiB that may be nearly empty. That
//! adds up to about 100 MiB for each thread that runs queries.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use mimalloc::MiMalloc;

const MIDDLE_BYTES: RangeInclusive<usize> = (80 << 10) + 1..=512 << 10;

/// It is never turned off.
static IS_ON: AtomicBool = AtomicBool::new(false);

// SAFETY: mimalloc's own declaration. It takes any address.
unsafe extern "C" {
    safe fn mi_is_in_heap_region(address: *const u8) -> bool;
}

#[cfg(target_env = "gnu")]
pub(super) fn give_to_glibc(threads: usize) {
    let arenas = threads.div_ceil(2).try_into().unwrap_or(1);
    // SAFETY: the calls only set numbers.
    unsafe {
        // Or it would map and unmap each block.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_ARENA_MAX, arenas);
    }
    IS_ON.store(true, Relaxed);
}

#[cfg(not(target_env = "gnu"))]
pub(super) fn give_to_glibc(_: usize) {}

pub(super) fn return_freed() {
    // SAFETY: any thread may call it.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

pub(super) struct Allocator;

impl Allocator {
    fn is_for_system(bytes: usize) -> bool {
        MIDDLE_BYTES.contains(&bytes) && IS_ON.load(Relaxed)
    }

    /// A block may be older than the choice.
    fn is_from_system(block: *mut u8, bytes: usize) -> bool {
        Self::is_for_system(bytes) && !mi_is_in_heap_region(block)
    }
}

// SAFETY: each block goes back to the allocator that it came from.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: by the caller's promises.
        unsafe {
            match Self::is_for_system(layout.size()) {
                true => System.alloc(layout),
                false => MiMalloc.alloc(layout),
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: by the caller's promises.
        unsafe {
            match Self::is_for_system(layout.size()) {
                true => System.alloc_zeroed(layout),
                false => MiMalloc.alloc_zeroed(layout),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: by the caller's promises.
        unsafe {
            match Self::is_from_system(block, layout.size()) {
                true => System.dealloc(block, layout),
                false => MiMalloc.dealloc(block, layout),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: by the caller's promises, and a new block does not overlap one that is in use.
        unsafe {
            if !Self::is_for_system(layout.size()) && !Self::is_for_system(bytes) {
                return MiMalloc.realloc(block, layout, bytes);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, bytes.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
