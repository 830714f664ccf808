//! The system calls that `std` lacks. Those that only Linux has are in `linux`.

use std::fs::{self, File};
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

#[cfg(target_os = "linux")]
#[path = "os/linux.rs"]
mod platform;
#[cfg(not(target_os = "linux"))]
#[path = "os/other.rs"]
mod platform;

pub(crate) use platform::{
    Affinity, current_cpu, disable_copy_on_write, is_dax, is_on_dax_file_system, populate,
};

/// A store into a mapping may need blocks for all of a huge page or large
/// folio, so blocks are allocated and returned in units of that size.
const BLOCK_UNIT: u64 = 2 << 20;

fn check(status: libc::c_int) -> io::Result<()> {
    if status == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// Gives `range` disk blocks, without which a store through a mapping is SIGBUS on a full disk.
pub(crate) fn allocate_blocks(file: &File, range: Range<u64>, file_size: u64) -> io::Result<()> {
    if range.is_empty() {
        return Ok(());
    }
    let start = range.start / BLOCK_UNIT * BLOCK_UNIT;
    let end = range.end.next_multiple_of(BLOCK_UNIT).min(file_size);
    match platform::allocate(file, start..end) {
        // Such file systems copy on write, so no reservation would hold.
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(()),
        result => result,
    }
}

/// Returns the blocks within `range` to the file system, if it can take them.
pub(crate) fn free_blocks(file: &File, range: Range<u64>) {
    let whole_units = range.start.next_multiple_of(BLOCK_UNIT)..range.end / BLOCK_UNIT * BLOCK_UNIT;
    if !whole_units.is_empty()
        && let Err(error) = platform::punch_hole(file, whole_units)
    {
        log::debug!("the cache keeps its free disk blocks: {error}");
    }
}

pub(super) fn write_all_at(file: &File, mut offset: u64, slices: &[&[u8]]) -> io::Result<()> {
    const IOV_MAX: usize = 1024;
    let mut vectors: Vec<_> = slices
        .iter()
        .filter(|slice| !slice.is_empty())
        .map(|slice| IoSlice::new(slice))
        .collect();
    let mut rest = vectors.as_mut_slice();
    while !rest.is_empty() {
        let count = rest.len().min(IOV_MAX) as libc::c_int;
        // SAFETY: `IoSlice` has the layout of `iovec`, and `rest` holds at least `count` of them.
        let written =
            unsafe { libc::pwritev(file.as_raw_fd(), rest.as_ptr().cast(), count, offset as _) };
        match usize::try_from(written).map_err(|_| io::Error::last_os_error()) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => {
                IoSlice::advance_slices(&mut rest, written);
                offset += written as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Locks one byte for this open file, so that two handles in a process exclude
/// each other too. The kernel releases it when the process dies.
pub(crate) fn try_lock_byte(file: &File, byte: u64) -> io::Result<bool> {
    match range_lock(file, libc::F_OFD_SETLK, libc::F_WRLCK as _, byte..byte + 1) {
        Ok(_) => Ok(true),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

pub(crate) fn unlock_byte(file: &File, byte: u64) {
    if let Err(error) = range_lock(file, libc::F_OFD_SETLK, libc::F_UNLCK as _, byte..byte + 1) {
        log::debug!("a cache lock stays until its file is closed: {error}");
    }
}

/// Whether another open file locks any of `bytes`. In doubt, it does.
pub(crate) fn is_locked_elsewhere(file: &File, bytes: Range<u64>) -> bool {
    !range_lock(file, libc::F_OFD_GETLK, libc::F_WRLCK as _, bytes)
        .is_ok_and(|lock| lock.l_type == libc::F_UNLCK as libc::c_short)
}

fn range_lock(
    file: &File,
    command: libc::c_int,
    kind: libc::c_short,
    bytes: Range<u64>,
) -> io::Result<libc::flock> {
    let mut lock = libc::flock {
        l_type: kind,
        l_whence: libc::SEEK_SET as _,
        l_start: bytes.start as _,
        l_len: (bytes.end - bytes.start) as _,
        l_pid: 0,
    };
    // SAFETY: the lock commands take a pointer to a `flock`, which outlives the call.
    check(unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) })?;
    Ok(lock)
}

/// Fails if `ulimit -f` is below `size`, where a write would be a fatal signal.
pub(crate) fn check_file_size_limit(size: u64) -> io::Result<()> {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call fills `limit`, which outlives it.
    check(unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) })?;
    if size > limit.rlim_cur {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    Ok(())
}

pub(crate) fn current_user() -> u32 {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

/// The size of `path`, if it is a devdax device.
pub(crate) fn dax_device_size(path: &Path) -> Option<u64> {
    let metadata = fs::metadata(path).ok()?;
    if !metadata.file_type().is_char_device() {
        return None;
    }
    let device = metadata.rdev() as libc::dev_t;
    let sysfs = format!(
        "/sys/dev/char/{}:{}",
        libc::major(device),
        libc::minor(device)
    );
    if !fs::read_link(format!("{sysfs}/subsystem"))
        .ok()?
        .ends_with("dax")
    {
        return None;
    }
    fs::read_to_string(format!("{sysfs}/size"))
        .ok()?
        .trim()
        .parse()
        .ok()
}
