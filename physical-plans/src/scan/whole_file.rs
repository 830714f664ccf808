//! Reads one file outside any plan, as a table format has to for its deletes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::logged::{Constants, TableColumns};
use super::overlay::Overlay;
use super::{PreparedFragment, RowGroup, ScanContext, TableFile};
use crate::{ColumnMapping, DataFile, Fragment};

const ROW_GROUPS_AT_ONCE: usize = 4;

impl ScanContext {
    /// Every stored row of `file`, in order, through the cache, which lists it under `table`.
    pub fn read_columns(
        self: &Arc<Self>,
        file: Arc<DataFile>,
        columns: &TableColumns,
        constants: Constants,
        table: &str,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mapping = ColumnMapping::by_fields(columns.fields.clone());
        let all: Vec<usize> = (0..columns.fields.len()).collect();
        let fragment = Fragment::new(&columns.schema, mapping, vec![], &all, Arc::default())?;
        let prepared = PreparedFragment::new(self.clone(), table, Arc::new(fragment), vec![]);
        let prepared = Arc::new(prepared);
        let file = Arc::new(TableFile {
            data: file,
            partition: vec![],
            node: None,
            overlay: Overlay {
                constants,
                deleted: None,
            },
        });
        let read = move |group: RowGroup| {
            let prepared = prepared.clone();
            async move { prepared.run(&group).await.map(stream::iter) }
        };
        let groups = stream::iter(file.row_groups().collect::<Vec<_>>()).map(read);
        Ok(groups.buffered(ROW_GROUPS_AT_ONCE).try_flatten().boxed())
    }
}
