//! Merges the user's options, the `AWS_*` variables and the profile files.

use object_store::Result;
use object_store::aws::AmazonS3ConfigKey as S3;

use super::profile::Profile;
use crate::error::invalid;
use crate::options::StoreOptions;
use crate::remote::{Address, Dialect, Key, Layer, PROFILE, Settings};

pub(super) const METADATA_DISABLED: &str = "ec2_metadata_disabled";

impl Dialect for S3 {
    const OPTION: &str = "an S3 option";
    const PREFIX: Option<&str> = Some("aws_");
    const OWN: &[&str] = &[PROFILE, METADATA_DISABLED];
    const VARIABLES: &[(&str, Key<Self>)] = &[(
        "AWS_EC2_METADATA_SERVICE_ENDPOINT",
        Key::Store(Self::MetadataEndpoint),
    )];
    const UNSIGNED: Option<Self> = Some(Self::SkipSignature);
    const CREDENTIALS: &[Key<Self>] = &[
        Key::Store(Self::AccessKeyId),
        Key::Store(Self::SecretAccessKey),
        Key::Store(Self::Token),
        Key::Store(Self::WebIdentityTokenFile),
        Key::Own(PROFILE),
    ];

    fn normalize(layer: &mut Layer<Self>) -> Result<()> {
        if let Some(endpoint) = layer.remove(&Key::Store(Self::S3Endpoint)) {
            layer.insert(Key::Store(Self::Endpoint), endpoint);
        }
        if let Some(region) = layer.remove(&Key::Store(Self::DefaultRegion)) {
            layer.entry(Key::Store(Self::Region)).or_insert(region);
        }
        Ok(())
    }
}

/// The settings, and the profile if that is to give the credentials.
pub(super) fn gather(
    address: &Address,
    options: &StoreOptions,
) -> Result<(Settings<S3>, Option<Profile>)> {
    let mut settings = Settings::<S3>::gather(address, options)?;
    let has = |key| settings.value(key).is_some();
    if settings.is_option(S3::RoleArn) && !has(S3::WebIdentityTokenFile) {
        return Err(invalid(
            "the option role_arn needs web_identity_token_file; to assume a role with other \
             credentials, put it in a profile",
        ));
    }
    let direct = [
        S3::AccessKeyId,
        S3::SecretAccessKey,
        S3::Token,
        S3::WebIdentityTokenFile,
    ];
    let has_credentials = settings.is_unsigned() || direct.into_iter().any(has);
    let is_complete = has_credentials && has(S3::Endpoint) && has(S3::Region);
    let chosen = settings.any(Key::Own(PROFILE));
    let profile = match Profile::load(chosen) {
        Err(_) if is_complete => None,
        loaded => loaded?,
    };
    // Falling back to other credentials would act as somebody else.
    if let (Some(name), None, false) = (chosen, &profile, has_credentials) {
        return Err(invalid(format!(
            "the AWS profile {name:?} does not exist; `aws configure list-profiles` shows those \
             that do"
        )));
    }
    if let Some(profile) = &profile {
        settings.add_under(Key::Own(PROFILE), profile.settings());
    }
    settings.check(S3::AccessKeyId, |c| c.is_ascii_graphic())?;
    settings.check(S3::Token, |c| c.is_ascii_graphic())?;
    settings.check(S3::Region, is_of_region)?;
    let profile = profile.filter(|profile| !has_credentials && profile.has_credentials());
    Ok((settings, profile))
}

/// Whether `c` may stand in the name of a region, and so in a host name.
pub(super) fn is_of_region(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}
