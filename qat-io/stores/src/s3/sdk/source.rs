//! Credentials from the SDK's providers, and why they gave none.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::SystemTime;

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_types::error::ErrorMetadata;
use object_store::Result;
use object_store::aws::{AmazonS3ConfigKey as S3, AwsCredential};
use object_store::client::HttpError;

use super::client::SdkClient;
use super::profile::{Profile, has_keys_or_needs_none};
use crate::error::invalid_input;
use crate::remote::{Settings, StoreConnection, causes};

/// Holds secrets, so it has no `Debug`.
pub(in crate::s3) struct SdkSource {
    identity: Identity,
    sdk: SdkClient,
}

enum Identity {
    Web(StaticConfiguration),
    Profile(Box<Profile>),
}

impl SdkSource {
    /// `None` if the credentials come from elsewhere.
    pub(in crate::s3) fn choose(
        settings: &Settings<S3>,
        profile: Option<Profile>,
        connection: &StoreConnection,
        region: &str,
    ) -> Result<Option<Self>> {
        let value = |key| settings.value(key).map(str::to_owned);
        let (identity, endpoint) = match (value(S3::WebIdentityTokenFile), profile) {
            (Some(file), _) if !has_keys_or_needs_none(settings) => {
                let role = StaticConfiguration {
                    web_identity_token_file: file.into(),
                    role_arn: value(S3::RoleArn).ok_or_else(|| {
                        invalid_input("a web identity token needs AWS_ROLE_ARN too")
                    })?,
                    session_name: value(S3::RoleSessionName)
                        .unwrap_or_else(|| "nearside".to_owned()),
                };
                (
                    Identity::Web(role),
                    settings.endpoint(S3::StsEndpoint, "STS")?,
                )
            }
            (_, Some(profile)) => (Identity::Profile(Box::new(profile)), None),
            (_, None) => return Ok(None),
        };
        let sdk = SdkClient {
            client: connection.for_credentials().client()?,
            region: region.to_owned(),
            endpoint,
        };
        Ok(Some(Self { identity, sdk }))
    }

    /// Credentials, and when they expire. `url` is the store's, for messages.
    pub(in crate::s3) async fn fetch(
        &self,
        url: &str,
    ) -> io::Result<(Arc<AwsCredential>, Option<SystemTime>)> {
        let issued = match &self.identity {
            Identity::Web(role) => {
                let provider = WebIdentityTokenCredentialsProvider::builder()
                    .static_configuration(role.clone())
                    .configure(&self.sdk.config())
                    .build();
                provider.provide_credentials().await.map_err(|error| {
                    let file = role.web_identity_token_file.display();
                    explain(&error, &format!("the web identity in {file}"), url, None)
                })?
            }
            Identity::Profile(profile) => {
                let provider = ProfileFileCredentialsProvider::builder()
                    .configure(&self.sdk.config())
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
