//! The scan: from a table's files to record batches.
//!
//! A [`ParquetTable`] gives a [`Snapshot`] of its files for each query. A
//! [`PlannedScan`] prunes them and becomes a [`ScanSource`], whose partitions
//! each run a [`Program`] on their row groups.

mod context;
mod fragment;
mod near_data;
mod opener;
mod output;
mod planned;
mod preload;
mod program;
mod reading;
mod row_group;
mod sample;
mod source;
mod statistics;
mod table;
mod wire;

pub use context::ScanContext;
pub use fragment::Fragment;
pub use near_data::{NearData, Push};
pub use planned::{PlannedScan, ScanEstimate};
pub use program::Program;
pub use row_group::{PartitionValues, RowGroup};
pub use sample::{Spread, Summary};
pub use source::ScanSource;
pub use statistics::ColumnProfile;
pub use table::{ParquetTable, Snapshot, TableFile, TableFiles};
pub use wire::EncodedFragment;

/// A row group's batches, each made when it is asked for.
type Batches =
    Box<dyn Iterator<Item = datafusion::common::Result<arrow::array::RecordBatch>> + Send>;
