//! An AWS profile, read as the AWS tools read it.

use aws_config::profile::ProfileSet;
use aws_runtime::env_config::file::EnvConfigFiles;
use aws_runtime::env_config::property::PropertiesKey;
use aws_types::os_shim_internal::{Env, Fs};
use futures::FutureExt;
use object_store::Result;
use object_store::aws::AmazonS3ConfigKey as S3;

use crate::error::invalid_input;
use crate::remote::{CA_BUNDLE, Layer, PROFILE, SettingKey, Settings, between, causes};

const SSO_KEYS: [&str; 2] = ["sso_session", "sso_start_url"];
const OTHER_CREDENTIAL_KEYS: [&str; 5] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "credential_process",
    "login_session",
    "role_arn",
];

/// Adds the profile's settings, and returns the profile if it is to give the credentials.
pub(in crate::s3) fn apply_profile(settings: &mut Settings<S3>) -> Result<Option<Profile>> {
    let has = |key| settings.value(key).is_some();
    let has_credentials = has_keys_or_needs_none(settings) || has(S3::WebIdentityTokenFile);
    let is_complete = has_credentials && has(S3::Endpoint) && has(S3::Region);
    let chosen = settings.any(SettingKey::Own(PROFILE));
    let profile = match Profile::load(chosen) {
        Err(_) if is_complete => None,
        loaded => loaded?,
    };
    // Falling back to other credentials would act as somebody else.
    if let (Some(name), None, false) = (chosen, &profile, has_credentials) {
        return Err(invalid_input(format!(
            "the AWS profile {name:?} does not exist; `aws configure list-profiles` shows those \
             that do"
        )));
    }
    if let Some(profile) = &profile {
        settings.add_under(SettingKey::Own(PROFILE), profile.settings());
    }
    Ok(profile.filter(|profile| !has_credentials && profile.has_credentials()))
}

pub(super) fn has_keys_or_needs_none(settings: &Settings<S3>) -> bool {
    let keys = [S3::AccessKeyId, S3::SecretAccessKey, S3::Token];
    settings.is_unsigned() || keys.into_iter().any(|key| settings.value(key).is_some())
}

/// All profiles, with one selected. Holds secrets, so it has no `Debug`.
pub(in crate::s3) struct Profile(ProfileSet);

impl Profile {
    /// `None` if the profile does not exist.
    fn load(name: Option<&str>) -> Result<Option<Self>> {
        let name = name.unwrap_or("default");
        let (fs, env, files) = (Fs::real(), Env::real(), EnvConfigFiles::default());
        // It is async in name only: it reads the files with blocking calls.
        let loaded = aws_config::profile::load(&fs, &env, &files, Some(name.to_owned().into()))
            .now_or_never()
            .ok_or_else(|| invalid_input("the AWS profile files could not be read"))?;
        let profiles = loaded.map_err(|error| {
            // Only the place is passed on, since the line may hold a key.
            let text = causes(&error).last().map(ToString::to_string);
            let place = between(text.as_deref().unwrap_or_default(), "error parsing ", ":\n");
            let place = place.unwrap_or("an AWS profile file");
            invalid_input(format!("there is a syntax error in {place}"))
        })?;
        let exists = profiles.get_profile(name).is_some();
        Ok(exists.then_some(Self(profiles)))
    }

    pub(super) fn name(&self) -> &str {
        self.0.selected_profile()
    }

    /// What it sets apart from credentials.
    fn settings(&self) -> Layer<S3> {
        let endpoint = self.s3_endpoint().or(self.0.get("endpoint_url"));
        let values = [
            (SettingKey::Store(S3::Region), self.0.get("region")),
            (SettingKey::Store(S3::Endpoint), endpoint),
            (SettingKey::Own(CA_BUNDLE), self.0.get(CA_BUNDLE)),
        ];
        values
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?.to_owned())))
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }

    fn s3_endpoint(&self) -> Option<&str> {
        let key = PropertiesKey::builder()
            .section_key("services")
            .section_name(self.0.get("services")?)
            .property_name("s3")
            .sub_property_name("endpoint_url");
        let endpoint = self.0.other_sections().get(&key.build().ok()?);
        endpoint.map(String::as_str)
    }

    fn has_credentials(&self) -> bool {
        let mut keys = SSO_KEYS.iter().chain(&OTHER_CREDENTIAL_KEYS);
        keys.any(|key| self.0.get(key).is_some())
    }

    /// The profile to log in to: this one, or one that its role is assumed from.
    pub(super) fn sso_profile(&self) -> Option<&str> {
        let chain = std::iter::successors(self.0.get_profile(self.name()), |profile| {
            self.0.get_profile(profile.get("source_profile")?)
        });
        // The chain may be a loop.
        let mut chain = chain.take(self.0.profiles().count());
        let found = chain.find(|profile| SSO_KEYS.iter().any(|key| profile.get(key).is_some()));
        found.map(|profile| profile.name())
    }
}
