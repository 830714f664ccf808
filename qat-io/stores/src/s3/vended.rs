//! A bucket that is reached with a catalog's keys.

use std::sync::Arc;

use object_store::Result;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3, AwsCredential};
use object_store::client::HttpClient;
use url::Url;

use super::resend::{Renewable, Resender};
use super::settings::{DEFAULT_REGION, is_region_char};
use crate::error::invalid_input;
use crate::opened::OpenedStore;
use crate::options::StoreOptions;
use crate::remote::{FixedConnector, Settings, StoreConnection, StoreUrl, is_true};
use crate::traffic::Traffic;
use crate::vended::{CredentialVendor, VendedCredential, VendedPlace, VendedProvider};

impl Renewable for VendedProvider<AwsCredential> {
    fn reject(&self, token: &str) {
        self.vendor.reject(token);
    }
}

pub(crate) fn open_vended(
    address: &StoreUrl,
    options: &StoreOptions,
    place: &VendedPlace,
    vendor: Arc<dyn CredentialVendor>,
    traffic: Arc<Traffic>,
) -> Result<OpenedStore> {
    #[cfg_attr(not(feature = "aws"), expect(unused_mut))]
    let mut settings = Settings::<S3>::gather(address, options)?;
    // It gives only an endpoint and a region here, so a broken profile is no reason to fail.
    #[cfg(feature = "aws")]
    drop(super::sdk::apply_profile(&mut settings));
    let own = settings.endpoint(S3::Endpoint, "S3")?;
    let endpoint = place.endpoint_for(address, &settings, own.clone())?;
    let region = place.region.as_deref().or(settings.value(S3::Region));
    let region = region.unwrap_or(DEFAULT_REGION);
    if !region.chars().all(is_region_char) {
        return Err(invalid_input(format!("{region:?} is not a region")));
    }

    let connection = StoreConnection::direct(&settings, endpoint.as_deref(), traffic)?;
    let credentials = Arc::new(VendedProvider {
        vendor,
        convert: keys,
    });
    let is_amazon = endpoint.is_none();
    let resender = Resender::new(connection.client()?, credentials.clone(), region, is_amazon);
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(&address.name)
        .with_region(region)
        .with_credentials(credentials)
        .with_client_options(connection.options.clone())
        .with_retry(connection.retry_config())
        .with_http_connector(FixedConnector(HttpClient::new(resender)));

    let mut identity = address.url.clone();
    if let Some(endpoint) = &endpoint {
        let hosted = match own.as_ref() == Some(endpoint) {
            true => (settings.value(S3::VirtualHostedStyleRequest))
                .filter(|value| is_true(value))
                .map(|_| endpoint.clone()),
            false => with_bucket_in_host(endpoint, &address.name)
                .filter(|_| place.is_path_style == Some(false)),
        };
        builder = builder
            .with_virtual_hosted_style_request(hosted.is_some())
            .with_endpoint(hosted.unwrap_or_else(|| endpoint.clone()));
        identity = format!("{identity} at {endpoint}");
    }
    connection.open(address, endpoint, identity, builder.build())
}

fn keys(vended: VendedCredential) -> Option<AwsCredential> {
    match vended {
        VendedCredential::Keys {
            key_id,
            secret_key,
            session_token,
        } => Some(AwsCredential {
            key_id,
            secret_key,
            token: session_token,
        }),
        _ => None,
    }
}

/// `None` where only a path can hold the bucket.
fn with_bucket_in_host(endpoint: &str, bucket: &str) -> Option<String> {
    let mut url = Url::parse(endpoint).ok()?;
    let is_label = (bucket.chars()).all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    let domain = url.domain().filter(|it| is_label && it.contains('.'))?;
    let host = format!("{bucket}.{domain}");
    url.set_host(Some(&host)).ok()?;
    Some(url.as_str().trim_end_matches('/').to_owned())
}
