//! Iceberg REST catalogs, as catalogs of a session.

mod attachment;
mod catalog;
mod list;
#[cfg(not(feature = "iceberg"))]
mod no_client;

pub(crate) use attachment::Attachment;
pub(crate) use catalog::AttachedCatalog;
pub(crate) use list::AttachedCatalogs;
