//! The scan: from a table's files to record batches.
//!
//! A [`LakeTable`] gives a [`Snapshot`] of its files for each query. A
//! [`PlannedScan`] prunes them and becomes a [`ScanSource`], whose partitions
//! each run a [`Program`] on their row groups.

mod ahead;
mod context;
mod file_source;
mod near_data;
mod opener;
mod output;
mod planned;
mod preload;
mod program;
mod provider;
mod pushing;
mod reading;
mod responder;
mod route;
mod row_group;
mod sample;
mod shipment;
mod shipped;
mod snapshot;
mod source;
mod statistics;
mod summary;
mod table;

use self::summary::Summary;
pub use context::ScanContext;
pub use near_data::{NearData, NodePlace, Push, ScanOptions};
pub use planned::{PlannedScan, ScanEstimate};
use program::Program;
pub use responder::Responder;
pub use row_group::RowGroup;
pub use shipment::ScanHost;
pub(crate) use shipment::Shipment;
pub use shipped::ShippedScan;
pub use snapshot::{
    OpenSnapshot, PartitionValues, Snapshot, SnapshotFile, TableFile, partition_value,
};
pub use source::ScanSource;
pub use statistics::ColumnProfile;
pub use summary::Spread;
pub use table::{LakeTable, TableFiles, is_on_partitions};
