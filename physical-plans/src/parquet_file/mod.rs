//! One version of one Parquet file: its footer, its bytes and its decoded columns.

mod calendar;
mod chunks;
mod decode;
mod fields;
mod footer;
mod limits;
mod spark;
mod statistics;
mod thrift;
mod types;
mod whole;
mod writer;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field, FieldRef, SchemaRef};
use datafusion::common::Result;
use nearside_pmem_cache::Label;
use object_store::ObjectMeta;
use parquet::arrow::FieldLevels;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use tokio::sync::OnceCell;

use self::types::LeafTypes;
use crate::FieldMapping;
use crate::bounds::Bounds;
use crate::fetch::Fetches;
use crate::object::Object;
pub use calendar::days_to_rebase;
pub(crate) use decode::{ColumnReader, Pages};
pub use spark::{month_intervals, spark_interval};
pub(crate) use whole::file_label;

/// A Parquet file whose footer has been read.
#[derive(Debug)]
pub struct DataFile {
    pub(crate) object: Object,
    pub(crate) metadata: Arc<ParquetMetaData>,
    /// Set if this is the index of a flat table or a parsed file, of which `metadata` has only the sizes.
    pub(crate) flat: Option<crate::flat::FlatIndex>,
    pub(crate) fetches: Fetches,
    /// What `metadata` takes in memory.
    pub(crate) footer_bytes: u64,
    schema: SchemaRef,
    columns: Vec<FileColumn>,
    types: LeafTypes,
    by_name: HashMap<String, usize>,
    by_id: HashMap<i32, usize>,
    /// The position of each row group's first row.
    first_rows: Vec<u64>,
    /// The metadata again, with the page index, once a scan has needed it.
    indexed: OnceCell<Option<Arc<ParquetMetaData>>>,
}

/// A top-level column, or a field of a struct.
#[derive(Debug, Default)]
struct FileColumn {
    leaves: Range<usize>,
    /// How many structs lie around it.
    depth: usize,
    /// `None` for a top-level column.
    field: Option<FieldRef>,
    /// The columns that are its fields, if it is a struct.
    children: Range<usize>,
    levels: OnceLock<FieldLevels>,
    bounds: OnceLock<Option<Bounds>>,
}

impl DataFile {
    /// The path, size and version.
    pub fn meta(&self) -> &ObjectMeta {
        &self.object.meta
    }

    /// The columns, with strings as views and without dictionary types.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub(crate) fn column_named(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn column_of(&self, mapping: &FieldMapping) -> Result<Option<usize>> {
        mapping.find(self.schema.fields(), &self.by_id)
    }

    pub(crate) fn field(&self, column: usize) -> &Field {
        let within = self.columns[column].field.as_deref();
        within.unwrap_or_else(|| self.schema.field(column))
    }

    pub(crate) fn leaves(&self, column: usize) -> Range<usize> {
        self.columns[column].leaves.clone()
    }

    pub(crate) fn chunks(&self, row_group: usize, column: usize) -> &[ColumnChunkMetaData] {
        &self.metadata.row_group(row_group).columns()[self.leaves(column)]
    }

    pub(crate) fn rows(&self, row_group: usize) -> usize {
        self.metadata.row_group(row_group).num_rows() as usize
    }

    /// The positions of a row group's rows in the file.
    pub(crate) fn positions(&self, row_group: usize) -> Range<u64> {
        let first = self.first_rows[row_group];
        first..first.saturating_add(self.rows(row_group) as u64)
    }

    pub(crate) fn stored_bytes(&self, row_group: usize, column: usize) -> u64 {
        let chunks = self.chunks(row_group, column).iter();
        chunks.map(|chunk| chunk.compressed_size() as u64).sum()
    }

    /// About how large the chunk is in the compact encoding.
    pub(crate) fn compact_bytes(&self, row_group: usize, column: usize) -> u64 {
        let chunks = self.chunks(row_group, column).iter();
        let inflated: u64 = chunks
            .map(|chunk| chunk.uncompressed_size().max(0) as u64)
            .sum();
        let bytes = match nearside_columns::is_integer(self.field(column).data_type()) {
            true => inflated.min(self.stored_bytes(row_group, column)),
            false => inflated,
        };
        bytes.max(self.rows(row_group) as u64)
    }
}

/// What footers, page indexes and samples are listed under in the cache's status.
pub(crate) fn metadata_label(table: &str) -> Label {
    Label::new(table, "(metadata)")
}
