//! Reads one version of one file.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use chrono::DateTime;
use object_store::path::Path;
use object_store::{Error, GetRange, ObjectMeta, Result};

use super::root::{Root, read_error};
use crate::error::store_error;

/// The longest tick of the clock with which the kernel stamps files.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub(super) struct OpenFile {
    file: File,
    name: String,
    meta: ObjectMeta,
    changed_at: SystemTime,
}

impl OpenFile {
    pub(super) fn open(root: &Root, location: Path) -> Result<Self> {
        let name = root.name(&location);
        let opened = root.open(&location).and_then(|file| {
            let status = file.metadata()?;
            // A missing file would make a declared table empty.
            if status.file_type().is_fifo() {
                return Err(io::Error::other("it is a pipe; save its data to a file"));
            }
            if !status.is_file() {
                return Err(io::Error::new(ErrorKind::NotFound, "not a regular file"));
            }
            Ok((file, status))
        });
        match opened {
            Ok((file, status)) => Ok(Self {
                file,
                name,
                meta: object_meta(location, &status),
                changed_at: changed_at(&status),
            }),
            Err(error) => Err(read_error(name, error)),
        }
    }

    pub(super) fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    pub(super) fn resolve(&self, range: &GetRange) -> Result<Range<u64>> {
        range.as_range(self.meta.size).map_err(|error| {
            store_error(
                ErrorKind::UnexpectedEof,
                format!("cannot read {}: {error}", self.name),
            )
        })
    }

    /// Reads `range` of the version that was opened, or fails.
    pub(super) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        // A second write within one tick leaves the ETag as it was. After the
        // tick, one ETag stands for one content.
        if let Ok(age) = self.changed_at.elapsed() {
            std::thread::sleep(CLOCK_TICK.saturating_sub(age));
        }
        let bytes = read_exactly(&self.file, range);
        let failed = |error| read_error(self.name.clone(), error);
        if Some(e_tag(&self.file.metadata().map_err(failed)?)) != self.meta.e_tag {
            return Err(Error::Precondition {
                path: self.name.clone(),
                source: "the file changed while it was read".into(),
            });
        }
        bytes.map(Bytes::from).map_err(failed)
    }
}

pub(super) fn object_meta(location: Path, status: &Metadata) -> ObjectMeta {
    ObjectMeta {
        location,
        last_modified: DateTime::from_timestamp(status.mtime(), status.mtime_nsec() as u32)
            .unwrap_or_default(),
        size: status.len(),
        e_tag: Some(e_tag(status)),
        version: None,
    }
}

fn e_tag(status: &Metadata) -> String {
    format!(
        "{:x}-{:x}-{:x}.{:x}-{:x}.{:x}",
        status.ino(),
        status.len(),
        status.mtime(),
        status.mtime_nsec(),
        status.ctime(),
        status.ctime_nsec()
    )
}

fn changed_at(status: &Metadata) -> SystemTime {
    let seconds = u64::try_from(status.ctime()).unwrap_or(0);
    let since_epoch = Duration::new(seconds, status.ctime_nsec() as u32);
    UNIX_EPOCH.checked_add(since_epoch).unwrap_or(UNIX_EPOCH)
}

/// Like `read_exact_at`, without first zeroing the buffer.
fn read_exactly(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let length = usize::try_from(range.end - range.start).map_err(io::Error::other)?;
    let mut buffer = Vec::<u8>::new();
    buffer.try_reserve_exact(length)?;
    while buffer.len() < length {
        let filled = buffer.len();
        let offset =
            libc::off_t::try_from(range.start + filled as u64).map_err(io::Error::other)?;
        let spare = &mut buffer.spare_capacity_mut()[..length - filled];
        // SAFETY: the descriptor is open, and `spare` is writable for its whole length.
        let read = unsafe {
            libc::pread(
                file.as_raw_fd(),
                spare.as_mut_ptr().cast(),
                spare.len(),
                offset,
            )
        };
        match usize::try_from(read) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            // SAFETY: the kernel initialized the first `read` bytes of `spare`.
            Ok(read) => unsafe { buffer.set_len(filled + read) },
            Err(_) => {
                let error = io::Error::last_os_error();
                if error.kind() != ErrorKind::Interrupted {
                    return Err(error);
                }
            }
        }
    }
    Ok(buffer)
}
