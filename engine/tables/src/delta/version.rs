//! One version of a Delta table, kept between queries.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::Array;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::Expr;
use delta_kernel::{Snapshot, SnapshotRef};
use futures::{StreamExt, TryStreamExt, stream};
use nearside_physical_plans::{
    FileFilter, FileStatistics, LogEntry, SnapshotFile, Store, TableColumns,
};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::deletes::DeletionVector;
use super::files::{Files, Run};
use super::kernel::Kernel;
use super::listing::LogFile;
use super::schema::Layout;
use crate::versioned::{LiveFiles, TableVersion};

/// What has been read of a version.
#[derive(Debug)]
pub(super) struct State {
    /// What it is remembered as.
    name: String,
    pub(super) snapshot: SnapshotRef,
    /// Tells it from the same version of another table in the same place.
    last_file: LogFile,
    layout: Arc<Layout>,
    /// Not read for a statement that needs only the columns.
    files: OnceCell<Arc<Files>>,
    /// Those of an earlier version, until `files` have been made from them.
    earlier_files: Mutex<Option<Arc<Files>>>,
}

/// What the log says now about a version that has been read.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Newest,
    Behind,
    /// Its commit has been cleaned up, or the table has been deleted or replaced.
    Gone,
}

fn is_defined_alike(one: &Snapshot, other: &Snapshot) -> bool {
    let (one, other) = (one.table_configuration(), other.table_configuration());
    one.metadata() == other.metadata() && one.protocol() == other.protocol()
}

impl State {
    /// Remembers `snapshot`, which `kernel` has just read. It may follow on `earlier`.
    pub(super) fn keep(
        kernel: &Kernel,
        name: &str,
        snapshot: SnapshotRef,
        earlier: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>> {
        let unchanged = earlier.filter(|it| it.snapshot.version() == snapshot.version());
        if let Some(unchanged) = unchanged {
            return Ok(unchanged.clone());
        }
        let last_file = (kernel.last_file_of(&snapshot))
            .ok_or_else(|| kernel.unreadable("it changed while it was being read"))?;
        // Queries that begin together then share one replay of the log.
        let concurrent = kernel.storage().recall::<Self>(&[name]);
        if let Some(concurrent) = concurrent.filter(|it| it.last_file == last_file) {
            return Ok(concurrent);
        }
        let earlier = earlier.filter(|it| is_defined_alike(&it.snapshot, &snapshot));
        let state = Arc::new(Self {
            name: name.to_owned(),
            last_file,
            layout: earlier.map_or_else(|| Arc::new(Layout::of(&snapshot)), |it| it.layout.clone()),
            files: OnceCell::new(),
            earlier_files: Mutex::new(earlier.and_then(|it| it.held_files())),
            snapshot,
        });
        state.remember(kernel);
        Ok(state)
    }

    fn held_files(&self) -> Option<Arc<Files>> {
        (self.files.get().cloned()).or_else(|| self.earlier_files.lock().clone())
    }

    fn remember(self: &Arc<Self>, kernel: &Kernel) {
        let columns = self.layout.logged.len() * 1024;
        let files = self.held_files().map_or(0, |files| files.bytes());
        let bytes = self.snapshot.estimated_owned_heap_size_bytes() + columns + files;
        (kernel.storage()).remember(&[self.name.as_str()], self.clone(), bytes);
    }

    /// Takes one listing, which begins at the version's own commit.
    pub(super) async fn standing(&self, kernel: &Kernel) -> Result<Standing> {
        let version = self.last_file.version;
        let files = kernel.list(version, version).await?;
        Ok(match files.contains(&self.last_file) {
            false => Standing::Gone,
            true if files.iter().any(|file| file.version > version) => Standing::Behind,
            true => Standing::Newest,
        })
    }

    async fn files(self: &Arc<Self>, kernel: &Kernel) -> Result<Arc<Files>> {
        if let Some(files) = self.files.get() {
            return Ok(files.clone());
        }
        let files = self.files.get_or_try_init(|| self.replay(kernel)).await?;
        self.earlier_files.lock().take();
        // It weighs more now.
        let kept = kernel.storage().recall::<Self>(&[self.name.as_str()]);
        if kept.is_none_or(|kept| Arc::ptr_eq(&kept, self)) {
            self.remember(kernel);
        }
        Ok(files.clone())
    }

    async fn replay(&self, kernel: &Kernel) -> Result<Arc<Files>> {
        let earlier = self.held_files();
        let read = Files::read(kernel, self.snapshot.clone(), self.layout.clone(), earlier).await;
        if let Ok(files) = read
            && self.standing(kernel).await? != Standing::Gone
        {
            return Ok(Arc::new(files));
        }
        // The log was listed a while ago, and a newer checkpoint may have replaced its files.
        let again = kernel.at_version(self.snapshot.version()).await?;
        if !is_defined_alike(&again, &self.snapshot) {
            return Err(kernel.unreadable("the table was replaced during the query; run it again"));
        }
        let files = Files::read(kernel, again, self.layout.clone(), None).await?;
        Ok(Arc::new(files))
    }
}

#[derive(Debug)]
pub(super) struct DeltaVersion {
    kernel: Kernel,
    state: Arc<State>,
    /// Tells the table's files from those that another table had at the same paths.
    tag: String,
}

impl DeltaVersion {
    pub(super) fn new(kernel: Kernel, state: Arc<State>) -> Self {
        let table = state.snapshot.table_configuration().metadata();
        let tag = format!("{}-{}", table.id(), table.created_time().unwrap_or(0));
        Self { kernel, state, tag }
    }

    /// Parses the statistics that `filter` will ask for, on all cores and off the async threads.
    async fn prepare(&self, files: &Files, filter: &FileFilter) -> Result<()> {
        let mut columns = BTreeSet::<usize>::new();
        filter.any(0, |scan| {
            let named = scan.filters().iter().flat_map(Expr::column_refs);
            columns.extend(named.filter_map(|it| self.state.layout.positions.get(&it.name)));
            vec![]
        });
        let mut jobs = vec![];
        for run in &files.runs {
            if !columns.iter().all(|&column| run.statistics.has(column)) {
                let (statistics, columns) = (run.statistics.clone(), columns.clone());
                let parse = move || {
                    for column in columns {
                        statistics.of(column);
                    }
                };
                jobs.push(async move { tokio::task::spawn_blocking(parse).await });
            }
        }
        if jobs.is_empty() {
            return Ok(());
        }
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let done = stream::iter(jobs).buffer_unordered(cores).boxed();
        let done = done.try_collect::<Vec<()>>().await;
        done.map(drop)
            .map_err(|_| exec_datafusion_err!("the statistics of {} are damaged", self.table()))
    }

    fn table(&self) -> &str {
        &self.kernel.storage().table
    }

    fn file(&self, run: &Run, index: usize) -> Result<SnapshotFile> {
        let file = run.file(index)?;
        let location = self.kernel.root().resolve(file.path)?;
        let deletes = match file.deletion_vector {
            Some(logged) => DeletionVector::of(&self.kernel, &self.tag, &logged)?,
            None => None,
        };
        let tag = format!("{}-{}", self.tag, file.modified);
        let entry = |store| LogEntry {
            store,
            constants: file.constants,
            statistics: run.statistics.clone(),
            index,
            deletes,
        };
        (self.kernel.storage()).file(&location, file.size, &tag, entry)
    }
}

#[async_trait]
impl TableVersion for DeltaVersion {
    fn columns(&self) -> &Arc<TableColumns> {
        &self.state.layout.columns
    }

    fn store(&self) -> Result<Arc<Store>> {
        self.kernel.storage().store(&self.kernel.root().log())
    }

    async fn files(&self, filter: &FileFilter) -> Result<LiveFiles> {
        let all = self.state.files(&self.kernel).await?;
        self.prepare(&all, filter).await?;
        let (mut files, mut skipped_rows) = (vec![], 0_u64);
        for run in &all.runs {
            let (statistics, rows) = (&run.statistics, run.statistics.rows());
            let kept = filter.any(rows.len(), |scan| {
                scan.keeps(rows, |column| statistics.bounds(column))
            });
            for (index, is_kept) in kept.into_iter().enumerate() {
                if is_kept {
                    files.push(self.file(run, index)?);
                } else if rows.is_valid(index) {
                    skipped_rows = skipped_rows.saturating_add(rows.value(index));
                }
            }
        }
        Ok(LiveFiles {
            files,
            skipped_rows,
        })
    }
}
