//! Reading Iceberg tables.

mod columns;
mod deletes;
mod finding;
mod pruning;
mod snapshots;
mod table;
