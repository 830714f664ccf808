//! Opens a store with a catalog's credentials.
//!
//! Of the store's own settings only the endpoint, the region and those of the connection apply.
//! The others can hold secrets, which must not reach a server that a catalog has chosen.

use std::sync::Arc;

use object_store::Result;
use object_store::azure::{AzureConfigKey, AzureCredential, MicrosoftAzureBuilder};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use percent_encoding::percent_decode_str;
use url::Url;

use super::credential::{CredentialVendor, VendedCredential, VendedProvider};
use super::place::VendedPlace;
use crate::error::invalid_input;
use crate::opened::OpenedStore;
use crate::options::StoreOptions;
use crate::remote::{CloudService, Settings, StoreConnection, StoreUrl};
use crate::traffic::Traffic;
use crate::{azure, s3};

/// As [`open_store`](crate::open_store), for S3, Google or Azure. It makes no request.
pub fn open_vended_store(
    url: &Url,
    options: &StoreOptions,
    place: &VendedPlace,
    vendor: Arc<dyn CredentialVendor>,
    traffic: Arc<Traffic>,
) -> Result<OpenedStore> {
    let address = StoreUrl::parse(url)?;
    match address.service {
        CloudService::S3 => s3::open_vended(&address, options, place, vendor, traffic),
        CloudService::Gcs => open_gcs(&address, options, place, vendor, traffic),
        CloudService::Azure => open_azure(&address, options, place, vendor, traffic),
        CloudService::Hdfs | CloudService::Web => Err(invalid_input(format!(
            "{} takes no credentials from a catalog",
            address.url
        ))),
    }
}

fn open_gcs(
    address: &StoreUrl,
    options: &StoreOptions,
    place: &VendedPlace,
    vendor: Arc<dyn CredentialVendor>,
    traffic: Arc<Traffic>,
) -> Result<OpenedStore> {
    let settings = Settings::<GoogleConfigKey>::gather(address, options)?;
    let own = settings.endpoint(GoogleConfigKey::BaseUrl, "Google Cloud Storage")?;
    let endpoint = place.endpoint_for(address, &settings, own)?;
    let connection = StoreConnection::direct(&settings, endpoint.as_deref(), traffic)?;
    let credentials = VendedProvider {
        vendor,
        convert: gcs_credential,
    };
    let mut builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(&address.name)
        .with_credentials(Arc::new(credentials))
        .with_client_options(connection.options.clone())
        .with_retry(connection.retry_config())
        .with_http_connector(connection.clone());
    let mut identity = format!("gs://{}", address.name);
    if let Some(endpoint) = &endpoint {
        builder = builder.with_config(GoogleConfigKey::BaseUrl, endpoint);
        identity = format!("{identity} at {endpoint}");
    }
    connection.open(address, endpoint, identity, builder.build())
}

fn gcs_credential(vended: VendedCredential) -> Option<GcpCredential> {
    match vended {
        VendedCredential::Bearer(bearer) => Some(GcpCredential { bearer }),
        _ => None,
    }
}

fn open_azure(
    address: &StoreUrl,
    options: &StoreOptions,
    place: &VendedPlace,
    vendor: Arc<dyn CredentialVendor>,
    traffic: Arc<Traffic>,
) -> Result<OpenedStore> {
    let settings = Settings::<AzureConfigKey>::gather(address, options)?;
    let (account, own) = azure::locate(address, &settings)?;
    let endpoint = place.endpoint_for(address, &settings, Some(own.clone()))?;
    let endpoint = endpoint.unwrap_or(own);
    let connection = StoreConnection::direct(&settings, Some(&endpoint), traffic)?;
    let credentials = VendedProvider {
        vendor,
        convert: azure_credential,
    };
    let built = MicrosoftAzureBuilder::new()
        .with_account(&account)
        .with_container_name(&address.name)
        .with_endpoint(endpoint.clone())
        .with_credentials(Arc::new(credentials))
        .with_client_options(connection.options.clone())
        .with_retry(connection.retry_config())
        .with_http_connector(connection.clone())
        .build();
    let identity = format!("az://{} of {account} at {endpoint}", address.name);
    connection.open(address, Some(endpoint), identity, built)
}

fn azure_credential(vended: VendedCredential) -> Option<AzureCredential> {
    match vended {
        VendedCredential::Sas(query) => {
            // Not as a form is decoded: a `+` in a signature is no space.
            let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let pairs = query.trim_start_matches('?').split('&');
            let pairs = pairs.filter_map(|pair| pair.split_once('='));
            let pairs = pairs.map(|(name, value)| (decoded(name), decoded(value)));
            Some(AzureCredential::SASToken(pairs.collect()))
        }
        VendedCredential::Bearer(token) => Some(AzureCredential::BearerToken(token)),
        VendedCredential::Keys { .. } => None,
    }
}
