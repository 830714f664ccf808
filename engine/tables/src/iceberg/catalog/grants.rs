//! The storage credentials in the answer to a load, and where each applies.

use std::time::{Duration, SystemTime};

use chrono::DateTime;
use nearside_stores::{VendedCredential, VendedPlace};
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::client::Client;
use crate::Location;

/// The properties that put a table's files elsewhere than in its location.
const FOLDER_PROPERTIES: [&str; 4] = [
    "write.data.path",
    "write.metadata.path",
    "write.object-storage.path",
    "write.folder-storage.path",
];
/// In the year 2500. It keeps arithmetic on times from overflowing.
const MAX_EXPIRY_MS: u64 = 16_725_225_600_000;

/// The answer to a load, without most of the metadata. Holds secrets, so it has no `Debug`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct LoadResult {
    /// A staged table has none.
    pub(super) metadata_location: Option<String>,
    pub(super) metadata: MetadataHead,
    #[serde(default)]
    config: Value,
    #[serde(default)]
    storage_credentials: Value,
}

/// Enough of a table's metadata to tell where its files are, and whether it has changed.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct MetadataHead {
    pub(super) table_uuid: Option<String>,
    location: Option<String>,
    last_updated_ms: Option<i64>,
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    properties: Value,
}

/// A credential for what lies under a prefix.
pub(super) struct Grant {
    pub(super) prefix: Location,
    pub(super) place: VendedPlace,
    pub(super) credential: VendedCredential,
    pub(super) expiry: Option<SystemTime>,
}

/// Settings from several sources, the strongest first.
struct Config<'a>(Vec<&'a Value>);

impl LoadResult {
    /// The longest prefix first. Only a cloud's bucket gets one, and never a local folder.
    pub(super) fn grants(&self, client: &Client) -> Vec<Grant> {
        if !client.asks_for_access() {
            return vec![];
        }
        let (folders, shared) = (self.folders(), self.shared_config(client));
        let listed = self.storage_credentials.as_array().into_iter().flatten();
        let listed = listed.filter_map(|it| Some((it["prefix"].as_str()?, &it["config"])));
        let mut grants: Vec<Grant> = vec![];
        // Those in a `config` have no prefix, and count only where the listed ones leave room.
        for (prefix, source) in listed.chain(shared.0.iter().map(|source| ("", *source))) {
            // A prefix such as `s3` names no bucket, and then stands for the table's own.
            let prefixes = match in_bucket(prefix) {
                Some(prefix) => vec![prefix],
                None => (folders.iter())
                    .filter(|folder| folder.store.as_str().starts_with(prefix))
                    .map(|folder| folder.at(Path::default()))
                    .collect(),
            };
            let config = Config([&[source], &shared.0[..]].concat());
            for prefix in prefixes {
                if grants.iter().all(|grant| grant.prefix != prefix) {
                    grants.extend(config.grant(prefix, client.is_loopback()));
                }
            }
        }
        grants.sort_by_key(|grant| std::cmp::Reverse(grant.prefix.path.as_ref().len()));
        grants
    }

    /// The table's folder on S3, if the catalog offers to sign each request for it.
    pub(super) fn remotely_signed(&self, client: &Client) -> Option<Location> {
        let enabled = self.shared_config(client).flag("s3.remote-signing-enabled");
        let folder = in_bucket(self.metadata.location.as_deref()?)?;
        let is_s3 = folder.store.as_str().starts_with("s3");
        (enabled == Some(true) && is_s3 && client.asks_for_access()).then_some(folder)
    }

    fn shared_config<'a>(&'a self, client: &'a Client) -> Config<'a> {
        Config(vec![&self.config, &client.config[0], &client.config[1]])
    }

    fn folders(&self) -> Vec<Location> {
        let head = &self.metadata;
        let set = FOLDER_PROPERTIES.map(|key| head.properties[key].as_str());
        let named = [head.location.as_deref(), self.metadata_location.as_deref()];
        let texts = named.into_iter().chain(set).flatten();
        texts.filter_map(in_bucket).collect()
    }
}

fn in_bucket(text: &str) -> Option<Location> {
    let (_, rest) = text.split_once("://")?;
    let has_bucket = !rest.is_empty() && !rest.starts_with('/');
    has_bucket.then(|| Location::from_log(text).ok())?
}

impl Config<'_> {
    fn text(&self, key: &str) -> Option<String> {
        self.0.iter().find_map(|source| text(source, key))
    }

    fn flag(&self, key: &str) -> Option<bool> {
        Some(self.text(key)?.eq_ignore_ascii_case("true"))
    }

    /// The credential is all from the strongest source: one key's token spoils another key.
    fn grant(&self, prefix: Location, is_from_loopback: bool) -> Option<Grant> {
        let source = *self.0.first()?;
        let own = |key: &str| text(source, key);
        let time = |key: &str| {
            let since_epoch =
                Duration::from_millis(own(key)?.parse::<u64>().ok()?.min(MAX_EXPIRY_MS));
            Some(SystemTime::UNIX_EPOCH + since_epoch)
        };
        let mut place = VendedPlace {
            is_from_loopback,
            ..VendedPlace::default()
        };
        let url: &Url = prefix.store.as_ref();
        let (credential, expiry) = match url.scheme() {
            "s3" | "s3a" => {
                place.endpoint = self.text("s3.endpoint");
                let regions = ["s3.region", "client.region", "region"];
                place.region = regions.iter().find_map(|key| self.text(key));
                place.is_path_style = self.flag("s3.path-style-access");
                let keys = VendedCredential::Keys {
                    key_id: own("s3.access-key-id")?,
                    secret_key: own("s3.secret-access-key")?,
                    session_token: own("s3.session-token"),
                };
                (keys, time("s3.session-token-expires-at-ms"))
            }
            "gs" | "gcs" => {
                place.endpoint = self.text("gcs.service.host");
                let token = VendedCredential::Bearer(own("gcs.oauth2.token")?);
                (token, time("gcs.oauth2.token-expires-at"))
            }
            "az" | "azure" | "abfs" | "abfss" => {
                // Catalogs name the account by its host, by its name, or not at all.
                let host = url.host_str()?;
                let account = host.split('.').next()?;
                let keys = |key: &str| {
                    [
                        format!("{key}.{host}"),
                        format!("{key}.{account}"),
                        key.into(),
                    ]
                };
                let endpoint =
                    (keys("adls.connection-string").iter()).find_map(|key| self.text(key));
                place.endpoint = endpoint
                    .filter(|endpoint| endpoint.starts_with("http"))
                    .map(|endpoint| endpoint.replacen(".dfs.", ".blob.", 1));
                let expiry =
                    (keys("adls.sas-token-expires-at-ms").iter()).find_map(|key| time(key));
                let sas = keys("adls.sas-token").iter().find_map(|key| own(key));
                match sas {
                    Some(sas) => {
                        let expiry = expiry.or_else(|| signed_expiry(&sas));
                        (VendedCredential::Sas(sas), expiry)
                    }
                    None => (VendedCredential::Bearer(own("adls.token")?), None),
                }
            }
            _ => return None,
        };
        Some(Grant {
            prefix,
            place,
            credential,
            expiry,
        })
    }
}

/// Values should be strings, but some catalogs write numbers and booleans.
fn text(source: &Value, key: &str) -> Option<String> {
    match source.get(key)? {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        value @ (Value::Bool(_) | Value::Number(_)) => Some(value.to_string()),
        _ => None,
    }
}

/// The end that a shared access signature states itself.
fn signed_expiry(sas: &str) -> Option<SystemTime> {
    let stated = sas
        .split(['?', '&'])
        .find_map(|it| it.strip_prefix("se="))?;
    let stated = percent_decode_str(stated).decode_utf8_lossy();
    Some(DateTime::parse_from_rfc3339(&stated).ok()?.into())
}
