//! The stores, through their public interface.
//!
//! Every remote store here has a local endpoint, and credentials, unsigned mode
//! or a local stand-in for the cloud's metadata service.

#[cfg(feature = "aws")]
mod aws_credentials;
mod aws_settings;
mod clouds;
mod container;
mod encodings;
mod faults;
#[cfg(feature = "hdfs")]
mod hdfs;
mod isolated;
mod keys;
mod link;
mod local;
mod minio;
mod mock;
mod parts;
mod s3;
mod support;
mod tls;
mod web;
mod write_scope;
mod write_scope_local;
