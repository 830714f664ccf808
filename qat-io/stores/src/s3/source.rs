//! Where AWS credentials come from, and why they did not.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_types::error::ErrorMetadata;
use object_store::Result;
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey as S3, AwsCredential, AwsCredentialProvider,
};
use object_store::client::HttpError;

use super::profile::Profile;
use super::sdk::Sdk;
use super::settings::METADATA_DISABLED;
use crate::error::invalid;
use crate::remote::{Connection, Key, Settings, causes, is_true};

/// A metadata service is on this machine, and in a container it may never answer.
const METADATA_SILENCE: Duration = Duration::from_secs(2);
const METADATA_RETRIES: usize = 2;
/// object_store renews a machine's credentials 5 minutes early, and keeps their end to itself.
const MACHINE_LIFETIME: Duration = Duration::from_secs(2 * 60);

/// Holds secrets, so it has no `Debug`.
pub(super) enum Source {
    Keys(Arc<AwsCredential>),
    WebIdentity(StaticConfiguration, Sdk),
    Profile(Box<Profile>, Sdk),
    /// The container's or the instance's role.
    Machine(AwsCredentialProvider),
    Nothing,
}

/// Credentials, and when they expire.
pub(super) type Issued = (Arc<AwsCredential>, Option<SystemTime>);

impl Source {
    pub(super) fn choose(
        settings: &Settings<S3>,
        profile: Option<Profile>,
        connection: &Connection,
        region: &str,
    ) -> Result<Self> {
        if settings.is_unsigned() {
            return Ok(Self::Nothing);
        }
        let value = |key| settings.value(key).map(str::to_owned);
        match (
            value(S3::AccessKeyId),
            value(S3::SecretAccessKey),
            value(S3::Token),
        ) {
            (None, None, None) => {}
            (Some(key_id), Some(secret_key), token) => {
                return Ok(Self::Keys(Arc::new(AwsCredential {
                    key_id,
                    secret_key,
                    token,
                })));
            }
            _ => {
                return Err(invalid(
                    "the AWS credentials are incomplete: set AWS_ACCESS_KEY_ID and \
                     AWS_SECRET_ACCESS_KEY, and any session token, in the same place",
                ));
            }
        }
        let connection = connection.for_credentials();
        let sdk = |endpoint| -> Result<Sdk> {
            Ok(Sdk {
                client: connection.client()?,
                region: region.to_owned(),
                endpoint,
            })
        };
        if let Some(file) = value(S3::WebIdentityTokenFile) {
            let role = StaticConfiguration {
                web_identity_token_file: file.into(),
                role_arn: value(S3::RoleArn)
                    .ok_or_else(|| invalid("a web identity token needs AWS_ROLE_ARN too"))?,
                session_name: value(S3::RoleSessionName).unwrap_or_else(|| "nearside".to_owned()),
            };
            let endpoint = settings.endpoint(S3::StsEndpoint, "STS")?;
            return Ok(Self::WebIdentity(role, sdk(endpoint)?));
        }
        match profile {
            Some(profile) => Ok(Self::Profile(Box::new(profile), sdk(None)?)),
            None => Self::machine(settings, connection),
        }
    }

    fn machine(settings: &Settings<S3>, mut connection: Connection) -> Result<Self> {
        settings.check(S3::ContainerCredentialsRelativeUri, |c| {
            c.is_ascii_alphanumeric() || "/-_.?=&%".contains(c)
        })?;
        let has = |key| settings.value(key).is_some();
        let full_uri = settings.endpoint(S3::ContainerCredentialsFullUri, "container")?;
        let is_container = has(S3::ContainerCredentialsRelativeUri)
            || (full_uri.is_some() && has(S3::ContainerAuthorizationTokenFile));
        let disabled = settings.get(Key::Own(METADATA_DISABLED));
        if !is_container && disabled.is_some_and(is_true) {
            return Ok(Self::Nothing);
        }
        if !is_container {
            let limits = &mut connection.limits;
            limits.silence = limits.silence.min(METADATA_SILENCE);
            limits.max_retries = limits.max_retries.min(METADATA_RETRIES);
        }
        let mut builder = settings.apply(AmazonS3Builder::new(), AmazonS3Builder::with_config);
        if let Some(endpoint) = settings.endpoint(S3::MetadataEndpoint, "metadata")? {
            builder = builder.with_metadata_endpoint(endpoint);
        }
        // object_store gives out its providers only as part of a store.
        let store = builder
            .with_bucket_name("unused")
            .with_s3_express(false)
            .with_client_options(connection.options.clone())
            .with_retry(connection.retry())
            .with_http_connector(connection)
            .build();
        // The same settings fail the real store, with a better message.
        Ok(store.map_or(Self::Nothing, |store| {
            Self::Machine(Arc::clone(store.credentials()))
        }))
    }

    /// `url` is the store's, for messages.
    pub(super) async fn fetch(&self, url: &str) -> io::Result<Issued> {
        let issued = match self {
            Self::Keys(keys) => return Ok((Arc::clone(keys), None)),
            Self::Nothing => return Err(none_found(url)),
            Self::Machine(provider) => {
                let keys = provider.get_credential().await;
                let expiry = SystemTime::now() + MACHINE_LIFETIME;
                return Ok((keys.map_err(|_| none_found(url))?, Some(expiry)));
            }
            Self::WebIdentity(role, sdk) => {
                let provider = WebIdentityTokenCredentialsProvider::builder()
                    .static_configuration(role.clone())
                    .configure(&sdk.config())
                    .build();
                provider.provide_credentials().await.map_err(|error| {
                    let file = role.web_identity_token_file.display();
                    explain(&error, &format!("the web identity in {file}"), url, None)
                })?
            }
            Self::Profile(profile, sdk) => {
                let provider = ProfileFileCredentialsProvider::builder()
                    .configure(&sdk.config())
                    .profile_name(profile.name())
                    .build();
                provider.provide_credentials().await.map_err(|error| {
                    let source = format!("the AWS profile {:?}", profile.name());
                    explain(&error, &source, url, profile.sso_profile())
                })?
            }
        };
        let keys = AwsCredential {
            key_id: issued.access_key_id().to_owned(),
            secret_key: issued.secret_access_key().to_owned(),
            token: issued.session_token().map(str::to_owned),
        };
        Ok((Arc::new(keys), issued.expiry()))
    }
}

fn none_found(url: &str) -> io::Error {
    let message = format!(
        "no AWS credentials were found for {url}: set AWS_ACCESS_KEY_ID and \
         AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or AWS_SKIP_SIGNATURE=true for a public bucket"
    );
    io::Error::new(ErrorKind::PermissionDenied, message)
}

fn explain(
    error: &CredentialsError,
    source: &str,
    url: &str,
    sso_profile: Option<&str>,
) -> io::Error {
    let denied = |message| io::Error::new(ErrorKind::PermissionDenied, message);
    let mentions = |words| causes(error).any(|cause| cause.to_string().contains(words));
    let root = causes(error).last().unwrap_or(error);
    let cause = match root.downcast_ref::<ErrorMetadata>() {
        Some(answer) => {
            let parts: Vec<_> = answer.code().into_iter().chain(answer.message()).collect();
            parts.join(": ")
        }
        None => root.to_string(),
    };
    // Later lines can quote the request, with its session token.
    let cause = cause.lines().next().unwrap_or("no reason was given");
    let cause = cause.trim_start_matches("ProfileFile provider could not be built: ");
    let cause = cause.trim_end_matches('.');

    if causes(error).any(|cause| cause.is::<HttpError>()) {
        let message = format!(
            "cannot reach the service that gives credentials to {source} for {url}: {cause}; \
             check the network"
        );
        return io::Error::new(ErrorKind::NotConnected, message);
    }
    let signs = ["SSO token", "sso/cache", "Unauthorized", "InvalidGrant"];
    if let Some(name) = sso_profile.filter(|_| signs.into_iter().any(mentions)) {
        return denied(format!(
            "the SSO login for {url} has expired or is missing; run `aws sso login --profile \
             {name}`"
        ));
    }
    // What the process wrote may hold a key.
    if mentions("external process") {
        return denied(format!(
            "the credential_process of {source} gave no credentials for {url}; run it by hand \
             to see why"
        ));
    }
    if mentions("credentials-login") {
        return denied(format!(
            "{source} uses `aws login`, which is not supported; run `aws configure \
             export-credentials --format env` and set what it prints"
        ));
    }
    denied(format!(
        "{source} gave no credentials for {url} ({cause}); check it with `aws sts \
         get-caller-identity`"
    ))
}
