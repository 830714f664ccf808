//! The client of an Iceberg REST catalog.
//!
//! The crate `iceberg-catalog-rest` is not used. It keeps a table's vended credentials and the
//! status of a commit to itself, and parses a table's metadata on every load.

mod answer;
mod client;
mod grants;
mod lease;
mod names;
mod oauth;
mod properties;
mod rest;
mod table;
mod vended;

pub use rest::IcebergCatalog;
