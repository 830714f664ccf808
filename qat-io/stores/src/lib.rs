//! Local, S3, Google, Azure, HDFS and web stores, and writes that appear whole or not at all.

mod azure;
mod counted;
mod error;
mod gcs;
#[cfg(feature = "hdfs")]
mod hdfs;
mod keys;
mod link;
mod local;
mod open;
mod opened;
mod options;
mod parts;
mod remote;
mod runtime;
mod s3;
mod service;
mod traffic;
mod upload;
mod vended;
mod version;
mod web;
mod write_scope;

pub use counted::counted;
pub use error::{invalid_input, store_error};
pub use link::{Link, Queue, ReadSizes};
pub use local::{LocalStore, follow_links};
pub use open::open_store;
pub use opened::OpenedStore;
pub use options::StoreOptions;
pub use parts::{growing_parts_bytes, with_growing_parts};
pub use runtime::{io_runtime, start_blocking};
pub use s3::{AwsSigner, has_s3_credentials};
pub use service::WebService;
pub use traffic::Traffic;
pub use upload::SharedUpload;
pub use vended::{CredentialVendor, VendedCredential, VendedPlace, open_vended_store};
pub use version::check_version;
pub use write_scope::{CommitProtocol, WriteScope, finish_aborts};
