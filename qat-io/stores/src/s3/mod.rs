//! S3 and its imitators.

mod container;
mod credentials;
mod own;
mod resend;
#[cfg(feature = "aws")]
mod sdk;
mod settings;
mod source;
mod vended;

use std::sync::Arc;

use object_store::Result;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::client::HttpClient;

use self::credentials::CredentialCache;
use self::own::OwnAccess;
pub use self::own::{AwsSigner, has_s3_credentials};
use self::resend::Resender;
use self::settings::DEFAULT_REGION;
pub(crate) use self::vended::open_vended;
use crate::opened::OpenedStore;
use crate::options::StoreOptions;
use crate::remote::{FixedConnector, StoreUrl, is_true};
use crate::traffic::Traffic;

pub(crate) fn open(
    address: &StoreUrl,
    options: &StoreOptions,
    traffic: Arc<Traffic>,
) -> Result<OpenedStore> {
    let OwnAccess {
        settings,
        endpoint,
        connection,
        source,
    } = OwnAccess::find(address, options, traffic)?;
    let region = settings.value(S3::Region).unwrap_or(DEFAULT_REGION);
    let mut client = connection.client()?;
    let credentials = Arc::new(CredentialCache::new(source, &address.url, &connection));
    // A directory bucket is signed for with a session of its own, in one zone.
    if !settings.value(S3::S3Express).is_some_and(is_true) {
        let is_amazon = endpoint.is_none();
        let resender = Resender::new(client, credentials.clone(), region, is_amazon);
        client = HttpClient::new(resender);
    }
    let mut builder = settings
        .apply(AmazonS3Builder::new(), AmazonS3Builder::with_config)
        .with_bucket_name(&address.name)
        .with_region(region)
        .with_credentials(credentials)
        .with_client_options(connection.options.clone())
        .with_retry(connection.retry_config())
        .with_http_connector(FixedConnector(client));
    let mut identity = address.url.clone();
    if let Some(endpoint) = &endpoint {
        builder = builder.with_endpoint(endpoint);
        identity = format!("{identity} at {endpoint}");
    }
    connection.open(address, endpoint, identity, builder.build())
}
