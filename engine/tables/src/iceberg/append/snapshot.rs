//! The snapshot that adds an append's files, and the metadata files that it needs.

use std::collections::{HashMap, HashSet};
use std::time::{SystemTime, UNIX_EPOCH};

use ::iceberg::io::FileIO;
use ::iceberg::spec::{
    FormatVersion, ManifestContentType, ManifestFile, ManifestList, ManifestListWriter, Operation,
    Snapshot, Summary, TableMetadata, UNASSIGNED_SEQUENCE_NUMBER,
};
use bytes::Bytes;
use datafusion::common::Result;
use object_store::ObjectStoreExt;
use uuid::Uuid;

use super::manifest::{Entry, manifest, summaries};
use super::partitioning::Partitioner;
use crate::Location;
use crate::iceberg::error::{iceberg_error, parse_file};
use crate::iceberg::source::LoadedTable;
use crate::versioned::LogStorage;

/// One snapshot, which may be put on top of one state of the table after another.
pub(super) struct NewSnapshot {
    pub(super) id: i64,
    schema_id: i32,
    /// The table's folder for metadata.
    folder: String,
    manifest: ManifestFile,
    /// The manifest's bytes, until they are in the store.
    unwritten: Option<Vec<u8>>,
    /// Files, rows and bytes, by the end of their names in a summary.
    added: [(&'static str, u64); 3],
    partitions: usize,
    /// The metadata files that the store may have.
    written: Vec<(String, LogStorage)>,
}

impl NewSnapshot {
    /// `table` is the state that `entries` were written for. It does no I/O.
    pub(super) fn new(
        table: &TableMetadata,
        fields: &[Partitioner],
        entries: &[Entry],
    ) -> Result<Self> {
        let id = (random() >> 1) as i64;
        let folder = table.metadata_location().map_err(iceberg_error)?;
        let folder = folder.trim_end_matches('/').to_owned();
        let bytes = manifest(table, fields, id, entries)?;
        let rows = entries.iter().map(|entry| entry.rows).sum();
        let manifest = ManifestFile {
            manifest_path: format!("{folder}/{}-m0.avro", Uuid::new_v4()),
            manifest_length: bytes.len() as i64,
            partition_spec_id: table.default_partition_spec_id(),
            content: ManifestContentType::Data,
            sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
            min_sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
            added_snapshot_id: id,
            added_files_count: Some(entries.len() as u32),
            existing_files_count: Some(0),
            deleted_files_count: Some(0),
            added_rows_count: Some(rows),
            existing_rows_count: Some(0),
            deleted_rows_count: Some(0),
            partitions: summaries(fields.len(), entries)?,
            key_metadata: None,
            first_row_id: None,
        };
        let partitions: HashSet<_> = entries.iter().map(|entry| &entry.partition).collect();
        Ok(Self {
            id,
            schema_id: table.current_schema_id(),
            folder,
            manifest,
            unwritten: Some(bytes),
            added: [
                ("data-files", entries.len() as u64),
                ("records", rows),
                ("files-size", entries.iter().map(|entry| entry.size).sum()),
            ],
            partitions: partitions.len(),
            written: vec![],
        })
    }

    /// Writes what the snapshot needs to follow the current one of `table`.
    pub(super) async fn on_top_of(&mut self, table: &LoadedTable) -> Result<Snapshot> {
        let (metadata, storage) = (table.metadata.as_ref(), &table.storage);
        let mut manifests = vec![self.manifest.clone()];
        manifests.extend(current_manifests(table).await?);
        let list = manifest_list(metadata, self.id, manifests).await;
        let (list, next_row_id) = list.map_err(iceberg_error)?;
        if let Some(bytes) = self.unwritten.take() {
            let path = self.manifest.manifest_path.clone();
            self.write(storage, path, bytes.into()).await?;
        }
        let path = format!("{}/snap-{}-{}.avro", self.folder, self.id, Uuid::new_v4());
        self.write(storage, path.clone(), list).await?;

        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let now = now.unwrap_or_default().as_millis() as i64;
        // Time travel needs the commits in order, whatever the writers' clocks say.
        let parent = metadata.current_snapshot();
        let earliest = parent.map_or(0, |parent| parent.timestamp_ms().saturating_add(1));
        let snapshot = Snapshot::builder()
            .with_snapshot_id(self.id)
            .with_parent_snapshot_id(metadata.current_snapshot_id())
            .with_sequence_number(metadata.next_sequence_number())
            .with_timestamp_ms(now.max(earliest).max(metadata.last_updated_ms()))
            .with_manifest_list(path)
            .with_summary(self.summary(parent.map(|parent| parent.summary())))
            .with_schema_id(self.schema_id);
        let first = metadata.next_row_id();
        Ok(match next_row_id {
            Some(next) => snapshot.with_row_range(first, next - first).build(),
            None => snapshot.build(),
        })
    }

    fn summary(&self, parent: Option<&Summary>) -> Summary {
        let mut properties = HashMap::from([
            ("engine-name".to_owned(), "nearside".to_owned()),
            (
                "changed-partition-count".to_owned(),
                self.partitions.to_string(),
            ),
        ]);
        let added = (self.added).map(|(name, count)| (format!("added-{name}"), count.to_string()));
        properties.extend(added);
        let kept = ["delete-files", "position-deletes", "equality-deletes"].map(|name| (name, 0));
        for (name, added) in self.added.into_iter().chain(kept) {
            let name = format!("total-{name}");
            // A total that the parent lacks stays unknown.
            let before = parent.map_or(Some(0), |parent| {
                parent.additional_properties.get(&name)?.parse::<u64>().ok()
            });
            if let Some(total) = before.and_then(|before| before.checked_add(added)) {
                properties.insert(name, total.to_string());
            }
        }
        Summary {
            operation: Operation::Append,
            additional_properties: properties,
        }
    }

    async fn write(&mut self, storage: &LogStorage, path: String, bytes: Bytes) -> Result<()> {
        let location = Location::from_log(&path)?;
        let store = storage.store(&location)?;
        self.written.push((path, storage.clone()));
        store.objects().put(&location.path, bytes.into()).await?;
        Ok(())
    }

    /// Removes the metadata files that the table has no use for. `lists` are the manifest lists
    /// that it has or may have. A file that stays is only an orphan.
    pub(super) async fn clean_up(&self, lists: &[&str]) {
        for (path, storage) in &self.written {
            let is_used = lists.contains(&path.as_str())
                || (!lists.is_empty() && *path == self.manifest.manifest_path);
            if !is_used
                && let Ok(location) = Location::from_log(path)
                && let Ok(store) = storage.store(&location)
            {
                store.objects().delete(&location.path).await.ok();
            }
        }
    }
}

pub(super) fn random() -> u64 {
    let (high, low) = Uuid::new_v4().as_u64_pair();
    high ^ low
}

async fn current_manifests(table: &LoadedTable) -> Result<Vec<ManifestFile>> {
    let Some(current) = table.metadata.current_snapshot() else {
        return Ok(vec![]);
    };
    let location = Location::from_log(current.manifest_list())?;
    let tag = table.metadata.uuid().to_string();
    let bytes = table.storage.read(&location, &tag, None).await?;
    let is_v1 = table.metadata.format_version() == FormatVersion::V1;
    parse_file(location, "an Iceberg manifest list", move || {
        // The reader for version 1 drops the counts of files under their newer names, and a table
        // cannot be upgraded without them. That for version 3 takes every list that has counts.
        let list = match ManifestList::parse_with_version(&bytes, FormatVersion::V3) {
            Err(_) if is_v1 => ManifestList::parse_with_version(&bytes, FormatVersion::V1),
            list => list,
        };
        Ok(list.map_err(iceberg_error)?.entries().to_vec())
    })
    .await
}

/// Its bytes, and in format version 3 the row id after those that it gave out.
async fn manifest_list(
    table: &TableMetadata,
    id: i64,
    manifests: Vec<ManifestFile>,
) -> ::iceberg::Result<(Bytes, Option<u64>)> {
    let (memory, name) = (FileIO::new_with_memory(), "memory:/list");
    let output = memory.new_output(name)?;
    let file = output.writer().await?;
    let (parent, sequence) = (table.current_snapshot_id(), table.next_sequence_number());
    let mut writer = match table.format_version() {
        FormatVersion::V1 => ManifestListWriter::v1(file, id, parent),
        FormatVersion::V2 => ManifestListWriter::v2(file, id, parent, sequence),
        FormatVersion::V3 => {
            ManifestListWriter::v3(file, id, parent, sequence, Some(table.next_row_id()))
        }
    };
    writer.add_manifests(manifests.into_iter())?;
    let next_row_id = writer.next_row_id();
    writer.close().await?;
    let input = output.to_input_file();
    Ok((input.read().await?, next_row_id))
}
