//! Makes a Delta table from the rows of a query.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::prelude::DataFrame;
use futures::{FutureExt, TryStreamExt};
use object_store::{ObjectStore, ObjectStoreExt};

use super::commit::{Base, DeltaAppend};
use super::new_table::NewTable;
use crate::protocol::{DELTA_LOG, Governed};
use crate::versioned::{LogStorage, append_rows};
use crate::{Lake, Location};

impl Lake {
    /// Makes a Delta table of `rows` at `location`, which must be empty, in one commit. Returns how
    /// many rows it has.
    pub async fn create_delta_table(
        self: &Arc<Self>,
        location: &Location,
        partition_by: &[String],
        rows: DataFrame,
    ) -> Result<u64> {
        if location.glob.is_some() {
            return plan_err!("cannot write to {location}, which is a pattern and not one place");
        }
        let table = NewTable::new(rows.schema().fields(), partition_by)?;
        let storage = LogStorage::new(self.clone(), location.to_string());
        let store = storage.store(location)?;
        check_vacant(store.objects().as_ref(), location)
            .boxed()
            .await?;
        let append = DeltaAppend {
            storage,
            root: location.clone(),
            layout: table.layout()?,
            base: Base::New(table),
        };
        append_rows(Arc::new(append), rows).boxed().await
    }
}

/// A table's `VACUUM` removes every file in its folder that its log does not name.
async fn check_vacant(store: &dyn ObjectStore, location: &Location) -> Result<()> {
    let root = &location.path;
    // An empty object may stand for the folder.
    if store.head(root).await.is_ok_and(|file| file.size > 0) {
        return plan_err!("cannot make a Delta table at {location}, which is a file");
    }
    let (mut files, log) = (store.list(Some(root)), root.clone().join(DELTA_LOG));
    while let Some(file) = files.try_next().await? {
        if file.location != *root {
            return match store.list(Some(&log)).try_next().await? {
                Some(_) => {
                    plan_err!("{location} already is a Delta table; add to it with INSERT INTO")
                }
                None => {
                    plan_err!("cannot make a Delta table at {location}, which already has files")
                }
            };
        }
    }
    let real = location.real_path().filter(|real| real != root);
    for path in [Some(root.clone()), real].into_iter().flatten() {
        let above = Governed::above(store, &path).boxed().await?;
        if let Some(outer) = above.iter().find(|it| path.prefix_matches(&it.folder)) {
            return plan_err!(
                "cannot make a Delta table within {}, which is {}",
                location.at(outer.folder.clone()),
                outer.protocol.description()
            );
        }
    }
    Ok(())
}
