//! The scan: from a table's files to record batches.
//!
//! A [`ParquetTable`] gives a [`Snapshot`] of its files for each query. A
//! [`PlannedScan`] prunes them and becomes a [`ScanSource`], whose partitions
//! each run a [`Program`] on their row groups.

mod ahead;
mod context;
mod fragment;
mod near_data;
mod opener;
mod output;
mod planned;
mod preload;
mod program;
mod pushing;
mod reading;
mod responder;
mod route;
mod row_group;
mod sample;
mod shipment;
mod shipped;
mod source;
mod statistics;
mod table;

pub use context::ScanContext;
pub use fragment::Fragment;
pub(crate) use fragment::{is_portable, plan_filters};
pub use near_data::{NearData, NodePlace, Push, ScanOptions};
pub use planned::{PlannedScan, ScanEstimate};
use program::Program;
pub use responder::Responder;
pub use row_group::{PartitionValues, RowGroup};
pub use sample::Spread;
use sample::Summary;
pub use shipment::ScanHost;
pub(crate) use shipment::Shipment;
pub use shipped::ShippedScan;
pub use source::ScanSource;
pub use statistics::ColumnProfile;
pub use table::{ParquetTable, Snapshot, TableFile, TableFiles};

/// A row group's batches, each made when it is asked for.
pub(crate) type Batches =
    Box<dyn Iterator<Item = datafusion::common::Result<arrow::array::RecordBatch>> + Send>;
