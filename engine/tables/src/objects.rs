//! Which objects of a store belong to a table.

use datafusion::common::{Result, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use nearside_physical_plans::{PartitionValues, Store};
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta, ObjectStoreExt};

use crate::Location;
use crate::folder_filter::FolderFilter;
use crate::kind::FileKind;
use crate::partitions::partition_values;

/// A file, and the columns that its folders give it.
pub(crate) type Listed = (ObjectMeta, PartitionValues);

const LISTINGS_AT_ONCE: usize = 32;
/// One request lists a thousand files, so a folder's subfolders are listed one by one only
/// if a filter leaves this many at most, or this small a part of them.
const FEW_FOLDERS: usize = 16;
/// What lies beside data files. Any other file in a table's folder must be
/// Parquet, so that none is left out silently.
const OTHER_FORMATS: [&str; 18] = [
    "arrow", "feather", "avro", "crc", "csv", "gz", "json", "jsonl", "log", "md", "ndjson", "orc",
    "sql", "tmp", "tsv", "txt", "yaml", "yml",
];

pub(crate) fn is_other_format(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    !name.contains(".parquet.gz")
        && name
            .rsplit_once('.')
            .is_some_and(|(_, end)| OTHER_FORMATS.contains(&end))
}

/// Writers keep markers and unfinished work under such names.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with("_$folder$")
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

impl FileSearch<'_> {
    fn is_wanted(&self, name: &str) -> bool {
        match (self.wanted, FileKind::of(name)) {
            (WantedFiles::Scanned, _) => !is_other_format(name),
            (WantedFiles::Unscanned, _) => FileKind::unscanned(name).is_some(),
            (WantedFiles::Declared(declared), Some((kind, _))) => {
                kind == declared || self.location.glob.is_some()
            }
            (WantedFiles::Declared(_), None) => !name.ends_with(".crc") && !name.ends_with(".md"),
        }
    }

    pub(crate) async fn all(&self) -> Result<Vec<Listed>> {
        Ok(self
            .unless_partitioned_beyond(usize::MAX)
            .await?
            .unwrap_or_default())
    }

    /// Gives up at `most` files if they are in partition folders.
    /// A name with an extension is tried as a file first, and any other as a folder.
    pub(crate) async fn unless_partitioned_beyond(
        &self,
        most: usize,
    ) -> Result<Option<Vec<Listed>>> {
        let (store, location) = (self.store.objects(), self.location);
        let may_be_file = location.glob.is_none() && location.path.filename().is_some();
        let as_file = async || match store.head(&location.path).await {
            Ok(meta) => Ok(vec![(meta, vec![])]),
            Err(object_store::Error::NotFound { .. }) => Ok(vec![]),
            Err(error) => Result::<_>::Err(error.into()),
        };
        // A web server has no folders.
        let is_web = location.store.as_str().starts_with("http");
        let file_first = may_be_file && (is_web || location.path.extension().is_some());
        if file_first && let found @ [_] = as_file().await?.as_slice() {
            return Ok(Some(found.to_vec()));
        }

        let mut found = vec![];
        let mut listing = store.list(Some(&location.path));
        while let Some(meta) = listing.try_next().await? {
            if let Some(file) = self.admit(meta)? {
                if found.len() >= most && !file.1.is_empty() && location.glob.is_none() {
                    return Ok(None);
                }
                found.push(file);
            }
        }
        match found.is_empty() && may_be_file && !file_first {
            true => as_file().await.map(Some),
            false => Ok(Some(found)),
        }
    }

    /// Lists no folder that `filter` rules out, unless that takes fewer requests.
    pub(crate) async fn matching(&self, filter: &FolderFilter) -> Result<Vec<Listed>> {
        let (mut found, mut folders) = (vec![], vec![self.location.path.clone()]);
        while !folders.is_empty() {
            let steps =
                stream::iter(std::mem::take(&mut folders)).map(|folder| self.step(folder, filter));
            let mut steps = steps.buffer_unordered(LISTINGS_AT_ONCE).boxed();
            while let Some(step) = steps.try_next().await? {
                for meta in step.objects {
                    found.extend(self.admit(meta)?.filter(|(_, values)| filter.keeps(values)));
                }
                folders.extend(step.common_prefixes);
            }
        }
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
        Ok(ListResult {
            objects: self
                .store
                .objects()
                .list(Some(&folder))
                .try_collect()
                .await?,
            common_prefixes: vec![],
        })
    }

    /// What lies directly in `folder`, without hidden folders.
    pub(crate) async fn inside(&self, folder: &Path) -> Result<ListResult> {
        let mut inside = self
            .store
            .objects()
            .list_with_delimiter(Some(folder))
            .await?;
        for folder in &inside.common_prefixes {
            self.refuse_table_format(folder.filename().unwrap_or_default(), "")?;
        }
        inside
            .common_prefixes
            .retain(|inner| inner != folder && !inner.filename().is_some_and(is_hidden));
        Ok(inside)
    }

    pub(crate) fn values_of(&self, folder: &Path) -> PartitionValues {
        partition_values(&self.location.segments_below(folder).unwrap_or_default())
    }

    pub(crate) fn admit(&self, meta: ObjectMeta) -> Result<Option<Listed>> {
        let segments = self
            .location
            .segments_below(&meta.location)
            .unwrap_or_default();
        let Some((name, folders)) = segments.split_last() else {
            return Ok(None);
        };
        if let Some(folder) = folders.last() {
            self.refuse_table_format(folder, name)?;
        }
        // Folder markers, and what Hive and Spark leave for a task without rows.
        let is_data = meta.size > 0
            && self.is_wanted(name)
            && !segments.iter().any(|segment| is_hidden(segment));
        Ok(is_data.then(|| (meta, partition_values(folders))))
    }

    pub(crate) fn refuse_table_format(&self, folder: &str, file: &str) -> Result<()> {
        let format = match folder {
            "_delta_log" => "a Delta",
            ".hoodie" => "a Hudi",
            "metadata" if file.ends_with(".metadata.json") => "an Iceberg",
            _ => return Ok(()),
        };
        plan_err!(
            "{} is {format} table, whose files include deleted rows; export it as plain Parquet to read it",
            self.location
        )
    }
}
