//! A row group's batches.

/// A row group's batches, each made when it is asked for.
pub(crate) type Batches =
    Box<dyn Iterator<Item = datafusion::common::Result<arrow::array::RecordBatch>> + Send>;
