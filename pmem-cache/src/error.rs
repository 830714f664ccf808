//! What can go wrong, in one sentence that names the path and the cause.

use std::io;
use std::path::{Path, PathBuf};

use crate::Label;

/// The result of a cache operation.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a cache operation failed, or a spool cannot be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant and fields")]
pub enum Error {
    #[error("cannot {action} the cache at {path}: {cause}")]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },

    #[error("{path} is not a Nearside cache pool, so it was left untouched")]
    NotAPool { path: PathBuf },

    #[error(
        "the cache pool {path} has format {found}, which this version cannot read: delete it or use another folder"
    )]
    UnknownFormat { path: PathBuf, found: u64 },

    #[error("the cache pool {path} is named twice")]
    NamedTwice { path: PathBuf },

    #[error(
        "the cache pool {path} holds cached results, which only the first pool can; name it first, or uncache them there"
    )]
    PinnedInExtra { path: PathBuf },

    #[error("the cache pool {path} belongs to another user")]
    NotOwner { path: PathBuf },

    #[error("the cache at {path} cannot have {size} bytes: a pool takes from 1 MiB to 64 TiB")]
    InvalidSize { path: PathBuf, size: u64 },

    #[error(
        "the cache at {path} cannot shrink to {size} bytes, because its pinned entries would not fit"
    )]
    PinnedDoNotFit { path: PathBuf, size: u64 },

    #[error(
        "the cache at {path} has no room for {bytes} more bytes beside what is pinned or in use"
    )]
    NoRoom { path: PathBuf, bytes: u64 },

    #[error("the cache at {path} has no room for the name {label}")]
    NoRoomForLabel { path: PathBuf, label: Label },

    #[error("the pinned entry {label} in the cache at {path} is damaged")]
    Damaged { path: PathBuf, label: Label },

    #[error("the cache pool {path} was deleted, so nothing can be kept in it")]
    Deleted { path: PathBuf },

    #[error("the cache at {path} is locked by another process")]
    Busy { path: PathBuf },

    #[error("the cache at {path} is open in too many processes")]
    TooManyProcesses { path: PathBuf },

    #[error("the device {path} cannot hold a cache while a spool is using it")]
    DeviceHasSpool { path: PathBuf },

    #[error("cannot open the spool at {path}: {cause}")]
    Spool { path: PathBuf, cause: io::Error },
}

/// Turns an I/O error into one that says what was being done, and where.
pub(crate) trait WithPath<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> WithPath<T> for io::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io {
            action,
            path: path.to_owned(),
            cause,
        })
    }
}
