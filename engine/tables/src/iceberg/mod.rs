//! Iceberg tables: finding their metadata, planning their scans, their catalogs, and appends.
//!
//! The `iceberg` crate gives types, default values, name mappings, and the metadata and manifest
//! lists of a commit. Queries do not use its parsers of whole files, which fail on valid tables:
//!
//! - `TableMetadata` is made for writers. It rejects defaults in version 2 and transforms that it
//!   does not know, and drops the tags of version 1. An append uses it, since a writer must
//!   understand all of a table.
//! - Its readers of manifests resolve each record against a schema of theirs. That is slow, turns a
//!   partition field whose name Avro had to escape into NULL, and fails on a UUID. `apache-avro`
//!   decodes them here.

mod append;
mod avro;
mod bucket;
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
mod names;
mod paths;
mod prune;
mod schema;
mod source;
mod transforms;
mod version;

pub use catalog::IcebergCatalog;
pub(crate) use log::IcebergLog;
