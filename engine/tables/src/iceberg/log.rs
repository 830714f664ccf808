//! An Iceberg table's snapshots: the current one, an earlier one, and all of them.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use nearside_pmem_cache::Key;
use serde_json::Value;

use super::columns::table_columns;
use super::error::{parse_file, unreadable};
use super::folder::Folder;
use super::metadata::{METADATA, Metadata, Snapshot};
use super::source::MetadataSource;
use super::version::IcebergVersion;
use crate::versioned::{Append, AsOf, Commit, LogStorage, TableLog, TableVersion};
use crate::{Lake, Location};

#[derive(Debug)]
pub(crate) struct IcebergLog {
    name: String,
    source: Source,
}

#[derive(Debug)]
enum Source {
    Folder(Box<Folder>),
    Catalog(Arc<dyn MetadataSource>),
}

impl IcebergLog {
    /// `location` is a table's folder, or one metadata file.
    pub(crate) fn at(lake: Arc<Lake>, location: Location) -> Self {
        let name = location.to_string();
        let storage = LogStorage::new(lake, name.clone());
        let source = Source::Folder(Box::new(Folder { storage, location }));
        Self { name, source }
    }

    /// A table in a catalog.
    pub(crate) fn of(name: String, source: Arc<dyn MetadataSource>) -> Self {
        let source = Source::Catalog(source);
        Self { name, source }
    }

    /// Whether this process has found a table at its location before.
    pub(crate) fn is_known(&self) -> bool {
        matches!(&self.source, Source::Folder(folder) if folder.is_known())
    }

    /// The current metadata, its file unless a catalog gave it, and the way to the other files.
    async fn current(&self) -> Result<(Arc<Metadata>, Option<Location>, LogStorage)> {
        match &self.source {
            Source::Folder(folder) => {
                let (metadata, file) = folder.current().await?;
                Ok((metadata, Some(file), folder.storage.clone()))
            }
            Source::Catalog(table) => {
                let (json, storage) = table.json().await?;
                let digest = Key::of(&[&json[..]]).to_string();
                let parse = parse_file(&self.name, METADATA, move || Metadata::parse(&json));
                let name = ["iceberg metadata", digest.as_str()];
                let metadata = storage.parsed(&name, parse).await?;
                Ok((metadata, None, storage))
            }
        }
    }

    /// The snapshot to read, and whether it is read with its own schema and not the current one.
    fn chosen(&self, metadata: &Metadata, as_of: Option<&AsOf>) -> Result<(Option<i64>, bool)> {
        let table = &self.name;
        Ok(match as_of {
            None => (metadata.current_snapshot, false),
            Some(AsOf::Version(id)) => (Some(*id), true),
            Some(AsOf::Reference(name)) => match (metadata.refs.get(name), name.parse::<i64>()) {
                _ if name == "main" => (metadata.current_snapshot, false),
                (Some(found), _) => {
                    let is_tag = found.kind.eq_ignore_ascii_case("tag");
                    (Some(found.snapshot_id.0), is_tag)
                }
                (None, Ok(id)) => (Some(id), true),
                (None, Err(_)) => return plan_err!("{table} has no branch or tag '{name}'"),
            },
            Some(AsOf::Time(time)) => {
                let timeline = timeline(metadata);
                let millis = time.timestamp_millis();
                match (
                    timeline.iter().rfind(|(_, it)| *it <= millis),
                    timeline.first(),
                ) {
                    (Some((id, _)), _) => (Some(*id), true),
                    (None, Some((_, first))) => {
                        let first = self.time(*first)?;
                        return plan_err!(
                            "{table} has no snapshot as of {time}; its oldest is of {first}"
                        );
                    }
                    (None, None) => return plan_err!("{table} has no snapshots"),
                }
            }
        })
    }

    fn time(&self, millis: i64) -> Result<DateTime<Utc>> {
        DateTime::from_timestamp_millis(millis)
            .ok_or_else(|| unreadable(&self.name, METADATA, "a snapshot's time is out of range"))
    }
}

/// Each snapshot that has been the current one, with the time when it became that, in order.
fn timeline(metadata: &Metadata) -> Vec<(i64, i64)> {
    let log = metadata.snapshot_log.iter();
    let mut timeline: Vec<_> = log.map(|it| (it.snapshot_id.0, it.timestamp_ms)).collect();
    // The log is optional, so the current snapshot's ancestors stand in for what it lacks.
    let last_logged = timeline.last().map(|(id, _)| *id);
    let parent = |snapshot: &&Snapshot| metadata.snapshot(snapshot.parent_snapshot_id?.0);
    let current = metadata
        .current_snapshot
        .and_then(|id| metadata.snapshot(id));
    let ancestors = std::iter::successors(current, parent).take(metadata.snapshots.len());
    let unlogged = ancestors.take_while(|it| Some(it.snapshot_id.0) != last_logged);
    let unlogged: Vec<_> = unlogged
        .map(|it| (it.snapshot_id.0, it.timestamp_ms))
        .collect();
    timeline.extend(unlogged.into_iter().rev());
    timeline
}

#[async_trait]
impl TableLog for IcebergLog {
    fn location(&self) -> &str {
        &self.name
    }

    async fn version(&self, as_of: Option<&AsOf>) -> Result<Arc<dyn TableVersion>> {
        let (metadata, file, storage) = self.current().await?;
        let (table, (snapshot, has_own_schema)) = (&self.name, self.chosen(&metadata, as_of)?);
        let mut schema = metadata.current_schema;
        if let Some(id) = snapshot {
            let found = metadata.snapshot(id).ok_or_else(|| {
                plan_datafusion_err!("{table} has no snapshot {id}; it may have expired")
            })?;
            schema = found.schema_id.filter(|_| has_own_schema).unwrap_or(schema);
        }
        let fields = (metadata.schema(schema))
            .ok_or_else(|| plan_datafusion_err!("the metadata of {table} lacks schema {schema}"))?;
        let columns = Arc::new(table_columns(fields, &metadata)?);
        Ok(Arc::new(IcebergVersion {
            metadata,
            file,
            storage,
            snapshot,
            columns,
        }))
    }

    async fn history(&self) -> Result<Vec<Commit>> {
        let (metadata, ..) = self.current().await?;
        let first_current: HashMap<i64, i64> = timeline(&metadata).into_iter().rev().collect();
        let mut snapshots: Vec<&Snapshot> = metadata.snapshots.iter().collect();
        snapshots.sort_by_key(|it| (it.sequence_number.unwrap_or(0), it.timestamp_ms));
        let mut commits = vec![];
        for snapshot in snapshots {
            let version = snapshot.snapshot_id.0;
            let millis = first_current.get(&version).copied();
            let mut summary = snapshot.summary.clone().unwrap_or_default();
            let operation = summary.remove("operation");
            commits.push(Commit {
                version,
                time: self.time(millis.unwrap_or(snapshot.timestamp_ms))?,
                parent: snapshot.parent_snapshot_id.map(|id| id.0),
                operation: operation
                    .as_ref()
                    .and_then(Value::as_str)
                    .map(str::to_owned),
                details: (!summary.is_empty()).then(|| Value::Object(summary).to_string()),
            });
        }
        Ok(commits)
    }

    async fn append(&self) -> Result<Arc<dyn Append>> {
        match &self.source {
            Source::Catalog(table) => table.append().await,
            Source::Folder(_) => plan_err!(
                "cannot insert into {}: an Iceberg table is written through its catalog; attach the catalog, and insert into its table",
                self.name
            ),
        }
    }
}
