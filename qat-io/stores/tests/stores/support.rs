//! Opens stores for tests, and checks their errors.

use std::sync::Arc;

use nearside_stores::{OpenedStore, StoreOptions, open_store};
use object_store::{ObjectStore, ObjectStoreExt, Result};

pub(crate) fn open(url: &str, options: &StoreOptions) -> Result<OpenedStore> {
    open_store(&url.parse().unwrap(), options, Arc::default())
}

pub(crate) fn store(url: &str, options: &StoreOptions) -> Arc<dyn ObjectStore> {
    open(url, options).unwrap().store
}

pub(crate) fn options(entries: &[(&str, &str)]) -> StoreOptions {
    let entries = entries.iter();
    entries.fold(StoreOptions::default(), |options, (key, value)| {
        options.with(*key, *value)
    })
}

/// Reaches `s3://b`, `gs://b` and `az://b` at one mock.
pub(crate) fn all_clouds(endpoint: &str) -> StoreOptions {
    options(&[
        ("aws_endpoint", endpoint),
        ("aws_region", "us-east-1"),
        ("aws_access_key_id", "general"),
        ("aws_secret_access_key", "the-secret"),
        ("google_base_url", endpoint),
        ("google_skip_signature", "true"),
        ("azure_storage_endpoint", endpoint),
        ("azure_storage_account_name", "account"),
        ("azure_storage_sas_token", "sig=the-secret"),
    ])
}

/// The object `a`.
pub(crate) async fn read(store: &Arc<dyn ObjectStore>) -> Result<Vec<u8>> {
    Ok(store.get(&"a".into()).await?.bytes().await?.into())
}

/// Also checks that the error is one line, has no wrappers and shows no secret.
#[track_caller]
pub(crate) fn fails_with<T>(result: Result<T>, expected: &[&str]) {
    let error = result.err().expect("it did not fail");
    let message = error.to_string();
    for words in expected {
        assert!(message.contains(words), "no {words:?} in: {message}");
    }
    assert!(!message.contains('\n'), "{message}");
    assert!(!message.contains("Error performing"), "{message}");
    assert!(!format!("{error:?}").contains("the-secret"), "{error:?}");
}
