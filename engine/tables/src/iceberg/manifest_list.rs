//! The manifests of a snapshot.

use std::sync::Arc;

use datafusion::common::{Result, exec_err};

use super::avro::{Record, Records, read_avro};
use super::error::{Failure, parse_file};
use super::metadata::Snapshot;
use super::paths::Paths;

/// What is known of a manifest before it is read.
#[derive(Debug, Clone, Default)]
pub(super) struct ListedManifest {
    pub(super) path: String,
    pub(super) size: Option<u64>,
    /// `None` if only the manifest tells.
    pub(super) spec_id: Option<i32>,
    /// Its entries inherit these two.
    pub(super) snapshot: i64,
    pub(super) sequence: i64,
    /// How many of its files are live.
    pub(super) files: Option<u64>,
    /// About how many rows its live data files have.
    pub(super) data_rows: u64,
    /// One for each field of its spec, or none.
    pub(super) partitions: Vec<Summary>,
}

/// The values that one partition field has in a manifest.
#[derive(Debug, Clone)]
pub(super) struct Summary {
    pub(super) low: Option<Vec<u8>>,
    pub(super) high: Option<Vec<u8>>,
    pub(super) has_null: bool,
}

pub(super) async fn manifest_list(
    paths: &Paths,
    snapshot: &Snapshot,
) -> Result<Arc<Vec<ListedManifest>>> {
    let (id, table) = (snapshot.snapshot_id.0, &paths.storage.table);
    if snapshot.key_id.is_some() {
        return exec_err!("{table} is encrypted, and Iceberg's encryption is not supported");
    }
    let Some(path) = &snapshot.manifest_list else {
        let Some(manifests) = &snapshot.manifests else {
            return exec_err!("snapshot {id} of {table} has no manifest list");
        };
        let listed = manifests.iter().map(|path| ListedManifest {
            path: path.clone(),
            snapshot: id,
            ..ListedManifest::default()
        });
        return Ok(Arc::new(listed.collect()));
    };
    let location = paths.locate(path)?;
    // It may be in memory for a user who can read more.
    paths.storage.store(&location)?;
    let tag = format!("{}-{}", paths.tag(id), snapshot.timestamp_ms);
    let file = location.to_string();
    let read = async {
        let bytes = paths.storage.read(&location, &tag, None).await?;
        let read = move || parse(read_avro(&bytes)?, id);
        parse_file(&file, "an Iceberg manifest list", read).await
    };
    let name = ["iceberg manifest list", &file, &tag];
    paths.storage.parsed(&name, read).await
}

fn parse(records: Records, snapshot: i64) -> Result<(Vec<ListedManifest>, usize), Failure> {
    let (mut manifests, mut bytes) = (vec![], 0);
    for record in records {
        let record = record?;
        let record = Record::of(&record);
        if record.is_encrypted() {
            return Err("its manifests are encrypted, and encryption is not supported".into());
        }
        let sum =
            |added: &str, existing: &str| record.count(added)?.checked_add(record.count(existing)?);
        let is_data = record.integer("content").unwrap_or(0) == 0;
        let partitions = record.items("partitions").iter().map(Record::of);
        let partitions = partitions.map(|summary| Summary {
            low: summary.bytes("lower_bound").map(<[u8]>::to_vec),
            high: summary.bytes("upper_bound").map(<[u8]>::to_vec),
            has_null: summary.flag("contains_null").unwrap_or(true),
        });
        let path = record.text("manifest_path");
        let spec_id = record.integer("partition_spec_id").map(i32::try_from);
        let rows = sum("added_rows_count", "existing_rows_count");
        let manifest = ListedManifest {
            path: path.ok_or("a manifest has no path")?.to_owned(),
            size: record.count("manifest_length"),
            spec_id: spec_id.transpose()?,
            snapshot: record.integer("added_snapshot_id").unwrap_or(snapshot),
            sequence: record.integer("sequence_number").unwrap_or(0),
            files: sum("added_files_count", "existing_files_count")
                .or_else(|| sum("added_data_files_count", "existing_data_files_count")),
            data_rows: rows.filter(|_| is_data).unwrap_or(0),
            partitions: partitions.collect(),
        };
        bytes += size_of::<ListedManifest>() + manifest.path.len() + 96 * manifest.partitions.len();
        manifests.push(manifest);
    }
    Ok((manifests, bytes))
}
