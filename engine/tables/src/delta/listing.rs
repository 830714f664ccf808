//! Lists a table's log.

use datafusion::common::Result;
use futures::TryStreamExt;
use object_store::ObjectMeta;

use crate::Location;
use crate::versioned::LogStorage;

/// A commit, a checkpoint or another file that belongs to one version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct LogFile {
    pub(super) version: u64,
    pub(super) meta: ObjectMeta,
}

impl LogFile {
    pub(super) fn name(&self) -> &str {
        self.meta.location.filename().unwrap_or_default()
    }

    pub(super) fn is_commit(&self) -> bool {
        self.name().get(20..) == Some(".json")
    }
}

/// The version with which the name of a file in a log begins.
pub(super) fn version_in(name: &str) -> Option<u64> {
    let digits = name.get(..20)?;
    digits.bytes().all(|it| it.is_ascii_digit()).then_some(())?;
    digits.parse().ok()
}

/// The files in the folder `log` from version `first` on, by name. It may end with the first file
/// of a version after `last`.
pub(super) async fn list_log(
    storage: &LogStorage,
    log: &Location,
    first: u64,
    last: u64,
) -> Result<Vec<LogFile>> {
    let (store, is_ordered) = (storage.store(log)?, lists_in_order(log));
    let offset = log.path.clone().join(format!("{first:020}"));
    let mut objects = store.objects().list_with_offset(Some(&log.path), &offset);
    let mut files = vec![];
    while let Some(meta) = objects.try_next().await? {
        let below = meta.location.prefix_match(&log.path);
        let name = below.and_then(|mut parts| parts.next());
        let name = name.map_or_else(String::new, |name| name.as_ref().to_owned());
        let version = version_in(&name).filter(|_| meta.location.filename() == Some(name.as_str()));
        files.extend(version.map(|version| LogFile { version, meta }));
        // The sidecars sort after every version, and can fill many pages.
        if is_ordered && version.map_or(name.starts_with('_'), |version| version > last) {
            break;
        }
    }
    files.sort_by(|one, other| one.meta.location.cmp(&other.meta.location));
    Ok(files)
}

fn lists_in_order(log: &Location) -> bool {
    let store = log.store.as_str();
    let is_directory_bucket = store.contains("--x-s3") || store.contains("-xa-s3");
    (store.starts_with("s3") || store.starts_with("gs")) && !is_directory_bucket
}
