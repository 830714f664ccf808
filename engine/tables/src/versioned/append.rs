//! What a table format has to do for an append.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, ScalarValue};
use datafusion::parquet::file::metadata::ParquetMetaData;

use super::storage::LogStorage;
use crate::Location;

/// The value of each partition field, in the table's order.
pub(crate) type Partition = Vec<ScalarValue>;

/// Rows on their way into a table. No reader sees any of them before the commit.
#[async_trait]
pub(crate) trait Append: Debug + Send + Sync {
    fn storage(&self) -> &LogStorage;

    /// The table's columns, by its names, with the nullability that it declares at every depth.
    /// The sink gives each batch these types, and refuses a NULL where none may be.
    fn columns(&self) -> SchemaRef;

    /// Makes values of [`Self::columns`] obey the rules that their Arrow types do not express.
    fn conform(&self, _columns: &mut [ArrayRef]) -> Result<()> {
        Ok(())
    }

    /// The columns of a data file: their stored names and types, with `PARQUET:field_id` if the
    /// table has ids. Each comes from the one of [`Self::columns`] at that position, and
    /// nested fields go by position too.
    fn stored_columns(&self) -> (SchemaRef, Vec<usize>);

    /// Each partition field's value for the rows of `batch`, which has [`Self::columns`].
    fn partition_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>>;

    /// The folder for a partition's files. The sink gives each file a name that is never used twice.
    fn folder(&self, partition: &Partition) -> Result<Location>;

    /// Adds all of `files` to the table or none, and tries again if another writer came first.
    /// With no files, it commits only if it creates the table.
    async fn commit(&self, files: &[WrittenFile]) -> Result<(), CommitError>;
}

/// Why an append failed.
#[derive(Debug)]
pub(crate) enum CommitError {
    /// The table does not have the files, so they can be removed.
    Refused(datafusion::common::DataFusionError),
    /// The answer was lost. The table may have the files, so they must stay.
    Unknown(datafusion::common::DataFusionError),
}

/// A Parquet file that is complete in the store.
#[derive(Debug)]
pub(crate) struct WrittenFile {
    pub(crate) location: Location,
    pub(crate) size: u64,
    pub(crate) rows: u64,
    pub(crate) partition: Partition,
    /// One for each stored column.
    pub(crate) metrics: Vec<ColumnMetrics>,
    pub(crate) footer: Arc<ParquetMetaData>,
}

/// What one file has in one top-level column.
#[derive(Debug, Clone, Default)]
pub(crate) struct ColumnMetrics {
    pub(crate) nulls: u64,
    /// `None` unless it has floats.
    pub(crate) nans: Option<u64>,
    /// Its exact least and greatest value in its stored type, leaving out NULL and NaN. `None` if
    /// there is none, or if it is nested.
    pub(crate) bounds: Option<(ScalarValue, ScalarValue)>,
}
