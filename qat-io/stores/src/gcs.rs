//! Google Cloud Storage.

use std::sync::Arc;

use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Gcs};
use object_store::{Result, StaticCredentialProvider};

use crate::error::invalid_input;
use crate::opened::OpenedStore;
use crate::options::StoreOptions;
use crate::remote::{ConfigKey, Layer, SettingKey, Settings, StoreConnection, StoreUrl, between};
use crate::traffic::Traffic;

const ENDPOINT: &str = "endpoint";
const EMULATOR: &str = "emulator_host";

impl ConfigKey for Gcs {
    const OPTION: &str = "a Google Cloud Storage option";
    const PREFIX: Option<&str> = Some("google_");
    const OWN: &[&str] = &[ENDPOINT];
    const VARIABLES: &[(&str, SettingKey<Self>)] =
        &[("STORAGE_EMULATOR_HOST", SettingKey::Own(EMULATOR))];
    const UNSIGNED: Option<Self> = Some(Self::SkipSignature);
    const CREDENTIALS: &[SettingKey<Self>] = &[
        SettingKey::Store(Self::ServiceAccount),
        SettingKey::Store(Self::ServiceAccountKey),
        SettingKey::Store(Self::ApplicationCredentials),
    ];

    fn normalize(layer: &mut Layer<Self>) -> Result<()> {
        let emulator = layer.remove(&SettingKey::Own(EMULATOR));
        let emulator = emulator.map(|host| match host.contains("://") {
            true => host,
            false => format!("http://{host}"),
        });
        if let Some(url) = layer.remove(&SettingKey::Own(ENDPOINT)).or(emulator) {
            layer.entry(SettingKey::Store(Self::BaseUrl)).or_insert(url);
        }
        Ok(())
    }
}

pub(crate) fn open(
    address: &StoreUrl,
    options: &StoreOptions,
    traffic: Arc<Traffic>,
) -> Result<OpenedStore> {
    let mut settings = Settings::<Gcs>::gather(address, options)?;
    for key in [Gcs::ServiceAccount, Gcs::ApplicationCredentials] {
        // object_store would quote it as the name of a missing file.
        if settings.value(key).is_some_and(|path| path.contains('{')) {
            return Err(invalid_input(format!(
                "{} takes the path of a file; give the key's text as GOOGLE_SERVICE_ACCOUNT_KEY",
                key.as_ref().to_uppercase()
            )));
        }
    }
    if let Some(url) = endpoint_in_key(&settings) {
        let key = SettingKey::Store(Gcs::BaseUrl);
        settings.add_under(key, [(key, url)].into());
    }
    let endpoint = settings.endpoint(Gcs::BaseUrl, "Google Cloud Storage")?;
    let connection = StoreConnection::new(&settings, endpoint.as_deref(), traffic)?;
    let mut builder = settings
        .apply(
            GoogleCloudStorageBuilder::new(),
            GoogleCloudStorageBuilder::with_config,
        )
        .with_bucket_name(&address.name)
        .with_client_options(connection.options.clone())
        .with_retry(connection.retry_config())
        .with_http_connector(connection.clone());
    if settings.is_unsigned() {
        // Or else a broken gcloud login would fail a public bucket.
        let bearer = String::new();
        let none = StaticCredentialProvider::new(GcpCredential { bearer });
        builder = builder.with_credentials(Arc::new(none));
    }
    let mut identity = format!("gs://{}", address.name);
    if let Some(endpoint) = &endpoint {
        builder = builder.with_config(Gcs::BaseUrl, endpoint);
        identity = format!("{identity} at {endpoint}");
    }
    connection.open(address, endpoint, identity, builder.build())
}

/// object_store lets a service account's key name the server, which the identity must show.
fn endpoint_in_key(settings: &Settings<Gcs>) -> Option<String> {
    let key = match settings.value(Gcs::ServiceAccount) {
        Some(path) => std::fs::read_to_string(path).ok()?,
        None => settings.value(Gcs::ServiceAccountKey)?.to_owned(),
    };
    let (_, rest) = key.split_once("\"gcs_base_url\"")?;
    let value = rest.trim_start().strip_prefix(':')?.trim_start();
    let url = between(value, "\"", "\"").filter(|_| value.starts_with('"'))?;
    Some(url.replace("\\/", "/"))
}
