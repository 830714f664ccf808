//! The client of Iceberg REST catalogs, against a mock catalog and a mock bucket.

mod appends;
mod attach;
mod bucket;
mod credentials;
pub(crate) mod mock;
mod requests;
pub(crate) mod server;
mod sign_in;
