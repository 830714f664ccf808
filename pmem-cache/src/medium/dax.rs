//! A pool in persistent memory, through a libpmem that is loaded at run time.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::OnceLock;

use super::{Mapping, Medium, os};

type MapFile = unsafe extern "C" fn(
    *const c_char,
    usize,
    c_int,
    libc::mode_t,
    *mut usize,
    *mut c_int,
) -> *mut c_void;

/// The calls of `libpmem.h` that we use.
pub(super) struct Libpmem {
    map_file: MapFile,
    unmap: unsafe extern "C" fn(*mut c_void, usize) -> c_int,
    memcpy_nodrain: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void,
    drain: unsafe extern "C" fn(),
    persist: unsafe extern "C" fn(*const c_void, usize),
    _library: libloading::Library,
}

/// Loads libpmem at the first call, for the life of the process.
pub(super) fn library() -> Result<&'static Libpmem, &'static str> {
    static LIBRARY: OnceLock<Result<Libpmem, String>> = OnceLock::new();
    LIBRARY
        .get_or_init(|| load().map_err(|cause| format!("libpmem cannot be loaded: {cause}")))
        .as_ref()
        .map_err(String::as_str)
}

fn load() -> Result<Libpmem, libloading::Error> {
    // SAFETY: libpmem's constructor only inspects the CPU and the environment.
    let library = unsafe { libloading::Library::new("libpmem.so.1") }?;
    // SAFETY: each field has the type that `libpmem.h` declares, and the library is kept beside them.
    unsafe {
        Ok(Libpmem {
            map_file: *library.get(b"pmem_map_file\0")?,
            unmap: *library.get(b"pmem_unmap\0")?,
            memcpy_nodrain: *library.get(b"pmem_memcpy_nodrain\0")?,
            drain: *library.get(b"pmem_drain\0")?,
            persist: *library.get(b"pmem_persist\0")?,
            _library: library,
        })
    }
}

pub(super) struct DaxMapping {
    libpmem: &'static Libpmem,
    memory: NonNull<[u8]>,
    /// The file whose blocks must exist before a store. A device has none.
    sparse_file: Option<File>,
}

// SAFETY: the mapping belongs to the process, not to a thread.
unsafe impl Send for DaxMapping {}
// SAFETY: libpmem's calls are thread-safe, and `write` leaves exclusion to its caller.
unsafe impl Sync for DaxMapping {}

impl DaxMapping {
    pub(super) fn new(file: &File, is_device: bool) -> io::Result<DaxMapping> {
        let libpmem = library().map_err(io::Error::other)?;
        let sparse_file = (!is_device).then(|| file.try_clone()).transpose()?;
        // By descriptor, since the pool's name may have passed to another file.
        let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let (mut length, mut is_pmem) = (0, 0);
        // SAFETY: the pointers are valid. Length 0 without flags maps all of the file and does not resize it.
        let start =
            unsafe { (libpmem.map_file)(path.as_ptr(), 0, 0, 0, &mut length, &mut is_pmem) };
        let start = NonNull::new(start.cast()).ok_or_else(io::Error::last_os_error)?;
        let memory = NonNull::slice_from_raw_parts(start, length);
        let mapping = DaxMapping {
            libpmem,
            memory,
            sparse_file,
        };
        if is_pmem == 0 {
            return Err(io::Error::other(
                "libpmem does not take it for persistent memory",
            ));
        }
        Ok(mapping)
    }

    fn address(&self, offset: u64) -> *mut c_void {
        self.memory
            .cast::<u8>()
            .as_ptr()
            .wrapping_add(offset as usize)
            .cast()
    }
}

// SAFETY: `pmem_map_file` returns a page-aligned mapping, and only `drop` unmaps it.
unsafe impl Mapping for DaxMapping {
    fn medium(&self) -> Medium {
        Medium::Dax
    }

    fn memory(&self) -> NonNull<[u8]> {
        self.memory
    }

    unsafe fn write(&self, mut offset: u64, slices: &[&[u8]]) -> io::Result<()> {
        if let Some(file) = &self.sparse_file {
            let length: u64 = slices.iter().map(|slice| slice.len() as u64).sum();
            os::allocate_blocks(file, offset..offset + length, self.memory.len() as u64)?;
        }
        for slice in slices {
            // SAFETY: the target is mapped, and the caller promises that no reference covers it, `slice` included.
            unsafe {
                (self.libpmem.memcpy_nodrain)(
                    self.address(offset),
                    slice.as_ptr().cast(),
                    slice.len(),
                )
            };
            offset += slice.len() as u64;
        }
        // SAFETY: a fence, with no preconditions.
        unsafe { (self.libpmem.drain)() };
        Ok(())
    }

    fn persist(&self, range: Range<u64>) -> io::Result<()> {
        self.persist_if_cheap(range);
        Ok(())
    }

    fn persist_if_cheap(&self, range: Range<u64>) {
        // SAFETY: the range is mapped, and flushing it changes no byte.
        unsafe {
            (self.libpmem.persist)(
                self.address(range.start),
                (range.end - range.start) as usize,
            )
        }
    }
}

impl Drop for DaxMapping {
    fn drop(&mut self) {
        // SAFETY: this is what `pmem_map_file` returned, and nothing borrows it any longer.
        unsafe { (self.libpmem.unmap)(self.address(0), self.memory.len()) };
    }
}
