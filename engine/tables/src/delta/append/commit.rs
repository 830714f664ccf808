//! One append: from the table as it began, to the version that has its files.

use std::num::NonZero;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_datafusion_err};
use delta_kernel::table_features::TableFeature;
use delta_kernel::{ROW_TRACKING_INITIAL_HIGH_WATER_MARK, Snapshot, SnapshotRef};
use object_store::path::Path;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::layout::{Definition, Layout};
use super::new_table::NewTable;
use super::values::{partition_text, statistics};
use super::{features, log_entry};
use crate::Location;
use crate::delta::kernel::Kernel;
use crate::versioned::{Append, CommitError, LogStorage, Partition, WrittenFile};
use crate::writes::folder_name;

/// Each one that fails stands for another writer's commit.
const MAX_ATTEMPTS: u32 = 200;
const DEFAULT_CHECKPOINT_INTERVAL: u64 = 10;
/// No file system takes a longer name.
const MAX_FOLDER_BYTES: usize = 255;
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'=')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// Begins an append to the newest version of the table at `root`.
pub(crate) async fn begin(storage: LogStorage, root: Location) -> Result<Arc<dyn Append>> {
    let kernel = Kernel::new(storage.clone(), root.clone());
    let snapshot = newest(&kernel, None).await?;
    features::check(&snapshot, &root.to_string())?;
    let read = snapshot.clone();
    let clustered_by = kernel.run(move |engine| read.get_physical_clustering_columns(engine));
    let clustered_by = clustered_by.await?.unwrap_or_default();
    let (table, schema) = (snapshot.table_configuration(), snapshot.schema());
    let definition = Definition {
        schema: &schema,
        partition_by: table.logical_partition_columns(),
        mapping: table.column_mapping_mode(),
        properties: snapshot.table_properties(),
        clustered_by: &clustered_by,
        keeps_partitions: table.is_feature_supported(&TableFeature::MaterializePartitionColumns),
    };
    let layout = definition.layout()?;
    Ok(Arc::new(DeltaAppend {
        storage,
        root,
        layout,
        base: Base::Existing(snapshot),
    }))
}

async fn newest(kernel: &Kernel, earlier: Option<SnapshotRef>) -> Result<SnapshotRef> {
    let (snapshot, root) = (kernel.newest(earlier).await?, &kernel.root().location);
    snapshot.ok_or_else(|| plan_datafusion_err!("the Delta table {root} no longer exists"))
}

#[derive(Debug)]
pub(super) struct DeltaAppend {
    pub(super) storage: LogStorage,
    pub(super) root: Location,
    pub(super) layout: Layout,
    pub(super) base: Base,
}

/// What the files were written for.
#[derive(Debug)]
pub(super) enum Base {
    Existing(SnapshotRef),
    New(NewTable),
}

/// What a commit takes from the one before it.
#[derive(Default)]
struct NextVersion {
    version: u64,
    /// That of the commit before, if the table has in-commit timestamps.
    last_time: Option<i64>,
    /// The first that is free, if the table tracks rows.
    row_id: Option<i64>,
}

impl NextVersion {
    async fn after(kernel: &Kernel, snapshot: SnapshotRef) -> Result<Self> {
        let next = kernel.run(move |engine| {
            let table = snapshot.table_configuration();
            let tracks_rows = table.is_feature_supported(&TableFeature::RowTracking)
                && snapshot.table_properties().row_tracking_suspended != Some(true);
            let row_id = match tracks_rows {
                true => {
                    let highest = snapshot.get_row_tracking_high_water_mark(engine)?;
                    let highest = highest.unwrap_or(ROW_TRACKING_INITIAL_HIGH_WATER_MARK);
                    Some(highest.saturating_add(1))
                }
                false => None,
            };
            Ok(Self {
                version: snapshot.version() + 1,
                last_time: snapshot.get_in_commit_timestamp(engine)?,
                row_id,
            })
        });
        next.await
    }
}

impl DeltaAppend {
    /// Each partition column's name in the log, and its value.
    fn partition_texts(&self, partition: &Partition) -> Result<Vec<(&str, Option<String>)>> {
        let mut texts = vec![];
        for ((position, name), value) in self.layout.partitions.iter().zip(partition) {
            let column = self.layout.columns.field(*position).name();
            texts.push((name.as_str(), partition_text(value, column)?));
        }
        Ok(texts)
    }

    fn add_action(&self, file: &WrittenFile, now: i64) -> Result<Value> {
        let path = self.root.segments_below(&file.location.path);
        let path =
            path.ok_or_else(|| exec_datafusion_err!("{} is outside its table", file.location))?;
        let partition = self.partition_texts(&file.partition)?.into_iter();
        let partition = partition.map(|(name, text)| (name.to_owned(), Value::from(text)));
        let partition: Map<String, Value> = partition.collect();
        let indexed = self.layout.indexed.iter();
        let indexed =
            indexed.map(|&column| (self.layout.stored.field(column), &file.metrics[column]));
        Ok(json!({
            "path": utf8_percent_encode(&path.join("/"), ESCAPED_IN_PATHS).to_string(),
            "partitionValues": partition,
            "size": file.size,
            "modificationTime": now,
            "dataChange": true,
            "stats": statistics(file.rows, indexed),
        }))
    }

    fn commit_info(&self, files: &[WrittenFile], next: &NextVersion, now: i64) -> Value {
        let total = |of: fn(&WrittenFile) -> u64| files.iter().map(of).sum::<u64>().to_string();
        let partitions = self.layout.partitions.iter();
        let partitions =
            partitions.map(|(position, _)| self.layout.columns.field(*position).name());
        let partition_by = Value::from_iter(partitions.map(String::as_str)).to_string();
        let (operation, mode) = match self.base {
            Base::Existing(_) => ("WRITE", "Append"),
            Base::New(_) => ("CREATE TABLE AS SELECT", "ErrorIfExists"),
        };
        let mut info = json!({
            "timestamp": now,
            "operation": operation,
            "operationParameters": {"mode": mode, "partitionBy": partition_by},
            "operationMetrics": {
                "numFiles": files.len().to_string(),
                "numOutputRows": total(|file| file.rows),
                "numOutputBytes": total(|file| file.size),
            },
            "isBlindAppend": true,
            "engineInfo": concat!("Nearside/", env!("CARGO_PKG_VERSION")),
            "txnId": Uuid::new_v4().to_string(),
        });
        if let Some(last) = next.last_time {
            info["inCommitTimestamp"] = now.max(last.saturating_add(1)).into();
        }
        if next.row_id.is_some() {
            info["tags"] = json!({"delta.rowTracking.preserved": "true"});
        }
        info
    }

    /// The actions of the version `next`, one on each line.
    fn entry(&self, files: &[WrittenFile], next: &NextVersion) -> Result<Bytes> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let now = now.unwrap_or_default().as_millis() as i64;
        // An in-commit timestamp must be in the first action.
        let mut actions = vec![json!({"commitInfo": self.commit_info(files, next, now)})];
        if let Base::New(table) = &self.base {
            actions.extend(table.actions(now));
        }
        let mut row_id = next.row_id;
        for file in files {
            let mut add = self.add_action(file, now)?;
            if let Some(row_id) = &mut row_id {
                add["baseRowId"] = (*row_id).into();
                add["defaultRowCommitVersion"] = next.version.into();
                *row_id = (row_id.checked_add_unsigned(file.rows))
                    .ok_or_else(|| exec_datafusion_err!("{} has no row ids left", self.root))?;
            }
            actions.push(json!({"add": add}));
        }
        if let Some(row_id) = row_id {
            let configuration = json!({"rowIdHighWaterMark": row_id - 1}).to_string();
            actions.push(json!({"domainMetadata": {
                "domain": "delta.rowTracking",
                "configuration": configuration,
                "removed": false,
            }}));
        }
        let lines: String = actions.iter().map(|it| it.to_string() + "\n").collect();
        Ok(lines.into())
    }

    /// `false` if another writer has made that version.
    async fn attempt(
        &self,
        files: &[WrittenFile],
        next: &NextVersion,
    ) -> Result<bool, CommitError> {
        let store = self
            .storage
            .store(&self.root)
            .map_err(CommitError::Refused)?;
        let entry = self.entry(files, next).map_err(CommitError::Refused)?;
        log_entry::create(store.objects().as_ref(), &self.root, next.version, entry).await
    }

    /// The newest version, if the files that were written for `base` still suit it.
    async fn current(
        &self,
        kernel: &Kernel,
        base: &SnapshotRef,
        earlier: Option<SnapshotRef>,
    ) -> Result<(SnapshotRef, NextVersion)> {
        let snapshot = newest(kernel, earlier).await?;
        let (then, now) = (base.table_configuration(), snapshot.table_configuration());
        if then.metadata() != now.metadata() || then.protocol() != now.protocol() {
            return exec_err!(
                "another writer has changed the columns, the properties or the protocol of {}, \
                 so this statement has written nothing; run it again",
                self.root
            );
        }
        let next = NextVersion::after(kernel, snapshot.clone()).await?;
        Ok((snapshot, next))
    }

    async fn append_to(
        &self,
        base: &SnapshotRef,
        files: &[WrittenFile],
    ) -> Result<(), CommitError> {
        // The query's runtime may end before this commit does.
        let kernel = Kernel::new(self.storage.clone(), self.root.clone());
        // Not `base`, since the table may have been replaced while the files were written.
        let mut earlier = None;
        for failures in 0..MAX_ATTEMPTS {
            let current = self.current(&kernel, base, earlier.take()).await;
            let (snapshot, next) = current.map_err(CommitError::Refused)?;
            if self.attempt(files, &next).await? {
                if let Err(error) = checkpoint_if_due(&kernel, snapshot, next.version).await {
                    log::info!("no checkpoint of {} was written: {error}", self.root);
                }
                return Ok(());
            }
            earlier = Some(snapshot);
            log_entry::pause(failures).await;
        }
        Err(CommitError::Refused(exec_datafusion_err!(
            "other writers came first at {} {MAX_ATTEMPTS} times, so this statement has written nothing",
            self.root
        )))
    }
}

async fn checkpoint_if_due(kernel: &Kernel, before: SnapshotRef, version: u64) -> Result<()> {
    let interval = before.table_properties().checkpoint_interval;
    if !version.is_multiple_of(interval.map_or(DEFAULT_CHECKPOINT_INTERVAL, NonZero::get)) {
        return Ok(());
    }
    let written = kernel.run(move |engine| {
        let snapshot = Snapshot::builder_from(before)
            .at_version(version)
            .build(engine)?;
        snapshot.checkpoint(engine, None).map(drop)
    });
    written.await
}

#[async_trait]
impl Append for DeltaAppend {
    fn storage(&self) -> &LogStorage {
        &self.storage
    }

    fn columns(&self) -> SchemaRef {
        self.layout.columns.clone()
    }

    fn conform(&self, columns: &mut [ArrayRef]) -> Result<()> {
        for (position, length) in &self.layout.lengths {
            columns[*position] = length.applied_to(&columns[*position])?;
        }
        Ok(())
    }

    fn stored_columns(&self) -> (SchemaRef, Vec<usize>) {
        (self.layout.stored.clone(), self.layout.sources.clone())
    }

    fn partition_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let positions = self.layout.partitions.iter().map(|(position, _)| *position);
        Ok(positions.map(|it| batch.column(it).clone()).collect())
    }

    /// Readers take the values from the log, so a level that is too long can be left out.
    fn folder(&self, partition: &Partition) -> Result<Location> {
        let mut path = self.root.path.to_string();
        for (name, text) in self.partition_texts(partition)? {
            let level = folder_name(name, text.as_deref());
            if level.len() <= MAX_FOLDER_BYTES {
                path = format!("{path}/{level}");
            }
        }
        Ok(self.root.at(Path::parse(path)?))
    }

    async fn commit(&self, files: &[WrittenFile]) -> Result<(), CommitError> {
        if let Some(file) = files.first() {
            let (root, file) = (&self.root, &file.location.path);
            let store = self.storage.store(root).map_err(CommitError::Refused)?;
            log_entry::check_conditions(store.objects().as_ref(), root, file).await?;
        }
        match &self.base {
            Base::Existing(_) if files.is_empty() => Ok(()),
            Base::Existing(base) => self.append_to(base, files).await,
            Base::New(_) => match self.attempt(files, &NextVersion::default()).await? {
                true => Ok(()),
                false => Err(CommitError::Refused(exec_datafusion_err!(
                    "another writer has just made a Delta table at {}",
                    self.root
                ))),
            },
        }
    }
}
