//! A multipart upload to a local file.
//!
//! It holds no descriptor between parts, since a partitioned write keeps
//! thousands of uploads open until it commits.

use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use log::warn;
use object_store::{Error, MultipartUpload, PutPayload, PutResult, Result, UploadPart};
use parking_lot::Mutex;
use uuid::Uuid;

use super::blocking::blocking;
use super::folders::{NewFolders, sync_name};
use crate::error::store_error;

/// object_store's own ETags lack the ctime, and would match none of ours.
pub(super) const UNVERSIONED: PutResult = PutResult {
    e_tag: None,
    version: None,
};

#[derive(Debug)]
pub(super) struct Upload {
    file: Arc<HiddenFile>,
    /// Of all the parts that were given.
    length: u64,
}

#[derive(Debug)]
struct HiddenFile {
    path: PathBuf,
    target: PathBuf,
    may_replace: bool,
    /// Those of the file that is replaced.
    permissions: Option<Permissions>,
    written_bytes: AtomicU64,
    /// Kept after completion: if the file is then deleted, they go with the upload.
    folders: Mutex<Option<NewFolders>>,
}

impl Upload {
    pub(super) fn start(target: PathBuf, may_replace: bool) -> Result<Self> {
        let file = HiddenFile::create(&target, may_replace);
        Ok(Self {
            file: Arc::new(file.map_err(|error| write_error(&target, &error))?),
            length: 0,
        })
    }

    fn run<W>(&self, work: W) -> UploadPart
    where
        W: FnOnce(&HiddenFile) -> io::Result<()> + Send + 'static,
    {
        let file = Arc::clone(&self.file);
        Box::pin(blocking(move || {
            work(&file).map_err(|error| write_error(&file.target, &error))
        }))
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let offset = self.length;
        self.length += data.content_length() as u64;
        self.run(move |file| file.write(offset, &data))
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let length = self.length;
        self.run(move |file| file.publish(length)).await?;
        Ok(UNVERSIONED)
    }

    async fn abort(&mut self) -> Result<()> {
        self.run(HiddenFile::discard).await
    }
}

impl HiddenFile {
    fn create(target: &Path, may_replace: bool) -> io::Result<Self> {
        // A link stays, and the file behind it is replaced.
        let (target, permissions) = match fs::metadata(target) {
            Ok(status) if status.is_file() => (target.canonicalize()?, Some(status.permissions())),
            Ok(_) => {
                return Err(io::Error::new(
                    ErrorKind::InvalidInput,
                    "not a regular file",
                ));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => (target.to_owned(), None),
            Err(error) => return Err(error),
        };
        let folders = NewFolders::above(&target)?;
        // No more open to others than the file that it replaces.
        let mode = permissions.as_ref().map_or(0o666, |old| old.mode() | 0o600);
        // Other tools skip a leading dot, and listings skip a trailing `#` and digits.
        let name = format!("{}{}#1", hidden_prefix(&target), Uuid::new_v4().simple());
        let path = target.with_file_name(name);
        File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&path)?;
        Ok(Self {
            path,
            target,
            may_replace,
            permissions,
            written_bytes: AtomicU64::new(0),
            folders: Mutex::new(Some(folders)),
        })
    }

    fn open(&self) -> io::Result<File> {
        File::options().write(true).open(&self.path)
    }

    fn write(&self, mut offset: u64, data: &PutPayload) -> io::Result<()> {
        let file = self.open()?;
        for piece in data {
            file.write_all_at(piece, offset)?;
            offset += piece.len() as u64;
        }
        self.written_bytes
            .fetch_add(data.content_length() as u64, Ordering::SeqCst);
        Ok(())
    }

    fn publish(&self, length: u64) -> io::Result<()> {
        if self.written_bytes.load(Ordering::SeqCst) != length {
            return Err(io::Error::other("a part of it was not written"));
        }
        let file = self.open()?;
        if let Some(permissions) = &self.permissions {
            file.set_permissions(permissions.clone())?;
        }
        // Otherwise a crash could leave the name without the bytes.
        file.sync_data()?;
        if self.may_replace {
            fs::rename(&self.path, &self.target)?;
        } else {
            // Unlike a rename, it fails if the name is taken.
            fs::hard_link(&self.path, &self.target)?;
            fs::remove_file(&self.path)?;
        }
        sync_name(&self.target)?;
        let folders = self.folders.lock();
        folders.as_ref().map_or(Ok(()), NewFolders::sync)
    }

    fn discard(&self) -> io::Result<()> {
        let removed = fs::remove_file(&self.path);
        self.folders.lock().take();
        match removed {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

impl Drop for HiddenFile {
    fn drop(&mut self) {
        if let Err(error) = self.discard() {
            warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}

/// How the names of the uploads to `target` start.
fn hidden_prefix(target: &Path) -> String {
    let mut hasher = DefaultHasher::new();
    target.file_name().hash(&mut hasher);
    format!(".nearside-{:016x}-", hasher.finish())
}

/// Removes the hidden files of the uploads to `target` that never completed.
pub(super) fn remove_unfinished(target: &Path) {
    let prefix = hidden_prefix(target);
    let entries = fs::read_dir(target.parent().unwrap_or(target));
    for entry in entries.into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&prefix) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn write_error(target: &Path, error: &io::Error) -> Error {
    if error.kind() == ErrorKind::AlreadyExists {
        return Error::AlreadyExists {
            path: target.display().to_string(),
            source: "a file has that name".into(),
        };
    }
    store_error(
        error.kind(),
        format!("cannot write {}: {error}", target.display()),
    )
}
