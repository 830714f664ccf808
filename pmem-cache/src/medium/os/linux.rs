//! Block allocation, prefaulting, DAX detection and CPU affinity on Linux.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path};
use std::ptr::{self, NonNull};

use super::check;

pub(super) fn allocate(file: &File, range: Range<u64>) -> io::Result<()> {
    fallocate(file, 0, range)
}

pub(super) fn punch_hole(file: &File, range: Range<u64>) -> io::Result<()> {
    fallocate(file, libc::FALLOC_FL_PUNCH_HOLE, range)
}

fn fallocate(file: &File, mode: libc::c_int, range: Range<u64>) -> io::Result<()> {
    let mode = mode | libc::FALLOC_FL_KEEP_SIZE;
    let length = range.end - range.start;
    loop {
        // SAFETY: the call takes no pointer.
        match check(unsafe {
            libc::fallocate(file.as_raw_fd(), mode, range.start as _, length as _)
        }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Asks Btrfs to overwrite an empty file in place, so that allocated blocks
/// stay writable on a full disk. Other file systems refuse, which is harmless.
pub(crate) fn disable_copy_on_write(file: &File) {
    const FS_NOCOW_FL: libc::c_long = 0x0080_0000;
    let mut flags: libc::c_long = 0;
    // SAFETY: both requests take a pointer to the flags, which outlive the calls.
    unsafe {
        if libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETFLAGS, &mut flags) == 0 {
            libc::ioctl(
                file.as_raw_fd(),
                libc::FS_IOC_SETFLAGS,
                &(flags | FS_NOCOW_FL),
            );
        }
    }
}

/// Maps the pages of `memory` in one call rather than a fault each. Returns
/// false where reading them would be SIGBUS, as on a bad block.
pub(crate) fn populate(memory: NonNull<[u8]>) -> bool {
    // SAFETY: `sysconf` has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let lead = memory.addr().get() % page;
    let start = memory.cast::<u8>().as_ptr().wrapping_sub(lead);
    // SAFETY: this advice changes no byte.
    let result = check(unsafe {
        libc::madvise(start.cast(), lead + memory.len(), libc::MADV_POPULATE_READ)
    });
    // Kernels before 5.14 lack the advice, and fault the pages in as they are read.
    !result.is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EFAULT | libc::EHWPOISON)))
}

/// Only a file that is mapped straight from persistent memory accepts `MAP_SYNC`.
pub(crate) fn is_dax(file: &File) -> bool {
    let flags = libc::MAP_SHARED_VALIDATE | libc::MAP_SYNC;
    // SAFETY: the kernel picks the address, and the mapping is removed untouched.
    unsafe {
        let start = libc::mmap(
            ptr::null_mut(),
            1,
            libc::PROT_READ,
            flags,
            file.as_raw_fd(),
            0,
        );
        start != libc::MAP_FAILED && libc::munmap(start, 1) == 0
    }
}

/// Tries a nameless file in `dir`, or in its nearest ancestor that exists.
pub(crate) fn is_on_dax_file_system(dir: &Path) -> io::Result<bool> {
    let dir = path::absolute(dir)?;
    let existing = dir
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(&dir);
    match File::options()
        .read(true)
        .write(true)
        .mode(0o600)
        .custom_flags(libc::O_TMPFILE)
        .open(existing)
    {
        Ok(file) => Ok(is_dax(&file)),
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(false),
        Err(error) => Err(error),
    }
}

/// The CPUs on which a thread may run.
pub(crate) struct Affinity(libc::cpu_set_t);

impl Affinity {
    /// Restricts this thread to those of `cpus` that it may use. Returns what it could use before,
    /// if that has changed.
    pub(crate) fn narrow_to(cpus: &[usize]) -> Option<Affinity> {
        // SAFETY: zeros are an empty set, the size is the set's, and every CPU is within it.
        unsafe {
            let [mut before, mut narrow]: [libc::cpu_set_t; 2] = std::mem::zeroed();
            let size = size_of_val(&before);
            check(libc::sched_getaffinity(0, size, &mut before)).ok()?;
            for &cpu in cpus {
                if cpu < size * 8 && libc::CPU_ISSET(cpu, &before) {
                    libc::CPU_SET(cpu, &mut narrow);
                }
            }
            let is_narrower = (1..libc::CPU_COUNT(&before)).contains(&libc::CPU_COUNT(&narrow));
            (is_narrower && Affinity(narrow).apply()).then_some(Affinity(before))
        }
    }

    /// Returns once this thread is on one of the CPUs, or false if that is refused.
    pub(crate) fn apply(&self) -> bool {
        // SAFETY: the call only reads the set, whose size it is given.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) == 0 }
    }
}

pub(crate) fn current_cpu() -> Option<usize> {
    // SAFETY: `sched_getcpu` has no preconditions.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok()
}
