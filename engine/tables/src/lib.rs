//! From a location to a snapshot of a table's files, with no set-up: the stores, the listing, the
//! formats, the logs of Delta and Iceberg, and writes that commit as a whole.
//!
//! This crate is a part of `nearside`, which is the supported interface.

mod commit_logs;
mod common_type;
mod confined;
mod confinement;
mod copy;
#[cfg(feature = "delta")]
mod delta;
mod discovery;
mod external_table;
mod file_set;
mod folder_filter;
mod formats;
#[cfg(feature = "iceberg")]
mod iceberg;
mod insert;
mod kind;
mod lake;
mod listing;
mod location;
mod lookups;
mod members;
mod merge;
mod name_uses;
mod named_files;
mod objects;
mod partitions;
mod pending_write;
mod protocol;
mod sample;
mod standard_input;
mod stores;
mod table_formats;
mod type_uses;
mod unopened;
// Each format uses most of it, and the engine uses the rest.
#[cfg_attr(
    not(all(feature = "delta", feature = "iceberg")),
    allow(dead_code, unused_imports)
)]
mod versioned;
mod writes;

#[cfg(feature = "iceberg")]
pub use self::iceberg::IcebergCatalog;
pub use confinement::Confinement;
pub use copy::{CopyTargets, prepare_write};
pub use external_table::register;
pub use file_set::{FileSet, TextColumns};
pub use formats::described_format;
pub use kind::stem;
pub use lake::Lake;
pub use location::Location;
pub use lookups::Lookups;
pub use named_files::PathColumns;
pub use standard_input::StandardInput;
pub use stores::{StoreRegistry, StoreSettings};
pub use versioned::{Freshness, current_table, table_as_of, table_history};
