//! Calls the Delta kernel, which blocks, and puts its errors into plain words.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{
    DataFusionError, Result, exec_datafusion_err, plan_datafusion_err, plan_err,
};
use datafusion::parquet::errors::ParquetError;
use delta_kernel::{KernelError, KernelResult, Snapshot, SnapshotRef};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::engine::{Listed, LogEngine, Runtime};
use super::listing::{LogFile, list_log};
use super::paths::TableRoot;
use super::spellings::Spellings;
use crate::Location;
use crate::versioned::LogStorage;

/// The kernel for one table. It is cheap to make and to clone.
#[derive(Debug, Clone)]
pub(super) struct Kernel {
    storage: LogStorage,
    root: Arc<TableRoot>,
    listed: Listed,
}

impl Kernel {
    pub(super) fn new(storage: LogStorage, root: Location) -> Self {
        Self {
            storage,
            root: Arc::new(TableRoot::new(root)),
            listed: Listed::default(),
        }
    }

    pub(super) fn storage(&self) -> &LogStorage {
        &self.storage
    }

    /// The table's folder. The kernel knows it only by its `url`.
    pub(super) fn root(&self) -> &TableRoot {
        &self.root
    }

    /// As [`list_log`].
    pub(super) async fn list(&self, first: u64, last: u64) -> Result<Vec<LogFile>> {
        list_log(&self.storage, &self.root.log(), first, last).await
    }

    /// Runs `call` on a blocking thread. A panic becomes an error. Dropping the future ends its reading.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        call: impl FnOnce(&LogEngine) -> KernelResult<T> + Send + 'static,
    ) -> Result<T> {
        let stop = CancellationToken::new();
        let stop_on_drop = stop.clone().drop_guard();
        let engine = LogEngine {
            stop,
            storage: self.storage.clone(),
            root: self.root.clone(),
            runtime: Arc::new(Runtime(Handle::current())),
            listed: self.listed.clone(),
            spellings: Arc::new(Spellings::new(self.root.clone())),
        };
        let outcome = SpawnedTask::spawn_blocking(move || call(&engine)).await;
        stop_on_drop.disarm();
        match outcome {
            Ok(result) => result.map_err(|error| self.error(error)),
            Err(error) if error.is_panic() => Err(self.unreadable("it is damaged")),
            Err(_) => Err(self.unreadable("the session is ending")),
        }
    }

    /// The newest version, or `None` if the log is empty or missing. Of a table that was `earlier`
    /// and has not been replaced, it reads only the commits since.
    pub(super) async fn newest(&self, earlier: Option<SnapshotRef>) -> Result<Option<SnapshotRef>> {
        let url = self.root().url.clone();
        self.run(move |engine| {
            let built = match earlier {
                Some(earlier) => Snapshot::builder_from(earlier).build(engine),
                None => Snapshot::builder_for(url).build(engine),
            };
            match built {
                Err(KernelError::EmptyLog) => Ok(None),
                built => whole(built?).map(Some),
            }
        })
        .await
    }

    pub(super) async fn at_version(&self, version: u64) -> Result<SnapshotRef> {
        let url = self.root().url.clone();
        let build = move |engine: &LogEngine| {
            let builder = Snapshot::builder_for(url).at_version(version);
            whole(builder.build(engine)?)
        };
        let error = match self.run(build).await {
            Ok(snapshot) => return Ok(snapshot),
            Err(error) => error,
        };
        let table = &self.root().location;
        let files = self.list(0, u64::MAX).await?;
        let is_start = |file: &&LogFile| {
            (file.version == 0 && file.is_commit()) || file.name().contains(".checkpoint.")
        };
        let oldest = files.iter().find(is_start).map(|file| file.version);
        match (oldest, files.last().map(|file| file.version)) {
            (_, Some(newest)) if version > newest => {
                plan_err!("{table} has no version {version}; its newest is {newest}")
            }
            (Some(oldest), _) if version < oldest => plan_err!(
                "version {version} of {table} has been cleaned out of its log; the oldest that can be read is {oldest}"
            ),
            _ => Err(error),
        }
    }

    /// The commit that made `snapshot`, or else its checkpoint, as this kernel listed it.
    pub(super) fn last_file_of(&self, snapshot: &Snapshot) -> Option<LogFile> {
        let files = &snapshot.log_segment().listed;
        let mut files = (files.latest_commit_file.iter()).chain(&files.checkpoint_parts);
        let last = files.find(|file| file.version == snapshot.version())?;
        self.listed.lock().get(&last.filename).cloned()
    }

    pub(super) fn error(&self, error: KernelError) -> DataFusionError {
        let cause = match error {
            KernelError::Backtraced { source, .. } => return self.error(*source),
            KernelError::ObjectStore(error) => return error.into(),
            KernelError::GenericError { source } => match source.downcast::<DataFusionError>() {
                Ok(ours) => return *ours,
                Err(other) => other.to_string(),
            },
            KernelError::MaxCatalogVersion(_) => {
                return self.unsupported("the feature catalogManaged (commits kept in a catalog)");
            }
            KernelError::Unsupported(message) => {
                let reader = message.strip_prefix("Unsupported minimum reader version ");
                let feature = (message.strip_prefix("Feature '"))
                    .and_then(|rest| Some(rest.split_once("' is not supported")?.0));
                match (reader, feature) {
                    (Some(version), _) => {
                        return self.unsupported(&format!("reader version {version}"));
                    }
                    (_, Some(name)) => return self.unsupported(&format!("the feature {name}")),
                    _ => message,
                }
            }
            KernelError::Generic(message) | KernelError::InternalError(message) => message,
            KernelError::InvalidCheckpoint(message) if message.contains("_last_checkpoint") => {
                "_last_checkpoint names a checkpoint that is missing or incomplete".to_owned()
            }
            KernelError::FileNotFound(path) => format!("{path} is missing"),
            KernelError::MissingVersion(version) => format!("version {version} is missing"),
            KernelError::Parquet(ParquetError::External(error)) => error.to_string(),
            KernelError::Parquet(error) => format!("a checkpoint is damaged: {error}"),
            KernelError::Arrow(error) => format!("it is damaged: {error}"),
            other => other.to_string(),
        };
        // The kernel quotes whole actions and schemas.
        let cause = self
            .root()
            .with_real_urls(cause.lines().next().unwrap_or_default());
        self.unreadable(
            cause
                .chars()
                .take(400)
                .collect::<String>()
                .trim_end_matches('.'),
        )
    }

    pub(super) fn unreadable(&self, cause: &str) -> DataFusionError {
        let table = &self.root().location;
        exec_datafusion_err!("cannot read the log of the Delta table {table}: {cause}")
    }

    pub(super) fn unsupported(&self, what: &str) -> DataFusionError {
        let table = &self.root().location;
        plan_datafusion_err!(
            "the Delta table {table} needs {what}, which Nearside does not support"
        )
    }
}

/// The kernel takes the first commit that is left for the table's first, and so loses older files.
fn whole(snapshot: SnapshotRef) -> KernelResult<SnapshotRef> {
    let log = snapshot.log_segment();
    let first = log.listed.ascending_commit_files.first();
    match first.map(|commit| commit.version) {
        Some(first @ 1..) if log.checkpoint_version.is_none() => {
            Err(KernelError::Generic(format!(
                "the commits before version {first} are missing, and no checkpoint has their files"
            )))
        }
        _ => Ok(snapshot),
    }
}
