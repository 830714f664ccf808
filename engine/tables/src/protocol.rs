//! Which commit protocol governs a folder, by the names that its writer leaves there.

use std::io;

use datafusion::common::Result;
use futures::{Stream, StreamExt, stream};
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore};

use crate::pending_write;

pub(crate) const STREAM_LOG: &str = "_spark_metadata";
pub(crate) const JOB_STARTED: &str = "_started_";
pub(crate) const JOB_COMMITTED: &str = "_committed_";
pub(crate) const DELTA_LOG: &str = "_delta_log";
const HUDI_LOG: &str = ".hoodie";
pub(crate) const ICEBERG_LOG: &str = "metadata";
/// It sorts just before the markers of pending writes.
const BEFORE_MARKERS: &str = "_nearside";

/// What a store gives for one request.
pub(crate) const PAGE: usize = 1000;
/// No table has its files deeper.
const MAX_FOLDERS_ABOVE: usize = 16;

/// A way to say which of a folder's files are in its table.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protocol {
    Delta,
    Iceberg,
    Hudi,
    HiveAcid,
    SparkStream,
    /// With one of the job's markers.
    DatabricksJob(Path),
    /// With its marker.
    PendingWrite(Path),
}

impl Protocol {
    /// What a folder is that has it.
    pub(crate) fn description(&self) -> &'static str {
        match self {
            Self::Delta => "a Delta table",
            Self::Iceberg => "an Iceberg table",
            Self::Hudi => "a Hudi table",
            Self::HiveAcid => "in a Hive ACID table",
            Self::SparkStream => "the output of a Spark stream",
            Self::DatabricksJob(_) => "the output of a Databricks job",
            Self::PendingWrite(_) => "the target of an unfinished write",
        }
    }
}

/// A folder, and the protocol that decides about the files in it at any depth.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Governed {
    pub(crate) folder: Path,
    pub(crate) protocol: Protocol,
}

impl Governed {
    /// What follows from there being something at `path`.
    pub(crate) fn shown_by(path: &Path) -> Option<Self> {
        let (name, last) = (path.filename()?, path.parts_count() - 1);
        path.parts().enumerate().find_map(|(depth, part)| {
            let part: &str = part.as_ref();
            let protocol = match part {
                DELTA_LOG => Protocol::Delta,
                HUDI_LOG => Protocol::Hudi,
                STREAM_LOG => Protocol::SparkStream,
                ICEBERG_LOG if depth + 1 == last && is_iceberg_metadata(name) => Protocol::Iceberg,
                _ if depth < last => is_acid(part, name).then_some(Protocol::HiveAcid)?,
                _ if name.starts_with(".hoodie_partition_metadata") => Protocol::Hudi,
                _ if is_job_marker(name) => Protocol::DatabricksJob(path.clone()),
                _ if pending_write::is_marker(name) => Protocol::PendingWrite(path.clone()),
                _ => return None,
            };
            let folder = path.parts().take(depth).collect();
            Some(Self { folder, protocol })
        })
    }

    /// What governs the folders above `path`, and perhaps others. It asks for one page at each
    /// place where a protocol keeps its log, all at once, and lists no folder whole.
    pub(crate) async fn above(store: &dyn ObjectStore, path: &Path) -> Result<Vec<Self>> {
        let parts: Vec<&str> = path.as_ref().split_terminator('/').collect();
        let mut pages = vec![];
        for depth in parts.len().saturating_sub(MAX_FOLDERS_ABOVE)..parts.len() {
            let folder: Path = path.parts().take(depth).collect();
            let page_of = |log: &str| store.list(Some(&folder.clone().join(log))).take(PAGE);
            pages.extend([page_of(DELTA_LOG), page_of(HUDI_LOG)]);
            // The others write only to partition folders, or in Iceberg to `data`.
            let is_partition = parts[depth..].iter().all(|part| part.contains('='));
            if is_partition || parts[depth] == "data" {
                pages.push(page_of(ICEBERG_LOG));
            }
            if is_partition {
                let offset = folder.clone().join(BEFORE_MARKERS);
                let markers = store.list_with_offset(Some(&folder), &offset);
                pages.extend([page_of(STREAM_LOG), markers.take(PAGE)]);
            }
        }
        let mut found = Self::shown_in(stream::select_all(pages)).await?;
        // A page may have some of a job's markers and lack others.
        found.retain(|it| !matches!(it.protocol, Protocol::DatabricksJob(_)));
        Ok(found)
    }

    /// The Delta log of `folder` itself, or else its Iceberg log.
    pub(crate) async fn table_format_in(
        store: &dyn ObjectStore,
        folder: &Path,
    ) -> Result<Option<Self>> {
        let log = |name: &str| store.list(Some(&folder.clone().join(name)));
        let pages = [log(DELTA_LOG).take(1), log(ICEBERG_LOG).take(PAGE)];
        let found = Self::shown_in(stream::select_all(pages)).await?;
        Ok(Self::table_formats(folder)
            .into_iter()
            .find(|log| found.contains(log)))
    }

    /// The logs that would make `folder` a table of their own.
    pub(crate) fn table_formats(folder: &Path) -> [Self; 2] {
        [Protocol::Delta, Protocol::Iceberg].map(|protocol| Self {
            folder: folder.clone(),
            protocol,
        })
    }

    async fn shown_in(
        mut objects: impl Stream<Item = object_store::Result<ObjectMeta>> + Unpin,
    ) -> Result<Vec<Self>> {
        let mut found = vec![];
        while let Some(object) = objects.next().await {
            match object {
                Ok(object) => found.extend(Self::shown_by(&object.location)),
                Err(error) if is_outage(&error) => return Err(error.into()),
                // Access may be granted by prefix, and not every store lists.
                Err(_) => {}
            }
        }
        Ok(found)
    }
}

fn is_outage(error: &Error) -> bool {
    let Error::Generic { source, .. } = error else {
        return false;
    };
    let kind = source.downcast_ref::<io::Error>().map(io::Error::kind);
    kind == Some(io::ErrorKind::NotConnected)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `v3.metadata.json` or `00003-ID.metadata.json`. Thousands of manifests may sort before those.
pub(crate) fn is_iceberg_metadata(name: &str) -> bool {
    if let Some(stem) = name.strip_suffix(".avro") {
        let is_manifest = |(id, number): (&str, &str)| id.len() == 36 && is_number(number);
        let snapshot = stem
            .strip_prefix("snap-")
            .and_then(|rest| rest.split_once('-'));
        return stem.rsplit_once("-m").is_some_and(is_manifest)
            || snapshot.is_some_and(|(id, _)| is_number(id));
    }
    let version = name.split(['.', '-']).next().unwrap_or_default();
    let is_version = version.strip_prefix('v').is_some_and(is_number)
        || (version.len() == 5 && is_number(version));
    name == "version-hint.text" || (is_version && name.contains(".metadata.json"))
}

/// `base_0000005_v0000021` or `delta_0000006_0000006_0000`. Hive pads to seven digits, which tells
/// these from `base_2024` and `delta_20240101_20240102`.
fn is_acid(folder: &str, file: &str) -> bool {
    let (ids, count) = match folder.trim_start_matches("delete_").split_once('_') {
        Some(("base", ids)) => (ids, 1),
        Some(("delta", ids)) => (ids, 2),
        _ => return false,
    };
    let is_sure = folder.starts_with("delete_delta_")
        || file.starts_with("bucket_000")
        || file == "_orc_acid_version";
    let is_id = |id: &&str| is_number(id) && (is_sure || id.len() == 7);
    ids.split('_').take_while(is_id).count() >= count
}

fn is_job_marker(name: &str) -> bool {
    let job = name
        .strip_prefix(JOB_STARTED)
        .or(name.strip_prefix(JOB_COMMITTED));
    job.is_some_and(|job| is_number(job.trim_start_matches("vacuum")))
}
