//! Lists folders, following links.

use std::cmp::Reverse;
use std::fs::{self, DirEntry, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use log::warn;
use object_store::path::{Path, PathPart};
use object_store::{Error, ListResult, ObjectMeta, Result};

use super::file::object_meta;
use super::root::{Root, read_error};

/// The files and folders directly under `prefix`, sorted.
pub(super) fn shallow(root: &Root, prefix: &Path) -> Result<ListResult> {
    let mut result = ListResult {
        common_prefixes: Vec::new(),
        objects: Vec::new(),
    };
    for (location, status) in entries(root, prefix)? {
        if status.is_dir() {
            result.common_prefixes.push(location);
        } else {
            result.objects.push(object_meta(location, &status));
        }
    }
    Ok(result)
}

/// All files under a folder, sorted. It reads no folder before its turn.
pub(super) struct Walk {
    root: Arc<Root>,
    /// The open folders, innermost last, each with its entries that are still to come, last first.
    open: Vec<(FolderId, Vec<(Path, Metadata)>)>,
}

type FolderId = (u64, u64);

impl Walk {
    pub(super) fn start(root: Arc<Root>, prefix: &Path) -> Result<Self> {
        let status = root.resolve(prefix).and_then(fs::metadata);
        let mut walk = Self { root, open: vec![] };
        walk.enter(prefix, status.as_ref().map(folder_id).unwrap_or_default())?;
        Ok(walk)
    }

    /// The next `most` files, or fewer at the end.
    pub(super) fn next_page(&mut self, most: usize) -> Result<Vec<ObjectMeta>> {
        let mut objects = vec![];
        while objects.len() < most
            && let Some((_, entries)) = self.open.last_mut()
        {
            match entries.pop() {
                None => drop(self.open.pop()),
                Some((location, status)) if !status.is_dir() => {
                    objects.push(object_meta(location, &status))
                }
                Some((location, status)) => match self.enter(&location, folder_id(&status)) {
                    Err(Error::PermissionDenied { path, source }) if holds_no_data(&location) => {
                        warn!("skipping {path}: {source}");
                    }
                    entered => entered?,
                },
            }
        }
        Ok(objects)
    }

    fn enter(&mut self, folder: &Path, id: FolderId) -> Result<()> {
        if self.open.iter().any(|(ancestor, _)| *ancestor == id) {
            warn!(
                "skipping {}: it links to a folder that holds it",
                self.root.name(folder)
            );
            return Ok(());
        }
        let mut entries = entries(&self.root, folder)?;
        // A folder sorts as the paths of its files do.
        entries.sort_by_cached_key(|(location, status)| {
            Reverse(format!(
                "{location}{}",
                if status.is_dir() { "/" } else { "" }
            ))
        });
        self.open.push((id, entries));
        Ok(())
    }
}

fn folder_id(status: &Metadata) -> FolderId {
    (status.dev(), status.ino())
}

fn holds_no_data(folder: &Path) -> bool {
    folder
        .filename()
        .is_some_and(|name| name.starts_with(['.', '_']) || name == "lost+found")
}

/// The regular files and folders in `folder`. As in S3, a missing one is empty.
fn entries(root: &Root, folder: &Path) -> Result<Vec<(Path, Metadata)>> {
    let listing = match root.resolve(folder).and_then(fs::read_dir) {
        Ok(listing) => listing,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        Err(error) => return Err(read_error(root.name(folder), error)),
    };
    let mut entries = Vec::new();
    for entry in listing {
        let entry = entry.map_err(|error| read_error(root.name(folder), error))?;
        let name = entry.file_name();
        let Some(part) = name.to_str().and_then(|name| PathPart::parse(name).ok()) else {
            warn!(
                "skipping {name:?} in {}: its name is not printable UTF-8",
                root.name(folder)
            );
            continue;
        };
        let location = folder.clone().join(part);
        match status(root, &entry, &location) {
            Ok(Some(status)) if status.is_dir() || (status.is_file() && !is_upload(&location)) => {
                entries.push((location, status));
            }
            Ok(_) => {}
            // Deleted since the folder was read.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(read_error(root.name(&location), error)),
        }
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// The status of an entry, or of its target. `None` for a link that cannot be followed.
fn status(root: &Root, entry: &DirEntry, location: &Path) -> io::Result<Option<Metadata>> {
    let status = entry.metadata()?;
    if !status.is_symlink() {
        return Ok(Some(status));
    }
    let target = root.resolve(location).and_then(fs::metadata);
    Ok(target
        .inspect_err(|error| warn!("skipping the link {}: {error}", root.name(location)))
        .ok())
}

/// object_store and our own uploads write `name#1`, and rename it when it is complete.
fn is_upload(location: &Path) -> bool {
    let suffix = location.filename().and_then(|name| name.rsplit_once('#'));
    suffix.is_some_and(|(_, digits)| {
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
    })
}
