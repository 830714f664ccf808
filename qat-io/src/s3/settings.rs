//! Merges the user's options, the `AWS_*` variables and the profile files.

use std::collections::HashMap;

use object_store::Result;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use url::Url;

use super::profile::Profile;
use crate::StoreOptions;
use crate::store::invalid;

/// These come from one source or not at all: one key's session token spoils another key.
const STATIC_CREDENTIALS: [Key; 3] = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token];

/// Holds secrets, so it has no `Debug`.
#[derive(Default)]
pub(super) struct Settings(HashMap<Key, String>);

impl Settings {
    pub(super) fn gather(options: &StoreOptions) -> Result<Self> {
        let mut given = HashMap::new();
        for (key, value) in &options.entries {
            let parsed = key.to_ascii_lowercase().parse();
            let key = parsed.map_err(|_| invalid(format!("{key:?} is not an S3 option")))?;
            given.insert(key, value.clone());
        }
        let mut settings = Self::default();
        settings.fill_from(given);
        settings.fill_from(environment());

        let needs_credentials = !settings.has_credentials();
        if needs_credentials || !settings.has(Key::Region) || !settings.has(Key::Endpoint) {
            settings.fill_from(Profile::load()?.settings(needs_credentials)?);
        }
        settings.check_header_values()?;
        Ok(settings)
    }

    /// Takes from `source` what no earlier source has set.
    fn fill_from(&mut self, mut source: HashMap<Key, String>) {
        source.retain(|_, value| !value.is_empty());
        if let Some(endpoint) = source.remove(&Key::S3Endpoint) {
            source.insert(Key::Endpoint, endpoint);
        }
        if let Some(region) = source.remove(&Key::DefaultRegion) {
            source.entry(Key::Region).or_insert(region);
        }
        if self.has(Key::AccessKeyId) && self.has(Key::SecretAccessKey) {
            source.retain(|key, _| !STATIC_CREDENTIALS.contains(key));
        }
        for (key, value) in source {
            self.0.entry(key).or_insert(value);
        }
    }

    fn has(&self, key: Key) -> bool {
        self.0.contains_key(&key)
    }

    fn has_credentials(&self) -> bool {
        let is_true = |value: &String| {
            ["1", "true", "on", "yes", "y"].contains(&value.to_lowercase().as_str())
        };
        self.has(Key::AccessKeyId)
            || self.has(Key::SecretAccessKey)
            || self.has(Key::WebIdentityTokenFile)
            || self.0.get(&Key::SkipSignature).is_some_and(is_true)
    }

    /// object_store panics on a value that cannot stand in a header or a host name.
    fn check_header_values(&self) -> Result<()> {
        let check = |key: Key, is_allowed: fn(char) -> bool| match self.0.get(&key) {
            Some(value) if !value.chars().all(is_allowed) => Err(invalid(format!(
                "{} has a space or another character that it may not have",
                key.as_ref().to_uppercase()
            ))),
            _ => Ok(()),
        };
        check(Key::AccessKeyId, |c| c.is_ascii_graphic())?;
        check(Key::Token, |c| c.is_ascii_graphic())?;
        check(Key::Region, |c| {
            c.is_ascii_alphanumeric() || "-_.".contains(c)
        })
    }

    /// The endpoint in its normal form, or `None` for Amazon's own.
    pub(super) fn endpoint(&self) -> Result<Option<String>> {
        let Some(endpoint) = self.0.get(&Key::Endpoint) else {
            return Ok(None);
        };
        // These messages leave out the value, which may hold a password.
        let url = Url::parse(endpoint)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            invalid("the S3 endpoint must be a URL such as https://HOST or http://HOST:PORT")
        })?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(invalid(
                "the S3 endpoint may not have a user name, password or query",
            ));
        }
        Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
    }

    pub(super) fn apply(mut self, builder: AmazonS3Builder) -> AmazonS3Builder {
        if let Ok(Some(endpoint)) = self.endpoint() {
            self.0.insert(Key::Endpoint, endpoint);
        }
        self.0.into_iter().fold(builder, |builder, (key, value)| {
            builder.with_config(key, value)
        })
    }
}

fn environment() -> HashMap<Key, String> {
    // Sorted, so that the same one of two synonyms always wins.
    let mut variables: Vec<_> = std::env::vars_os().collect();
    variables.sort();
    variables
        .into_iter()
        .filter_map(|(name, value)| {
            let name = name.to_str().filter(|name| name.starts_with("AWS_"))?;
            Some((
                name.to_ascii_lowercase().parse().ok()?,
                value.into_string().ok()?,
            ))
        })
        .collect()
}
