//! Lists a location, and tells data files from other objects by their names.

use std::collections::BTreeSet;

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use nearside_physical_plans::{PartitionValues, Store};
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta};

use crate::Location;
use crate::folder_filter::FolderFilter;
use crate::kind::FileKind;
use crate::partitions::partition_values;
use crate::protocol::{Governed, PAGE};

/// A file, and the columns that its folders give it.
pub(crate) type Listed = (ObjectMeta, PartitionValues);

pub(crate) const REQUESTS_AT_ONCE: usize = 32;
/// One request lists a thousand files, so a folder's subfolders are listed one by one only
/// if a filter leaves this many at most, or this small a part of them.
const FEW_FOLDERS: usize = 16;
/// What lies beside data files. Any other file in a table's folder must be
/// Parquet, so that none is left out silently.
const OTHER_FORMATS: [&str; 18] = [
    "arrow", "feather", "avro", "crc", "csv", "gz", "json", "jsonl", "log", "md", "ndjson", "orc",
    "sql", "tmp", "tsv", "txt", "yaml", "yml",
];
/// The endings of a copy that is under way, and of a backup.
const LEFTOVERS: [&str; 15] = [
    "_copying_",
    "bak",
    "crdownload",
    "download",
    "filepart",
    "gstmp",
    "in-progress",
    "inprogress",
    "old",
    "orig",
    "part",
    "partial",
    "swp",
    "temp",
    "tmp",
];

fn ends_with_any(name: &str, endings: &[&str]) -> bool {
    let is_known = |ending: &str| endings.iter().any(|it| it.eq_ignore_ascii_case(ending));
    name.rsplit_once('.').is_some_and(|(_, end)| is_known(end))
}

pub(crate) fn is_other_format(name: &str) -> bool {
    ends_with_any(name, &OTHER_FORMATS) && !name.to_ascii_lowercase().contains(".parquet.gz")
}

/// Writers keep markers and unfinished work in files and folders with such names.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with("_$folder$")
}

/// Whether a file is half-written, or is what an editor or a desktop keeps for itself.
pub(crate) fn is_leftover(name: &str) -> bool {
    ends_with_any(name, &LEFTOVERS)
        || name.contains(".inprogress.")
        || name.starts_with("~$")
        || name.ends_with('~')
        || (name.starts_with('#') && name.ends_with('#'))
        || name.ends_with(":Zone.Identifier")
        || matches!(name, "Thumbs.db" | "desktop.ini")
}

/// The folders that `path` is in, from its own to the store's root.
pub(crate) fn folders_above(path: &Path) -> impl Iterator<Item = &str> {
    let path: &str = path.as_ref();
    let inner = path.rmatch_indices('/').map(move |(end, _)| &path[..end]);
    inner.chain([""])
}

/// A search of one location for the files whose names are wanted.
pub(crate) struct FileSearch<'a> {
    pub(crate) store: &'a Store,
    pub(crate) location: &'a Location,
    pub(crate) wanted: WantedFiles,
}

/// Which of the files in a folder are a table's.
#[derive(Clone, Copy)]
pub(crate) enum WantedFiles {
    /// All but those whose names show another format.
    Scanned,
    /// Those whose names show a format that the scan does not read.
    Unscanned,
    /// Those of a kind that a statement has named, and those whose names show none.
    Declared(FileKind),
}

/// What a search has met.
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) files: Vec<Listed>,
    pub(crate) governed: BTreeSet<Governed>,
    /// The folders that were seen on the way to a sample. Empty unless `files` are one.
    pub(crate) folders: Vec<PartitionValues>,
}

impl FileSearch<'_> {
    /// Gives up at `most` files if they are in partition folders. Stops early in a Delta or
    /// Iceberg table, whose files do not count.
    pub(crate) async fn unless_partitioned_beyond(&self, most: usize) -> Result<Option<Found>> {
        let (store, folder) = (self.store.objects().as_ref(), &self.location.path);
        let (mut found, mut listed) = (Found::default(), 0);
        let (mut listing, logs) = (store.list(Some(folder)), Governed::table_formats(folder));
        while let Some(meta) = listing.try_next().await? {
            self.note(meta, &mut found);
            listed += 1;
            if self.location.glob.is_none() {
                // The log may sort after a million files.
                if listed == PAGE {
                    (found.governed).extend(Governed::table_format_in(store, folder).await?);
                }
                if logs.iter().any(|log| found.governed.contains(log)) {
                    break;
                }
            }
            if found.files.len() > most && found.files.last().is_some_and(|it| !it.1.is_empty()) {
                return Ok(None);
            }
        }
        Ok(Some(found))
    }

    /// Lists no folder that `filter` rules out, unless that takes fewer requests.
    pub(crate) async fn matching(&self, filter: &FolderFilter) -> Result<Found> {
        let (mut found, mut folders) = (Found::default(), vec![self.location.path.clone()]);
        while !folders.is_empty() {
            let steps =
                stream::iter(std::mem::take(&mut folders)).map(|folder| self.step(folder, filter));
            let mut steps = steps.buffer_unordered(REQUESTS_AT_ONCE).boxed();
            while let Some(step) = steps.try_next().await? {
                folders.extend(self.note_all(step, &mut found));
            }
        }
        found.files.retain(|(_, values)| filter.keeps(values));
        Ok(found)
    }

    async fn step(&self, folder: Path, filter: &FolderFilter) -> Result<ListResult> {
        if !filter.is_settled_by(&self.values_of(&folder)) {
            let mut inside = self.inside(&folder).await?;
            let all = inside.common_prefixes.len();
            inside
                .common_prefixes
                .retain(|folder| filter.keeps(&self.values_of(folder)));
            if inside.common_prefixes.len() <= FEW_FOLDERS.max(all / FEW_FOLDERS) {
                return Ok(inside);
            }
        }
        let objects = self.store.objects().list(Some(&folder));
        Ok(ListResult {
            objects: objects.try_collect().await?,
            common_prefixes: vec![],
        })
    }

    /// What lies directly in `folder`.
    pub(crate) async fn inside(&self, folder: &Path) -> Result<ListResult> {
        let store = self.store.objects();
        let mut inside = store.list_with_delimiter(Some(folder)).await?;
        inside.common_prefixes.retain(|inner| inner != folder);
        Ok(inside)
    }

    /// Returns the folders that may have data.
    pub(crate) fn note_all(&self, listed: ListResult, found: &mut Found) -> Vec<Path> {
        for meta in listed.objects {
            self.note(meta, found);
        }
        let (hidden, folders): (Vec<Path>, Vec<Path>) = listed
            .common_prefixes
            .into_iter()
            .partition(|folder| folder.filename().is_some_and(is_hidden));
        found
            .governed
            .extend(hidden.iter().filter_map(Governed::shown_by));
        folders
    }

    fn note(&self, meta: ObjectMeta, found: &mut Found) {
        found.governed.extend(Governed::shown_by(&meta.location));
        // Folder markers are empty, and so is what Hive and Spark leave for a task without rows.
        if meta.size > 0
            && let Some(values) = self.admit(&meta.location)
        {
            found.files.push((meta, values));
        }
    }

    pub(crate) fn values_of(&self, folder: &Path) -> PartitionValues {
        partition_values(&self.location.segments_below(folder).unwrap_or_default())
    }

    /// The values of its folders, if `file` has the name of one of the table's.
    pub(crate) fn admit(&self, file: &Path) -> Option<PartitionValues> {
        let segments = self.location.segments_below(file)?;
        let (name, folders) = segments.split_last()?;
        let is_data = self.is_wanted(name) && !segments.iter().any(|segment| is_hidden(segment));
        is_data.then(|| partition_values(folders))
    }

    fn is_wanted(&self, name: &str) -> bool {
        let glob = self.location.glob.as_ref();
        // The pattern `*.bak` asks for backups.
        if is_leftover(name) && !glob.is_some_and(|glob| is_leftover(glob.as_str())) {
            return false;
        }
        match (self.wanted, FileKind::of(name)) {
            (WantedFiles::Scanned, _) => !is_other_format(name),
            (WantedFiles::Unscanned, _) => FileKind::unscanned(name).is_some(),
            (WantedFiles::Declared(declared), Some((kind, _))) => {
                kind == declared || glob.is_some()
            }
            (WantedFiles::Declared(_), None) => !ends_with_any(name, &["crc", "md"]),
        }
    }
}
