//! Iceberg tables: finding their metadata, planning their scans, their catalogs, and appends.

mod append;
mod avro;
mod catalog;
mod columns;
mod delete_files;
mod delete_index;
mod equality;
mod error;
mod folder;
mod log;
mod manifest;
mod manifest_list;
mod metadata;
mod metadata_files;
mod paths;
mod prune;
mod schema;
mod source;
mod transforms;
mod version;

pub use catalog::IcebergCatalog;
pub(crate) use log::IcebergLog;
