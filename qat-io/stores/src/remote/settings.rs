//! Merges one store's options, the general options and the environment.

use std::collections::HashMap;
use std::hash::Hash;
use std::str::FromStr;

use object_store::{ClientConfigKey, Result};
use url::Url;

use super::address::{CloudService, StoreUrl};
use crate::error::invalid_input;
use crate::options::StoreOptions;

pub(crate) const CA_BUNDLE: &str = "ca_bundle";
pub(crate) const PROFILE: &str = "profile";
pub(super) const MAX_RETRIES: &str = "max_retries";
pub(super) const RETRY_TIMEOUT: &str = "retry_timeout";
pub(super) const MAX_BACKOFF: &str = "max_backoff";
pub(super) const SILENCE_TIMEOUT: &str = "silence_timeout";
const CONNECTION_KEYS: [&str; 5] = [
    CA_BUNDLE,
    MAX_RETRIES,
    RETRY_TIMEOUT,
    MAX_BACKOFF,
    SILENCE_TIMEOUT,
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SettingKey<K> {
    /// One that object_store does not have.
    Own(&'static str),
    Client(ClientConfigKey),
    Store(K),
}

/// The settings from one source.
pub(crate) type Layer<K> = HashMap<SettingKey<K>, String>;

/// object_store's keys for one service.
pub(crate) trait ConfigKey: Copy + Eq + Hash + FromStr + AsRef<str> + 'static {
    /// Completes "… is not".
    const OPTION: &str;
    /// In lower case, what its keys and variables start with.
    const PREFIX: Option<&str>;
    /// Its keys that object_store does not have.
    const OWN: &[&str] = &[];
    /// Variables that are not named after their keys.
    const VARIABLES: &[(&str, SettingKey<Self>)] = &[];
    /// The switch for unsigned requests.
    const UNSIGNED: Option<Self> = None;
    /// Keys that say who is asking. They come from one source or not at all: one
    /// key's session token spoils another key.
    const CREDENTIALS: &[SettingKey<Self>] = &[];

    /// Resolves the synonyms and shorthands in one source.
    fn normalize(_: &mut Layer<Self>) -> Result<()> {
        Ok(())
    }
}

/// Holds secrets, so it has no `Debug`.
pub(crate) struct Settings<K> {
    /// The strongest first.
    layers: Vec<Layer<K>>,
}

impl<K: ConfigKey> Settings<K> {
    pub(crate) fn gather(address: &StoreUrl, options: &StoreOptions) -> Result<Self> {
        let (mut specific, mut general) = (Layer::new(), Layer::new());
        for entry in &options.entries {
            let name = entry.key.to_ascii_lowercase();
            let layer = match &entry.store {
                Some(store) if address.is_named_by(store)? => &mut specific,
                None if applies_to(address.service, &name) => &mut general,
                _ => continue,
            };
            let key = parse(&name)
                .ok_or_else(|| invalid_input(format!("{:?} is not {}", entry.key, K::OPTION)))?;
            layer.insert(key, entry.value.clone());
        }
        let mut layers = vec![specific, general, environment()];
        for layer in &mut layers {
            layer.retain(|_, value| !value.is_empty());
            K::normalize(layer)?;
        }
        Ok(Self { layers })
    }

    pub(crate) fn get(&self, key: SettingKey<K>) -> Option<&str> {
        if !is_credential(key) {
            return self.any(key);
        }
        let layer = self.layers.iter().find(|layer| has_credentials(layer))?;
        layer.get(&key).map(String::as_str)
    }

    pub(crate) fn value(&self, key: K) -> Option<&str> {
        self.get(SettingKey::Store(key))
    }

    /// The strongest value of `key`, even if credentials come from another source.
    pub(crate) fn any(&self, key: SettingKey<K>) -> Option<&str> {
        let value = self.layers.iter().find_map(|layer| layer.get(&key));
        value.map(String::as_str)
    }

    /// Adds a source just under the one that sets `key`, or else under all.
    pub(crate) fn add_under(&mut self, key: SettingKey<K>, layer: Layer<K>) {
        let above = self.layers.iter().position(|l| l.contains_key(&key));
        let at = above.map_or(self.layers.len(), |above| above + 1);
        self.layers.insert(at, layer);
    }

    /// Whether `key` is set by an option, as opposed to a variable.
    pub(crate) fn is_option(&self, key: K) -> bool {
        let mut options = self.layers.iter().take(2);
        options.any(|layer| layer.contains_key(&SettingKey::Store(key)))
    }

    pub(crate) fn is_unsigned(&self) -> bool {
        K::UNSIGNED.is_some_and(|key| self.value(key).is_some_and(is_true))
    }

    /// Every key in force, with its value. A key may come more than once.
    pub(super) fn entries(&self) -> impl Iterator<Item = (SettingKey<K>, &str)> {
        let keys = self.layers.iter().flat_map(HashMap::keys);
        keys.filter_map(|&key| Some((key, self.get(key)?)))
    }

    /// Gives the service's own keys to its builder.
    pub(crate) fn apply<B>(&self, builder: B, set: fn(B, K, String) -> B) -> B {
        self.entries().fold(builder, |builder, entry| match entry {
            (SettingKey::Store(key), value) => set(builder, key, value.to_owned()),
            _ => builder,
        })
    }

    /// object_store panics on a value that cannot stand in a header or a host name.
    pub(crate) fn check(&self, key: K, is_allowed: fn(char) -> bool) -> Result<()> {
        match self.value(key) {
            Some(value) if !value.chars().all(is_allowed) => Err(invalid_input(format!(
                "{} has a space or another character that it may not have",
                key.as_ref().to_uppercase()
            ))),
            _ => Ok(()),
        }
    }

    /// The URL that `key` gives, in its normal form.
    pub(crate) fn endpoint(&self, key: K, what: &str) -> Result<Option<String>> {
        let endpoint = self.value(key);
        endpoint.map(|url| normal_endpoint(url, what)).transpose()
    }
}

pub(crate) fn normal_endpoint(endpoint: &str, what: &str) -> Result<String> {
    // These messages leave out the value, which may hold a password.
    let url = Url::parse(endpoint).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https") && url.as_str().parse::<http::Uri>().is_ok()
    });
    let url = url.ok_or_else(|| {
        invalid_input(format!(
            "the {what} endpoint must be a URL such as https://HOST or http://HOST:PORT"
        ))
    })?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(invalid_input(format!(
            "the {what} endpoint may not have a user name, password or query"
        )));
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// As object_store reads a switch.
pub(crate) fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].contains(&value.to_lowercase().as_str())
}

fn is_credential<K: ConfigKey>(key: SettingKey<K>) -> bool {
    K::CREDENTIALS.contains(&key) || K::UNSIGNED.map(SettingKey::Store) == Some(key)
}

fn has_credentials<K: ConfigKey>(layer: &Layer<K>) -> bool {
    let unsigned = K::UNSIGNED.and_then(|key| layer.get(&SettingKey::Store(key)));
    unsigned.is_some_and(|value| is_true(value))
        || K::CREDENTIALS.iter().any(|key| layer.contains_key(key))
}

/// A bare `token` or `endpoint` is S3's, so that no secret goes to another cloud.
fn applies_to(service: CloudService, name: &str) -> bool {
    match name.split_once('_') {
        _ if CONNECTION_KEYS.contains(&name) || name.parse::<ClientConfigKey>().is_ok() => true,
        Some(("google", _)) => service == CloudService::Gcs,
        Some(("azure", _)) => service == CloudService::Azure,
        _ => service == CloudService::S3,
    }
}

fn parse<K: ConfigKey>(name: &str) -> Option<SettingKey<K>> {
    let bare = K::PREFIX.and_then(|prefix| name.strip_prefix(prefix));
    let bare = bare.unwrap_or(name);
    let own_name = bare.strip_prefix("storage_").unwrap_or(bare);
    let mut own = CONNECTION_KEYS.iter().chain(K::OWN);
    (own.find(|key| **key == own_name)
        .map(|key| SettingKey::Own(key)))
    .or_else(|| bare.parse().ok().map(SettingKey::Client))
    .or_else(|| name.parse().ok().map(SettingKey::Store))
}

fn environment<K: ConfigKey>() -> Layer<K> {
    let aliases = K::VARIABLES.iter().copied();
    let aliases = [("AWS_CA_BUNDLE", SettingKey::Own(CA_BUNDLE))]
        .into_iter()
        .chain(aliases)
        .filter_map(|(name, key)| Some((key, std::env::var(name).ok()?)));
    // Sorted, so that the same one of two synonyms always wins.
    let mut variables: Vec<_> = std::env::vars_os().collect();
    variables.sort();
    let named = variables.into_iter().filter_map(|(name, value)| {
        let name = name.to_str()?;
        name.strip_prefix(&K::PREFIX?.to_ascii_uppercase())?;
        Some((
            parse(&name.to_ascii_lowercase())?,
            value.into_string().ok()?,
        ))
    });
    let set = aliases.chain(named).filter(|(_, value)| !value.is_empty());
    set.collect()
}
