//! One table of a catalog: its loads and its commits.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ::iceberg::spec::{Schema, TableMetadata, UnboundPartitionSpec};
use ::iceberg::{TableRequirement, TableUpdate};
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::{Result, exec_datafusion_err, not_impl_err};
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value, json};
use url::Url;
use uuid::Uuid;

use super::answer::{Answer, cannot};
use super::client::{Client, SendError};
use super::grants::{LoadResult, MetadataHead};
use super::names::dotted;
use super::vended::{Grantee, VendedStore};
use crate::Lake;
use crate::iceberg::append::{Committer, begin};
use crate::iceberg::error::parse_file;
use crate::iceberg::source::{LoadedTable, MetadataSource};
use crate::versioned::{Append, CommitError, LogStorage};

/// What all tables of a catalog share.
#[derive(Debug)]
pub(super) struct Connection {
    pub(super) lake: Arc<Lake>,
    pub(super) client: Arc<Client>,
    /// What messages call the catalog.
    pub(super) name: Arc<str>,
    /// Keeps its credentials from a later connection, which may be another user's.
    id: String,
}

impl Connection {
    pub(super) fn new(lake: Arc<Lake>, client: Client, name: Arc<str>) -> Self {
        Self {
            lake,
            client: Arc::new(client),
            name,
            id: Uuid::new_v4().to_string(),
        }
    }
}

/// What the last load of a table gave.
struct LastLoad {
    e_tag: Option<HeaderValue>,
    metadata_location: Option<String>,
    head: MetadataHead,
    /// The catalog's own text of the metadata.
    json: Bytes,
    stores: Vec<VendedStore>,
}

#[derive(Debug, Clone)]
pub(super) struct CatalogTable {
    catalog: Arc<Connection>,
    namespace: Vec<String>,
    name: String,
    url: Url,
    /// With no vended stores.
    storage: LogStorage,
    is_missing: Arc<AtomicBool>,
}

impl CatalogTable {
    /// Fails only for a name that no table can have.
    pub(super) fn new(catalog: Arc<Connection>, namespace: &[String], name: &str) -> Result<Self> {
        let (url, name) = (catalog.client.table_url(namespace, name)?, name.to_owned());
        let shown = dotted(namespace.iter().chain([&name]));
        let shown = format!("{shown} in {}", catalog.name);
        Ok(Self {
            storage: LogStorage::new(catalog.lake.clone(), shown),
            catalog,
            namespace: namespace.to_vec(),
            name,
            url,
            is_missing: Arc::default(),
        })
    }

    /// No other open catalog's table has it.
    pub(super) fn full_name(&self) -> &str {
        &self.storage.table
    }

    /// Whether the catalog has said that there is no such table.
    pub(super) fn is_missing(&self) -> bool {
        self.is_missing.load(Ordering::Relaxed)
    }

    async fn fetch(&self) -> Result<Arc<LastLoad>> {
        let key = ["catalog", self.catalog.id.as_str()];
        let last = self.storage.recall::<LastLoad>(&key);
        // A 304 brings no new credentials.
        let fresh = (last.as_ref()).filter(|last| !last.stores.iter().any(VendedStore::is_due));
        let e_tag = fresh.and_then(|last| last.e_tag.as_ref());
        let answer = self.catalog.client.get(&self.url, e_tag).await?;
        if let Some(last) = fresh.filter(|_| answer.status == StatusCode::NOT_MODIFIED) {
            return Ok(Arc::clone(last));
        }
        let is_missing = answer.status == StatusCode::NOT_FOUND;
        self.is_missing.store(is_missing, Ordering::Relaxed);
        let action = format!("load the table {}", self.full_name());
        let load = Arc::new(self.read(&answer, last.as_deref(), &action)?);
        self.storage.remember(&key, load.clone(), answer.body.len());
        Ok(load)
    }

    /// Takes over from `last` what has not changed.
    fn read(&self, answer: &Answer, last: Option<&LastLoad>, action: &str) -> Result<LastLoad> {
        let result: LoadResult = answer.json(action)?;
        let stores = self.stores(&result, last.map_or(&[][..], |last| &last.stores))?;
        // The reader parses a text only once, and a catalog may order its maps anew in each answer.
        // The location alone does not tell: a table that is made again can have the old one's.
        let unchanged = last.filter(|last| {
            last.metadata_location.is_some()
                && last.metadata_location == result.metadata_location
                && last.head == result.metadata
        });
        let json = unchanged.map(|last| last.json.clone());
        let Some(json) = json.or_else(|| member(&answer.body, "metadata")) else {
            let cause = "the answer has no metadata";
            return Err(cannot(ErrorKind::InvalidData, action, cause));
        };
        Ok(LastLoad {
            e_tag: answer.e_tag.clone(),
            metadata_location: result.metadata_location,
            head: result.metadata,
            json,
            stores,
        })
    }

    fn stores(&self, result: &LoadResult, open: &[VendedStore]) -> Result<Vec<VendedStore>> {
        let (client, stores) = (&self.catalog.client, &self.catalog.lake.stores);
        let grants = result.grants(client);
        if let Some(folder) = result.remotely_signed(client)
            && grants.is_empty()
            && !stores.has_s3_credentials(&folder.store)
        {
            return not_impl_err!(
                "remote signing, which is all that the catalog offers for {}; let the catalog vend \
                 credentials, or set your own for {}, or attach it with ACCESS_DELEGATION_MODE 'none' \
                 to use this machine's role",
                self.full_name(),
                folder.store
            );
        }
        let grantee = Grantee {
            client: client.clone(),
            url: self.url.clone(),
            name: self.full_name().to_owned(),
            uuid: result.metadata.table_uuid.clone(),
        };
        let open = |grant| VendedStore::of(grant, &grantee, open, stores);
        grants.into_iter().map(open).collect()
    }

    fn storage_of(&self, load: &LastLoad) -> LogStorage {
        let mut storage = self.storage.clone();
        let vended = load.stores.iter();
        storage.vended = (vended.map(|it| (it.prefix().clone(), it.store.clone()))).collect();
        storage
    }

    async fn parsed(&self, load: &LastLoad) -> Result<LoadedTable> {
        let json = load.json.clone();
        let parsing = parse_file(self.full_name(), "an Iceberg table", move || {
            Ok(serde_json::from_slice::<TableMetadata>(&json)?)
        });
        let metadata = Arc::new(parsing.await?);
        Ok(LoadedTable {
            metadata,
            storage: self.storage_of(load),
            json: load.json.clone(),
        })
    }

    fn commit_body(
        &self,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<Value> {
        Ok(json!({
            "identifier": {"namespace": self.namespace, "name": self.name},
            "requirements": to_json(requirements)?,
            "updates": to_json(updates)?,
        }))
    }
}

/// The text of a member of a JSON object, as it stands there.
fn member(object: &Bytes, name: &str) -> Option<Bytes> {
    let past = |at: usize, mark: u8| {
        let found = object.get(at..)?.iter().position(|byte| *byte == mark)?;
        Some(at + found + 1)
    };
    let mut at = past(0, b'{')?;
    loop {
        let mut keys = Deserializer::from_slice(object.get(at..)?).into_iter::<String>();
        let key = keys.next()?.ok()?;
        let start = past(at + keys.byte_offset(), b':')?;
        let mut values = Deserializer::from_slice(object.get(start..)?).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let end = start + values.byte_offset();
        if key == name {
            return Some(object.slice(start..end));
        }
        at = past(end, b',')?;
    }
}

/// `json!` would panic on a failure.
fn to_json(value: impl Serialize) -> Result<Value> {
    let json = serde_json::to_value(value);
    json.map_err(|error| exec_datafusion_err!("cannot write a request to the catalog: {error}"))
}

#[async_trait]
impl MetadataSource for CatalogTable {
    async fn json(&self) -> Result<(Bytes, LogStorage)> {
        let load = self.fetch().await?;
        Ok((load.json.clone(), self.storage_of(&load)))
    }

    async fn append(&self) -> Result<Arc<dyn Append>> {
        begin(Arc::new(self.clone())).await
    }
}

#[async_trait]
impl Committer for CatalogTable {
    async fn load(&self) -> Result<LoadedTable> {
        let load = self.fetch().await?;
        self.parsed(&load).await
    }

    async fn update(
        &self,
        requirements: Vec<TableRequirement>,
        updates: Vec<TableUpdate>,
    ) -> Result<bool, CommitError> {
        let body = (self.commit_body(&requirements, &updates)).map_err(CommitError::Refused)?;
        let answer = match self.catalog.client.post(&self.url, &body).await {
            Ok(answer) => answer,
            Err(SendError::Unsent(error)) => return Err(CommitError::Refused(error)),
            Err(SendError::Lost(error)) => return Err(CommitError::Unknown(error)),
        };
        let failure = || answer.failure(&format!("commit to the table {}", self.full_name()));
        match answer.status.as_u16() {
            200..=299 => Ok(true),
            409 => Ok(false),
            // A proxy says these when it has stopped waiting for the catalog.
            408 | 499 => Err(CommitError::Unknown(failure())),
            400..=498 => Err(CommitError::Refused(failure())),
            _ => Err(CommitError::Unknown(failure())),
        }
    }

    async fn stage(&self, schema: Schema, spec: UnboundPartitionSpec) -> Result<LoadedTable> {
        let mut spec = to_json(spec)?;
        // Iceberg's own parser wants an id, although the catalog assigns it.
        if let Some(spec) = spec.as_object_mut() {
            spec.entry("spec-id").or_insert(json!(0));
        }
        let body = json!({
            "name": self.name,
            "schema": to_json(schema)?,
            "partition-spec": spec,
            "stage-create": true,
            "properties": {},
        });
        let client = &self.catalog.client;
        let url = client.url(&client.tables_path(&self.namespace)?, &[]);
        let answer = client.post(&url, &body).await?;
        let action = format!("create the table {}", self.full_name());
        let staged = self.read(&answer, None, &action)?;
        self.parsed(&staged).await
    }
}
