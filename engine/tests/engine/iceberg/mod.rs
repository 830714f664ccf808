//! Reading Iceberg tables.

mod columns;
mod deletes;
mod finding;
mod irregular;
mod pruning;
mod snapshots;
mod table;
