//! Two files of a large partitioned table, to stand for the rest until a query's filters are known.

use datafusion::common::Result;
use futures::TryStreamExt;
use nearside_physical_plans::PartitionValues;
use object_store::path::Path;

use crate::objects::{FileSearch, Listed};

#[derive(Default)]
pub(crate) struct Sample {
    /// The first file, and the one that is likely the latest. Empty if either way down ends in none.
    pub(crate) files: Vec<Listed>,
    /// Every folder beside those two ways.
    pub(crate) folders: Vec<PartitionValues>,
}

impl FileSearch<'_> {
    pub(crate) async fn sample(&self) -> Result<Sample> {
        let mut sample = Sample::default();
        let top = self.inside(&self.location.path).await?;
        if let Some(metadata) = top
            .common_prefixes
            .iter()
            .find(|folder| folder.filename() == Some("metadata"))
        {
            let mut files = self.store.objects().list(Some(metadata));
            while let Some(file) = files.try_next().await? {
                self.refuse_table_format("metadata", file.location.filename().unwrap_or_default())?;
            }
        }
        // Length first, so that 10 comes after 9.
        let latest = |folders: &[Path]| {
            folders
                .iter()
                .max_by_key(|folder| (folder.as_ref().len(), *folder))
                .cloned()
        };
        for is_first in [true, false] {
            let (mut objects, mut folders) = (top.objects.clone(), top.common_prefixes.clone());
            while let Some(next) = if is_first {
                folders.iter().min().cloned()
            } else {
                latest(&folders)
            } {
                sample
                    .folders
                    .extend(folders.iter().map(|folder| self.values_of(folder)));
                let inside = self.inside(&next).await?;
                (objects, folders) = (inside.objects, inside.common_prefixes);
            }
            let files = objects
                .into_iter()
                .filter_map(|meta| self.admit(meta).transpose());
            let files = files.collect::<Result<Vec<_>>>()?.into_iter();
            let file = match is_first {
                true => files.min_by_key(|(meta, _)| meta.location.clone()),
                false => files.max_by_key(|(meta, _)| meta.last_modified),
            };
            let Some(file) = file else {
                return Ok(Sample::default());
            };
            sample.files.push(file);
        }
        Ok(sample)
    }
}
