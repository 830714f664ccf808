//! The scan: from a table's files to record batches.
//!
//! A [`LakeTable`] gives a [`Snapshot`] of its files for each query. A
//! [`PlannedScan`] prunes them and becomes a [`ScanSource`], whose partitions
//! each run a [`PreparedFragment`] on their row groups.

mod ahead;
mod best_first;
mod cached;
mod context;
#[cfg(test)]
mod decoding_tests;
mod fetching;
mod file_caching;
mod file_selection;
mod file_source;
mod filling;
mod format_reader;
mod kept;
mod logged;
mod message;
mod near_data;
mod needs;
mod numa;
mod opener;
mod origin;
mod output;
mod overlay;
mod parsed_scan;
mod passes;
mod planned;
mod preload;
mod prepared;
mod provider;
mod pushing;
mod reading;
mod responder;
mod route;
mod row_group;
mod sample;
mod shipped;
mod snapshot;
mod source;
mod statistics;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod usage;
mod whole_file;

use self::summary::Summary;
pub use context::ScanContext;
pub use file_caching::FileCaching;
pub use file_selection::Footers;
pub use logged::{Constants, Deletes, FileStatistics, LogEntry, TableColumns};
pub use message::ScanHost;
pub(crate) use message::ScanMessage;
pub use near_data::{NearData, NodePlace, Push, ScanOptions};
pub use origin::unescape_folder;
pub use parsed_scan::ParsedScan;
pub(crate) use parsed_scan::ParsedScanMessage;
pub use planned::{PlannedScan, ScanEstimate};
use prepared::PreparedFragment;
pub use responder::Responder;
pub use row_group::RowGroup;
pub use shipped::ShippedScan;
pub use snapshot::{OpenSnapshot, PartitionValues, Snapshot, SnapshotFile, TableFile};
pub use source::ScanSource;
pub use statistics::ColumnProfile;
pub use summary::Spread;
pub use table::{LakeTable, TableFiles, is_on_partitions};
