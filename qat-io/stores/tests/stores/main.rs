//! The stores, through their public interface.
//!
//! Every remote store here has a local endpoint, and credentials, unsigned mode
//! or a local stand-in for the cloud's metadata service.

#[cfg(feature = "aws")]
mod aws_credentials;
mod aws_settings;
mod clouds;
mod faults;
mod isolated;
mod local;
mod minio;
mod mock;
mod s3;
mod support;
mod tls;
mod web;
mod write_scope;
mod write_scope_local;
