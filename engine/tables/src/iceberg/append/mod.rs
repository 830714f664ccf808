//! Appends to an Iceberg table through its catalog, and `CREATE TABLE ... AS`.

mod columns;
mod commit;
mod committer;
mod manifest;
mod metrics;
mod new_table;
mod partitioning;
mod snapshot;
mod table;
mod values;

pub(crate) use committer::Committer;
pub(crate) use table::{begin, begin_new};
