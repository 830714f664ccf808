//! One snapshot of a table, and the files that a query needs of it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::Array;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use nearside_physical_plans::{FileFilter, LogEntry, Store, TableColumns};

use super::columns::constants;
use super::delete_index::DeleteIndex;
use super::manifest::{Manifest, manifest};
use super::manifest_list::manifest_list;
use super::metadata::Metadata;
use super::paths::Paths;
use super::prune::{ManifestFiles, Pruning};
use crate::Location;
use crate::objects::REQUESTS_AT_ONCE;
use crate::versioned::{LiveFiles, LogStorage, TableVersion};

pub(super) struct IcebergVersion {
    pub(super) metadata: Arc<Metadata>,
    /// Where `metadata` was found, unless a catalog gave it.
    pub(super) file: Option<Location>,
    pub(super) storage: LogStorage,
    /// `None` if nothing has been written.
    pub(super) snapshot: Option<i64>,
    pub(super) columns: Arc<TableColumns>,
}

impl fmt::Debug for IcebergVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "snapshot {:?} of {}", self.snapshot, self.storage.table)
    }
}

#[async_trait]
impl TableVersion for IcebergVersion {
    fn columns(&self) -> &Arc<TableColumns> {
        &self.columns
    }

    fn store(&self) -> Result<Arc<Store>> {
        match &self.file {
            Some(file) => self.storage.store(file),
            None => {
                let root = Location::from_log(self.metadata.location.trim_end_matches('/'))?;
                self.storage.store(&root)
            }
        }
    }

    async fn files(&self, filter: &FileFilter) -> Result<LiveFiles> {
        let mut live = LiveFiles {
            files: vec![],
            skipped_rows: 0,
        };
        let metadata = &self.metadata;
        let Some(snapshot) = self.snapshot.and_then(|id| metadata.snapshot(id)) else {
            return Ok(live);
        };
        let first = snapshot.manifests.as_ref().and_then(|all| all.first());
        let first = snapshot.manifest_list.as_ref().or(first);
        let first = first.map_or("", String::as_str);
        let paths = Paths::new(self.storage.clone(), metadata, self.file.as_ref(), first);
        let of_manifests = paths.of_kind("manifests", paths.moved(first)).await?;

        let list = manifest_list(&of_manifests, snapshot).await?;
        let mut pruning = Pruning::new(filter, &self.columns);
        let mut reads = vec![];
        for (listed, is_kept) in list.iter().zip(pruning.manifests(&list, metadata)) {
            match is_kept {
                true => reads.push(manifest(&of_manifests, metadata, listed)),
                false => live.skipped_rows = live.skipped_rows.saturating_add(listed.data_rows),
            }
        }
        let reads = stream::iter(reads).buffered(REQUESTS_AT_ONCE).boxed();
        let read: Vec<Arc<Manifest>> = reads.try_collect().await?;

        let (mut manifests, mut kept, mut sample) = (vec![], vec![], None);
        for manifest in read {
            let files = ManifestFiles {
                spec: metadata.spec(manifest.spec_id)?.clone(),
                manifest,
                columns: self.columns.clone(),
            };
            let (entries, rows) = (&files.manifest.files, &files.manifest.rows);
            for (position, is_kept) in pruning.files(&files).into_iter().enumerate() {
                if is_kept {
                    sample = sample.or_else(|| paths.moved(&entries[position].path));
                    kept.push((manifests.len(), position));
                } else if rows.is_valid(position) {
                    live.skipped_rows = live.skipped_rows.saturating_add(rows.value(position));
                }
            }
            manifests.push(Arc::new(files));
        }
        if kept.is_empty() {
            return Ok(live);
        }

        // Its metadata may have been copied without its data.
        let paths = paths.of_kind("data", sample).await?;
        let index = Arc::new(DeleteIndex::new(&manifests, metadata, paths.clone())?);
        for (manifest, position) in kept {
            let files = &manifests[manifest];
            let data = &files.manifest.files[position];
            data.check_supported()?;
            let constants = constants(&self.columns, &files.spec, data)?;
            let deletes = index.deletes(files, position)?;
            let (location, tag) = (paths.locate(&data.path)?, paths.tag(data.snapshot));
            let file = self
                .storage
                .file(&location, data.size, &tag, |store| LogEntry {
                    store,
                    constants,
                    statistics: files.clone(),
                    index: position,
                    deletes,
                });
            live.files.push(file?);
        }
        Ok(live)
    }
}
