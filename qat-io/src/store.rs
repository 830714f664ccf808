//! Opens the store that a URL names.

use std::sync::Arc;
use std::{fmt, io};

use object_store::{Error, ObjectStore, Result};
use url::Url;

use crate::{LocalStore, Traffic, counted, s3};

/// Settings of an S3 store. They take precedence over the `AWS_*` variables,
/// which take precedence over the AWS profile files.
#[derive(Clone, Default)]
pub struct StoreOptions {
    pub(crate) entries: Vec<(String, String)>,
}

impl StoreOptions {
    /// Sets any key of [`object_store::aws::AmazonS3ConfigKey`]. An unknown key
    /// is an error when an S3 store is opened.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.entries.push((key.into(), value.into()));
        self
    }
}

/// Shows only the keys, since a value may be a secret.
impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.entries.iter().map(|(key, _)| key).collect();
        f.debug_struct("StoreOptions").field("keys", &keys).finish()
    }
}

/// A store, and the name by which caches know it.
#[derive(Clone, Debug)]
pub struct OpenedStore {
    /// The store, rooted at the bucket or at `/`.
    pub store: Arc<dyn ObjectStore>,
    /// Tells apart buckets of one name on two endpoints. Holds no secret.
    pub identity: String,
}

/// Opens the store of a `file://` or `s3://` URL, whose path is ignored. Its
/// requests and the bytes that it reads are added to `traffic`.
pub fn open_store(url: &Url, options: &StoreOptions, traffic: Arc<Traffic>) -> Result<OpenedStore> {
    match (url.scheme(), url.host_str()) {
        ("file", None) => Ok(OpenedStore {
            store: counted(Arc::new(LocalStore::new()), traffic),
            identity: "file://".to_owned(),
        }),
        ("file", Some(host)) => Err(invalid(format!(
            "file://{host} names a host; a local path is file:///{host}"
        ))),
        ("s3" | "s3a", Some(bucket)) => s3::open(bucket, options, traffic),
        ("s3" | "s3a", None) => Err(invalid("an s3:// URL needs a bucket name")),
        (scheme, _) => Err(invalid(format!("{scheme}:// is not a supported store"))),
    }
}

/// An error whose message is complete in itself, and whose `kind` a caller can
/// find among its sources.
pub(crate) fn failure(kind: io::ErrorKind, message: impl Into<String>) -> Error {
    Error::Generic {
        store: "storage",
        source: Box::new(io::Error::new(kind, message.into())),
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    failure(io::ErrorKind::InvalidInput, message)
}
