//! The files of the tables that `CREATE TABLE` makes.

use std::fs::{self, File};
use std::path::{Component, PathBuf};
use std::time::UNIX_EPOCH;

use datafusion::common::Result;
use datafusion::prelude::DataFrame;
use futures::FutureExt;

use super::{Catalog, Definition};

/// A table's folder, which is removed when this is dropped unless it has been kept.
pub(crate) struct ManagedFolder(Option<PathBuf>);

impl ManagedFolder {
    pub(crate) fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for ManagedFolder {
    fn drop(&mut self) {
        if let Some(path) = &self.0
            && let Err(error) = fs::remove_dir_all(path)
        {
            log::warn!("cannot remove {}: {error}", path.display());
        }
    }
}

impl Catalog {
    /// Writes `files` to a new folder, each under its stem. One without rows still gives columns.
    pub(crate) async fn write_table(
        &self,
        files: Vec<(&str, DataFrame)>,
    ) -> Result<(Definition, ManagedFolder)> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let name = format!("{:x}-{:x}", now.as_nanos(), std::process::id());
        let path = self.tables_folder().join(&name);
        fs::create_dir_all(self.tables_folder())?;
        fs::create_dir(&path)?;
        let folder = ManagedFolder(Some(path.clone()));

        for (stem, rows) in files {
            let file = path.join(format!("{stem}.parquet")).display().to_string();
            let writing = rows.write_parquet(&file, Default::default(), None);
            writing.boxed().await?;
        }
        File::open(self.tables_folder())?.sync_all()?;
        Ok((Definition::Managed { folder: name }, folder))
    }

    /// Removes the files of definitions that have left the catalog, if they are the catalog's.
    pub(crate) fn discard(&self, definitions: impl IntoIterator<Item = Definition>) {
        for definition in definitions {
            if let Definition::Managed { folder } = definition
                && let [Component::Normal(name)] =
                    PathBuf::from(folder).components().collect::<Vec<_>>()[..]
            {
                drop(ManagedFolder(Some(self.tables_folder().join(name))));
            }
        }
    }
}
