//! The scan's unit of work.

use std::sync::Arc;

use arrow::datatypes::Field;
use bytes::Bytes;
use datafusion::common::{Result, exec_err};

use super::origin::Origin;
use super::{NearData, TableFile};
use crate::{DataFile, EncodedFragment, Fragment, NodeRequest};

/// One row group of one file of a table.
#[derive(Debug, Clone)]
pub struct RowGroup {
    pub(super) file: Arc<TableFile>,
    pub(super) index: usize,
}

impl RowGroup {
    /// Fails if the file has no such row group.
    pub fn new(file: Arc<TableFile>, index: usize) -> Result<Self> {
        if index >= file.data.metadata.num_row_groups() {
            return exec_err!("{} has no row group {index}", file.data.meta().location);
        }
        Ok(Self { file, index })
    }

    /// Its file.
    pub fn file(&self) -> &TableFile {
        &self.file
    }

    /// Its file's constants and its own deleted rows. Empty if there are none.
    pub(super) fn overlay(&self) -> Result<Bytes> {
        let rows = self.data().positions(self.index);
        self.file.overlay.encode(std::iter::once(rows))
    }

    /// What `node` answers for it.
    pub(super) async fn ask(
        &self,
        node: &dyn NearData,
        fragment: &EncodedFragment,
        request: NodeRequest,
    ) -> Result<Vec<Bytes>> {
        let (file, partition) = (&self.file.data, &self.file.partition);
        node.ask(
            fragment,
            file,
            partition,
            self.overlay()?,
            self.index,
            request,
        )
        .await
    }

    /// Its position in the file.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The same in every process and query, and for every version of the file.
    pub fn placement_key(&self) -> u64 {
        let path = self.data().meta().location.as_ref();
        xxhash_rust::xxh3::xxh3_64_with_seed(path.as_bytes(), self.index as u64)
    }

    pub(super) fn data(&self) -> &Arc<DataFile> {
        &self.file.data
    }

    /// How many rows it stores, with the deleted ones.
    pub fn rows(&self) -> usize {
        self.data().rows(self.index)
    }

    /// How many of its rows are not deleted.
    pub(super) fn live_rows(&self) -> usize {
        let rows = self.data().positions(self.index);
        self.rows() - self.file.overlay.deleted_count(rows)
    }

    /// The deleted rows' positions within it, in order.
    pub(super) fn deleted_rows(&self) -> impl Iterator<Item = usize> {
        let rows = self.data().positions(self.index);
        let first = rows.start;
        (self.file.overlay.deleted_in(rows)).map(move |row| (u64::from(row) - first) as usize)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file) && self.index == other.index
    }

    /// The Parquet bytes of the columns that `fragment` reads.
    pub(super) fn stored_bytes(&self, fragment: &Fragment) -> u64 {
        let fields = fragment.schema.fields().iter();
        let columns = fields.filter_map(|field| self.file.stored_column(fragment, field));
        columns
            .map(|column| self.data().stored_bytes(self.index, column))
            .sum()
    }

    /// About how many bytes a node would send for `fragment` if every row matched.
    pub(super) fn answer_bytes(&self, fragment: &Fragment) -> u64 {
        let of_field = |field: &Arc<Field>| match self.file.stored_column(fragment, field) {
            Some(column) => self.data().compact_bytes(self.index, column),
            None => self.rows() as u64,
        };
        fragment.output.fields().iter().map(of_field).sum()
    }

    /// The least and greatest value of an integer-like column, where the footer has them.
    pub(super) fn integer_bounds(&self, fragment: &Fragment, field: &Field) -> Option<(i64, i64)> {
        let column = self.file.stored_column(fragment, field)?;
        let stored = self.data().field(column).data_type();
        crate::keeps_key_values(stored, field.data_type()).then_some(())?;
        self.data().row_group_bounds(column)?.integers(self.index)
    }
}

impl TableFile {
    /// The row groups that partition values and statistics do not rule out.
    pub(super) fn candidates(self: &Arc<Self>, fragment: &Fragment) -> Vec<RowGroup> {
        let constant = |field: &Field| match self.origin(fragment, field).ok()? {
            Origin::Constant(value) => Some(value),
            Origin::Stored(_) => None,
        };
        if fragment.fails_on_constants(constant) {
            return vec![];
        }
        let possible = fragment
            .pruner
            .as_ref()
            .and_then(|pruner| pruner.row_groups(&self.data, &self.stored_columns(fragment)));
        self.row_groups()
            .filter(|group| {
                possible
                    .as_ref()
                    .is_none_or(|possible| possible[group.index])
            })
            .collect()
    }

    /// Those that have rows that are not deleted.
    pub(super) fn row_groups(self: &Arc<Self>) -> impl Iterator<Item = RowGroup> {
        let indexes = 0..self.data.metadata.num_row_groups();
        let groups = indexes.map(move |index| RowGroup {
            file: self.clone(),
            index,
        });
        groups.filter(|group| group.live_rows() > 0)
    }
}
