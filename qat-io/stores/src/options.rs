//! The settings that a caller gives to remote stores.

use std::fmt;

/// Settings of remote stores. They take precedence over the environment's
/// variables, which take precedence over the AWS profile files.
#[derive(Clone, Default)]
pub struct StoreOptions {
    pub(crate) entries: Vec<OptionEntry>,
}

#[derive(Clone)]
pub(crate) struct OptionEntry {
    /// The URL of the one store that this is for.
    pub(crate) store: Option<String>,
    pub(crate) key: String,
    pub(crate) value: String,
}

impl StoreOptions {
    /// Sets a key for all stores that it concerns:
    ///
    /// - every remote store: `ca_bundle`, `max_retries`, `retry_timeout`,
    ///   `max_backoff`, `silence_timeout` and any [`object_store::ClientConfigKey`];
    /// - Google Cloud Storage and Azure: `object_store`'s keys that start with
    ///   `google_` and `azure_`;
    /// - S3: `profile` and any [`object_store::aws::AmazonS3ConfigKey`].
    ///
    /// An unknown key is an error when such a store is opened.
    #[must_use]
    pub fn with(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.push(None, key.into(), value.into())
    }

    /// Sets a key for the one store at `store_url`, such as `s3://sales`, over
    /// what [`with`](Self::with) sets. The key needs no `aws_`, `google_` or
    /// `azure_` in front.
    ///
    /// A `store_url` that names no store is an error when any remote store is opened.
    #[must_use]
    pub fn with_for(
        self,
        store_url: impl Into<String>,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.push(Some(store_url.into()), key.into(), value.into())
    }

    fn push(mut self, store: Option<String>, key: String, value: String) -> Self {
        self.entries.push(OptionEntry { store, key, value });
        self
    }
}

/// Shows only the keys, since a value may be a secret.
impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.entries.iter().map(|entry| &entry.key).collect();
        f.debug_struct("StoreOptions").field("keys", &keys).finish()
    }
}
