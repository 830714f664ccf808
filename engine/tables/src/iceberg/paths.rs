//! Where the files are that a table's metadata names. The table may have been moved or copied.

use datafusion::common::Result;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::metadata::Metadata;
use crate::Location;
use crate::versioned::LogStorage;

#[derive(Debug, Clone)]
pub(super) struct Paths {
    pub(super) storage: LogStorage,
    uuid: String,
    /// Tells the metadata from another that was found at the same place.
    stamp: String,
    /// The folders that the table was written in, each with the one that it lies in now.
    moves: Vec<(String, Location)>,
}

/// Writers spell one place in several ways, such as `file:/t`, `/t` and `file:///t`.
fn bare(path: &str) -> &str {
    let path = path.split_once("://").map_or(path, |(_, rest)| rest);
    let path = path.strip_prefix("file:").unwrap_or(path);
    path.trim_start_matches("./").trim_matches('/')
}

impl Paths {
    /// `file` is where `metadata` was found, and `manifest` is a path that it has for a manifest or
    /// a manifest list.
    pub(super) fn new(
        storage: LogStorage,
        metadata: &Metadata,
        file: Option<&Location>,
        manifest: &str,
    ) -> Self {
        let root = file.and_then(|file| Some(file.at(file.path.parent()?.parent()?)));
        let written = manifest.rsplit_once("/metadata/").map(|(root, _)| root);
        let written = [Some(metadata.location.as_str()), written];
        let moves = written.into_iter().filter_map(|written| {
            let (written, root) = (written?.trim_end_matches('/'), root.clone()?);
            let is_same = Location::from_log(written).is_ok_and(|it| it == root);
            (!is_same).then(|| (bare(written).to_owned(), root))
        });
        Self {
            storage,
            uuid: metadata.uuid.clone(),
            stamp: format!("{} {}", metadata.uuid, metadata.updated_ms),
            moves: moves.collect(),
        }
    }

    /// Where `path` is if it has moved with the table.
    pub(super) fn moved(&self, path: &str) -> Option<Location> {
        self.moves.iter().find_map(|(written, root)| {
            let below = bare(path).strip_prefix(written.as_str())?;
            let below = below.strip_prefix('/')?.trim_start_matches('/');
            Some(root.at(Path::parse(format!("{}/{below}", root.path)).ok()?))
        })
    }

    /// The paths for one `kind` of file. They are taken as written unless `sample`, which is where
    /// one of them would have [`moved`](Self::moved), exists.
    pub(super) async fn of_kind(&self, kind: &str, sample: Option<Location>) -> Result<Self> {
        let mut paths = self.clone();
        let store = sample.as_ref().and_then(|it| self.storage.store(it).ok());
        let (Some(sample), Some(store)) = (sample, store) else {
            paths.moves.clear();
            return Ok(paths);
        };
        let exists = async {
            use object_store::Error::{NotFound, PermissionDenied};
            let exists = match store.objects().head(&sample.path).await {
                Ok(_) => true,
                Err(NotFound { .. } | PermissionDenied { .. }) => false,
                Err(error) => return Err(error.into()),
            };
            Result::<_>::Ok((exists, 1))
        };
        let name = ["iceberg move", kind, &self.stamp];
        if !*self.storage.parsed(&name, exists).await? {
            paths.moves.clear();
        }
        Ok(paths)
    }

    pub(super) fn locate(&self, path: &str) -> Result<Location> {
        match self.moved(path) {
            Some(moved) => Ok(moved),
            None => Location::from_log(path),
        }
    }

    /// Tells a file from one that another table once had at its path.
    pub(super) fn tag(&self, added_by_snapshot: i64) -> String {
        format!("{}-{added_by_snapshot}", self.uuid)
    }
}
