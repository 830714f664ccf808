//! Merges the user's options and the `AWS_*` variables.

use object_store::Result;
use object_store::aws::AmazonS3ConfigKey as S3;

use crate::error::invalid_input;
use crate::options::StoreOptions;
use crate::remote::{ConfigKey, Layer, PROFILE, SettingKey, Settings, StoreUrl};

pub(super) const DEFAULT_REGION: &str = "us-east-1";
pub(super) const CONTAINER_TOKEN: &str = "container_authorization_token";
pub(super) const METADATA_DISABLED: &str = "ec2_metadata_disabled";

impl ConfigKey for S3 {
    const OPTION: &str = "an S3 option";
    const PREFIX: Option<&str> = Some("aws_");
    const OWN: &[&str] = &[PROFILE, CONTAINER_TOKEN, METADATA_DISABLED];
    const VARIABLES: &[(&str, SettingKey<Self>)] = &[(
        "AWS_EC2_METADATA_SERVICE_ENDPOINT",
        SettingKey::Store(Self::MetadataEndpoint),
    )];
    const UNSIGNED: Option<Self> = Some(Self::SkipSignature);
    const CREDENTIALS: &[SettingKey<Self>] = &[
        SettingKey::Store(Self::AccessKeyId),
        SettingKey::Store(Self::SecretAccessKey),
        SettingKey::Store(Self::Token),
        SettingKey::Store(Self::WebIdentityTokenFile),
        SettingKey::Own(PROFILE),
    ];

    fn normalize(layer: &mut Layer<Self>) -> Result<()> {
        if let Some(endpoint) = layer.remove(&SettingKey::Store(Self::S3Endpoint)) {
            layer.insert(SettingKey::Store(Self::Endpoint), endpoint);
        }
        if let Some(region) = layer.remove(&SettingKey::Store(Self::DefaultRegion)) {
            layer
                .entry(SettingKey::Store(Self::Region))
                .or_insert(region);
        }
        Ok(())
    }
}

pub(super) fn gather(address: &StoreUrl, options: &StoreOptions) -> Result<Settings<S3>> {
    let settings = Settings::<S3>::gather(address, options)?;
    let has = |key| settings.value(key).is_some();
    if settings.is_option(S3::RoleArn) && !has(S3::WebIdentityTokenFile) {
        return Err(invalid_input(
            "the option role_arn needs web_identity_token_file; to assume a role with other \
             credentials, put it in a profile",
        ));
    }
    Ok(settings)
}

/// Refuses what object_store would panic on.
pub(super) fn check(settings: &Settings<S3>) -> Result<()> {
    settings.check(S3::AccessKeyId, |c| c.is_ascii_graphic())?;
    settings.check(S3::Token, |c| c.is_ascii_graphic())?;
    settings.check(S3::Region, is_region_char)
}

/// Whether `c` may stand in the name of a region, and so in a host name.
pub(super) fn is_region_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}
