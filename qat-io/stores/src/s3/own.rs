//! The process's own AWS credentials, for a bucket or for another AWS service.

use std::sync::Arc;

use object_store::aws::{AmazonS3ConfigKey as S3, AwsAuthorizer};
use object_store::client::HttpRequest;
use object_store::{CredentialProvider, Result};
use url::Url;

use super::credentials::CredentialCache;
#[cfg(feature = "aws")]
use super::sdk;
use super::settings::{self, DEFAULT_REGION, is_region_char};
use super::source::CredentialSource;
use crate::error::invalid_input;
use crate::options::StoreOptions;
use crate::remote::{CloudService, Settings, StoreConnection, StoreUrl};
use crate::traffic::Traffic;

/// What the options, the variables and the profile come to.
pub(super) struct OwnAccess {
    pub(super) settings: Settings<S3>,
    pub(super) endpoint: Option<String>,
    pub(super) connection: StoreConnection,
    pub(super) source: CredentialSource,
}

impl OwnAccess {
    /// It makes no request.
    pub(super) fn find(
        address: &StoreUrl,
        options: &StoreOptions,
        traffic: Arc<Traffic>,
    ) -> Result<Self> {
        #[cfg_attr(not(feature = "aws"), expect(unused_mut))]
        let mut settings = settings::gather(address, options)?;
        #[cfg(feature = "aws")]
        let profile = sdk::apply_profile(&mut settings)?;
        settings::check(&settings)?;
        let endpoint = settings.endpoint(S3::Endpoint, "S3")?;
        let connection = StoreConnection::new(&settings, endpoint.as_deref(), traffic)?;
        #[cfg(feature = "aws")]
        let region = settings.value(S3::Region).unwrap_or(DEFAULT_REGION);
        #[cfg(feature = "aws")]
        let source = match sdk::SdkSource::choose(&settings, profile, &connection, region)? {
            Some(source) => CredentialSource::Sdk(Box::new(source)),
            None => CredentialSource::choose(&settings, &connection)?,
        };
        #[cfg(not(feature = "aws"))]
        let source = CredentialSource::choose(&settings, &connection)?;
        Ok(Self {
            settings,
            endpoint,
            connection,
            source,
        })
    }
}

/// Whether the settings say how to sign in to the bucket at `url`. It makes no request, so the
/// role of an instance does not count.
pub fn has_s3_credentials(url: &Url, options: &StoreOptions) -> bool {
    let address = StoreUrl::parse(url);
    let own = address.and_then(|address| OwnAccess::find(&address, options, Arc::default()));
    own.is_ok_and(|own| match own.source {
        CredentialSource::Machine(_) | CredentialSource::Nothing => own.settings.is_unsigned(),
        _ => true,
    })
}

/// Signs requests with SigV4, and with the credentials that S3 gets.
#[derive(Debug)]
pub struct AwsSigner {
    credentials: CredentialCache,
    service: String,
    region: String,
}

impl AwsSigner {
    /// For the server of `url`. Without a `region` it signs for that of the S3 settings.
    pub fn new(
        url: &Url,
        options: &StoreOptions,
        service: &str,
        region: Option<&str>,
    ) -> Result<Self> {
        let address = StoreUrl {
            service: CloudService::S3,
            ..StoreUrl::parse(url)?
        };
        let own = OwnAccess::find(&address, options, Arc::default())?;
        let region = region.or(own.settings.value(S3::Region));
        let region = region.unwrap_or(DEFAULT_REGION).to_owned();
        if !service.chars().chain(region.chars()).all(is_region_char) {
            return Err(invalid_input(format!(
                "cannot sign for the service {service:?} in the region {region:?}"
            )));
        }
        Ok(Self {
            credentials: CredentialCache::new(own.source, &address.url, &own.connection),
            service: service.to_owned(),
            region,
        })
    }

    /// `request` must have a whole URL, and only ASCII in its headers.
    pub async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        let keys = self.credentials.get_credential().await?;
        AwsAuthorizer::new(&keys, &self.service, &self.region).authorize(request, None);
        Ok(())
    }
}
