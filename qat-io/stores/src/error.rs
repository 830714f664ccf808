//! Errors whose message is a whole sentence.

use std::io;

use object_store::Error;

/// The name in every error that [`store_error`] makes.
pub(crate) const STORE: &str = "storage";

/// An error whose message is complete in itself, and whose `kind` a caller can
/// find among its sources.
pub fn store_error(kind: io::ErrorKind, message: impl Into<String>) -> Error {
    Error::Generic {
        store: STORE,
        source: Box::new(io::Error::new(kind, message.into())),
    }
}

/// An error in what the caller gave.
pub fn invalid_input(message: impl Into<String>) -> Error {
    store_error(io::ErrorKind::InvalidInput, message)
}
