//! Where a statement writes, and which of the files there are in its way.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::{Result, plan_err};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use nearside_physical_plans::{ColumnMapping, Store};
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::destination::{Destination, NewFile, Spread};
use super::options::WriteMode;
use crate::kind::FileKind;
use crate::members::Extent;
use crate::objects::{FileSearch, REQUESTS_AT_ONCE, WantedFiles};
use crate::partitions::partition_values;
use crate::protocol::{Governed, Protocol};
use crate::{Lake, Location};

/// The compressions of text that only a declared table reads.
const COMPRESSIONS: [&str; 3] = [".bz2", ".xz", ".zst"];

pub(crate) struct Target {
    pub(crate) lake: Arc<Lake>,
    pub(crate) location: Location,
    /// Reads the folders that are there.
    pub(crate) mapping: ColumnMapping,
    /// If not, it is a folder.
    pub(crate) is_file: bool,
    pub(crate) mode: WriteMode,
    /// Of the new files.
    pub(crate) kind: FileKind,
    /// The table's files, for `INSERT`. `COPY` takes a folder as a query would find it.
    pub(crate) table: Option<WantedFiles>,
    /// The outermost first: each column's position among the rows' and its name in the folders.
    pub(crate) partitions: Vec<(usize, Field)>,
}

/// What a folder has.
#[derive(Default)]
pub(super) struct Contents {
    /// Each with its kind, unless that is unknown.
    pub(super) files: Vec<(Path, Option<FileKind>)>,
    /// Those of the writes that have not ended.
    pub(super) markers: BTreeSet<Path>,
}

/// The values of a file's partition, spelled alike however its folders spell them.
type Partition = Vec<Option<String>>;

/// The part of a folder that a write replaces.
pub(super) enum Replaced {
    Nothing,
    Partitions(HashSet<Partition>),
    All,
}

impl Destination for Target {
    fn spread(&self) -> Spread {
        match (self.is_file, self.partitions.is_empty()) {
            (true, _) => Spread::OneFile,
            (false, true) => Spread::Folder,
            (false, false) => Spread::Partitions,
        }
    }

    fn is_local(&self) -> bool {
        self.location.local_path().is_some()
    }

    fn new_file(&self, folders: &str, name: &str) -> Result<NewFile> {
        let (base, watcher) = (&self.location.path, None);
        let path = match self.is_file {
            true => base.clone(),
            // `join` would escape the folders' names once more.
            false => Path::parse(format!("{base}/{folders}{name}"))?,
        };
        Ok(NewFile { path, watcher })
    }
}

impl Target {
    pub(super) fn store(&self) -> Result<Arc<Store>> {
        self.lake.stores.store(&self.location.store)
    }

    /// Refuses, before any row is computed, what is sure to fail or to do harm.
    pub(super) async fn check(&self) -> Result<()> {
        let path = &self.location.path;
        if let Some(real) = self.location.real_path().filter(|real| real != path) {
            self.check_above(&real).await?;
        }
        if self.is_file {
            return self.check_above(path).await;
        }
        // An `INSERT` has listed its table already.
        if self.table.is_none() {
            self.check_files(&self.contents().await?)?;
        }
        Ok(())
    }

    async fn check_above(&self, path: &Path) -> Result<()> {
        let store = self.store()?;
        let above = Governed::above(store.objects().as_ref(), path).boxed();
        let mut above = above.await?;
        above.retain(|governed| path.prefix_matches(&governed.folder));
        self.markers_among(above).map(drop)
    }

    /// A file in a linked folder may be another table's too.
    pub(super) fn check_removable(&self, file: &Path) -> Result<()> {
        if let Some(folder) = file
            .parent()
            .and_then(|it| self.location.at(it).real_path())
            && let Some(root) = self.location.real_path()
            && !folder.prefix_matches(&root)
        {
            return plan_err!(
                "cannot replace {}, which a symbolic link puts outside {}; remove the link first",
                self.location.at(file.clone()),
                self.location
            );
        }
        Ok(())
    }

    pub(super) fn check_files(&self, contents: &Contents) -> Result<()> {
        let (location, files) = (&self.location, &contents.files);
        let is_alike =
            |kind: &FileKind| *kind == self.kind || (kind.is_scanned() && self.kind.is_scanned());
        let mut kinds = files.iter().filter_map(|(_, kind)| *kind);
        match (self.mode, kinds.find(|kind| !is_alike(kind))) {
            (WriteMode::Create, _) if !files.is_empty() => plan_err!(
                "{location} already has data files; add to them with OPTIONS (append true), or replace them with OPTIONS (overwrite true)"
            ),
            (WriteMode::CreateFromFrame, _) if !files.is_empty() => plan_err!(
                "{location} already has data files; add to them or replace them with write_table, which can append and overwrite"
            ),
            (WriteMode::Append | WriteMode::OverwritePartitions, Some(other)) => plan_err!(
                "{location} has .{} files, which make no table with .{} files",
                other.extension(),
                self.kind.extension()
            ),
            (WriteMode::OverwritePartitions, None) => {
                let mut data = files.iter().filter(|(_, kind)| kind.is_some());
                match data.find(|(file, _)| self.partition_of(file).is_none()) {
                    Some((file, _)) => plan_err!(
                        "cannot overwrite partitions, since {} is not partitioned as the new rows are",
                        location.at(file.clone())
                    ),
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// The files that a query reads now, and those that it would read beside the new ones.
    pub(super) async fn contents(&self) -> Result<Contents> {
        let first = self.table.unwrap_or(WantedFiles::Scanned);
        let mut contents = self.list(first).await?;
        if self.table.is_none() {
            let mut others = self.list(WantedFiles::Unscanned).await?;
            let is_own = |file: &(Path, Option<FileKind>)| file.1 == Some(self.kind);
            if contents.files.iter().any(|(_, kind)| kind.is_some())
                || others.files.iter().any(is_own)
            {
                others.files.retain(is_own);
            }
            contents.files.extend(others.files);
            contents.markers.extend(others.markers);
        }
        Ok(contents)
    }

    async fn list(&self, wanted: WantedFiles) -> Result<Contents> {
        let (store, location) = (self.store()?, &self.location);
        let search = FileSearch {
            store: &store,
            location,
            wanted,
        };
        let found = search.members(Extent::All).boxed().await?;
        let paths: Vec<Path> = found.files.into_iter().map(|it| it.0.location).collect();
        if paths.contains(&location.path) {
            return plan_err!("cannot write files into {location}, which is itself a file");
        }
        let files = stream::iter(paths).map(|file| self.with_kind(&store, file, wanted));
        let files = files.buffer_unordered(REQUESTS_AT_ONCE).boxed();
        Ok(Contents {
            markers: self.markers_among(found.governed.into_iter().collect())?,
            files: files.try_collect().await?,
        })
    }

    /// A listing takes any unknown name for Parquet, but that is no reason to remove a file.
    async fn with_kind(
        &self,
        store: &Store,
        file: Path,
        wanted: WantedFiles,
    ) -> Result<(Path, Option<FileKind>)> {
        let name = file.filename().unwrap_or_default();
        let plain = COMPRESSIONS.iter().find_map(|end| name.strip_suffix(end));
        let named = FileKind::of(plain.unwrap_or(name)).map(|(kind, _)| kind);
        let kind = match wanted {
            WantedFiles::Declared(kind) => Some(kind),
            _ if named.is_some() => named,
            _ => {
                let start = store.objects().get_range(&file, 0..4).await?;
                (&start[..] == b"PAR1").then_some(FileKind::Parquet)
            }
        };
        Ok((file, kind))
    }

    /// Fails if there is any other protocol than our own.
    fn markers_among(&self, governed: Vec<Governed>) -> Result<BTreeSet<Path>> {
        let marker = |Governed { folder, protocol }| match protocol {
            Protocol::PendingWrite(marker) => Ok(marker),
            other => plan_err!(
                "{} is {}, and a write would ignore its record of committed files",
                self.location.at(folder),
                other.description()
            ),
        };
        governed.into_iter().map(marker).collect()
    }

    fn partition_of(&self, file: &Path) -> Option<Partition> {
        let folders = partition_values(self.location.segments_below(file)?.split_last()?.1);
        let value = |(_, column): &(usize, Field)| {
            let value = self.mapping.folder_value(&folders, column);
            let value = value.ok()??;
            Some((!value.is_null()).then(|| value.to_string()))
        };
        self.partitions.iter().map(value).collect()
    }

    /// What a write of the files `added` replaces.
    pub(super) fn replaced_by(&self, added: &[Path]) -> Replaced {
        match self.mode {
            WriteMode::Append => Replaced::Nothing,
            WriteMode::OverwritePartitions => {
                let partitions = added.iter().filter_map(|file| self.partition_of(file));
                Replaced::Partitions(partitions.collect())
            }
            _ => Replaced::All,
        }
    }

    pub(super) fn is_in(&self, part: &Replaced, file: &Path) -> bool {
        match part {
            Replaced::Nothing => false,
            Replaced::Partitions(all) => {
                self.partition_of(file).is_some_and(|it| all.contains(&it))
            }
            Replaced::All => file.prefix_matches(&self.location.path),
        }
    }
}
