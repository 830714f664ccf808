//! What Delta and Iceberg tables share: a log of versions, each with its own files.

mod append;
mod deletion_vector;
mod freshness;
mod log;
mod sink;
mod storage;
mod table;

pub(crate) use append::{Append, ColumnMetrics, CommitError, Partition, WrittenFile};
pub(crate) use deletion_vector::{deletion_vector, positions_of};
pub use freshness::Freshness;
pub(crate) use log::{Commit, LiveFiles, TableLog, TableVersion};
pub(crate) use nearside_physical_plans::AsOf;
pub(crate) use sink::append_rows;
pub(crate) use storage::LogStorage;
pub(crate) use table::VersionedTable;
pub use table::{current_table, table_as_of, table_history};
