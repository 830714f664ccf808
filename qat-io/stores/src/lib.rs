//! Local, S3, Google, Azure and web stores, and writes that appear whole or not at all.

mod azure;
mod counted;
mod error;
mod gcs;
mod local;
mod open;
mod opened;
mod options;
mod remote;
mod runtime;
mod s3;
mod traffic;
mod upload;
mod web;
mod write_scope;

pub use counted::counted;
pub use error::{invalid_input, store_error};
pub use local::{LocalStore, follow_links};
pub use open::open_store;
pub use opened::OpenedStore;
pub use options::StoreOptions;
pub use runtime::{io_runtime, start_blocking};
pub use traffic::Traffic;
pub use upload::SharedUpload;
pub use write_scope::{WriteScope, finish_aborts};
