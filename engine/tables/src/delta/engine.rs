//! The kernel's I/O, with every file taken from the store that [`LogStorage::store`] allows for it.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use delta_kernel::engine::arrow_data::{ArrowEngineData, EngineDataArrowExt};
use delta_kernel::engine::arrow_expression::ArrowEvaluationHandler;
use delta_kernel::engine::arrow_utils::parse_json;
use delta_kernel::schema::SchemaRef;
use delta_kernel::{
    Engine, EngineData, EvaluationHandler, FileDataReadResultIterator, FileMeta, FileSlice,
    FilteredEngineData, JsonHandler, KernelError, KernelResult, KernelResultIterator,
    KernelResultIteratorStatic, ParquetFooter, ParquetHandler, PredicateRef, StorageHandler,
};
use delta_kernel_default_engine::executor::TaskExecutor;
use delta_kernel_default_engine::json::DefaultJsonHandler;
use delta_kernel_default_engine::parquet::DefaultParquetHandler;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use parking_lot::Mutex;
use tokio::runtime::{EnterGuard, Handle};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::listing::{LogFile, list_log, version_in};
use super::paths::{TableRoot, url_of};
use super::spellings::{Source, Spellings};
use crate::Location;
use crate::versioned::LogStorage;

/// How many files of a log are open at once.
const OPEN_FILES: NonZero<usize> = NonZero::new(64).unwrap();
const CHECKPOINT_BATCH_ROWS: NonZero<usize> = NonZero::new(8192).unwrap();

/// The files that the kernel has listed, by name, with the ETags that it does not keep.
pub(super) type Listed = Arc<Mutex<HashMap<String, LogFile>>>;

type Batch = KernelResult<Box<dyn EngineData>>;

/// Must be called on a blocking thread.
#[derive(Debug, Clone)]
pub(super) struct LogEngine {
    pub(super) stop: CancellationToken,
    pub(super) storage: LogStorage,
    pub(super) root: Arc<TableRoot>,
    pub(super) runtime: Arc<Runtime>,
    pub(super) listed: Listed,
    pub(super) spellings: Arc<Spellings>,
}

/// The query's own runtime, so that the kernel needs no thread of its own.
#[derive(Debug)]
pub(super) struct Runtime(pub(super) Handle);

impl TaskExecutor for Runtime {
    type Guard<'a> = EnterGuard<'a>;

    fn block_on<T>(&self, task: T) -> T::Output
    where
        T: Future + Send + 'static,
        T::Output: Send + 'static,
    {
        // The kernel reads while it writes a checkpoint, so these calls nest.
        tokio::task::block_in_place(|| self.0.block_on(task))
    }

    fn spawn<F>(&self, task: F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.0.spawn(task);
    }

    fn spawn_blocking<T, R>(&self, task: T) -> BoxFuture<'_, KernelResult<R>>
    where
        T: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        let running = self.0.spawn_blocking(task);
        running.map_err(KernelError::join_failure).boxed()
    }

    fn enter(&self) -> Self::Guard<'_> {
        self.0.enter()
    }
}

/// Carries an error of ours through the kernel.
fn carried(error: DataFusionError) -> KernelError {
    KernelError::generic_err(error)
}

fn file_meta(meta: &ObjectMeta) -> FileMeta {
    let modified = meta.last_modified.timestamp_millis();
    FileMeta::new(url_of(&meta.location), modified, meta.size)
}

impl LogEngine {
    fn objects(&self, location: &Location) -> KernelResult<Arc<dyn ObjectStore>> {
        let store = self.storage.store(location).map_err(carried)?;
        Ok(store.objects().clone())
    }

    fn open(&self, url: &Url) -> KernelResult<(Arc<dyn ObjectStore>, Path)> {
        let location = self.root.locate(url).map_err(carried)?;
        Ok((self.objects(&location)?, location.path))
    }

    /// The default handlers have one store each, and look only at the path of a URL.
    fn read_by_store(
        &self,
        files: &[FileMeta],
        source: Source,
        read: impl Fn(Arc<dyn ObjectStore>, &[FileMeta]) -> KernelResult<FileDataReadResultIterator>,
    ) -> KernelResult<FileDataReadResultIterator> {
        let mut groups: Vec<(Arc<dyn ObjectStore>, Vec<FileMeta>)> = vec![];
        for file in files {
            let (store, path) = self.open(&file.location)?;
            let file = FileMeta::new(url_of(&path), file.last_modified, file.size);
            match groups.last_mut() {
                Some((last, group)) if Arc::ptr_eq(last, &store) => group.push(file),
                _ => groups.push((store, vec![file])),
            }
        }
        let reads = groups.into_iter().map(|(store, files)| read(store, &files));
        let reads = reads.collect::<KernelResult<Vec<_>>>()?;
        let (spellings, stop) = (self.spellings.clone(), self.stop.clone());
        let unified = move |data: Batch| -> Batch {
            if stop.is_cancelled() {
                return Err(KernelError::generic("the statement was cancelled"));
            }
            let batch = spellings.unify(data.try_into_record_batch()?, source)?;
            Ok(Box::new(ArrowEngineData::new(batch)))
        };
        Ok(Box::new(reads.into_iter().flatten().map(unified)))
    }

    fn json(&self, store: Arc<dyn ObjectStore>) -> DefaultJsonHandler<Runtime> {
        DefaultJsonHandler::new(store, self.runtime.clone()).with_buffer_size(OPEN_FILES)
    }

    fn parquet(&self, store: Arc<dyn ObjectStore>) -> DefaultParquetHandler<Runtime> {
        DefaultParquetHandler::new(store, self.runtime.clone())
            .with_buffer_size(OPEN_FILES)
            .with_batch_size(CHECKPOINT_BATCH_ROWS)
    }

    fn read(&self, (url, range): FileSlice) -> KernelResult<Bytes> {
        let (store, path) = self.open(&url)?;
        let read = self.runtime.block_on(async move {
            match range {
                Some(range) => store.get_range(&path, range).await,
                None => store.get(&path).await?.bytes().await,
            }
        });
        Ok(read?)
    }

    fn list(&self, from: &Url) -> Result<Vec<LogFile>> {
        let from = self.root.locate(from)?;
        let first = from.path.filename().and_then(version_in).unwrap_or(0);
        let (storage, log) = (self.storage.clone(), self.root.log());
        (self.runtime).block_on(async move { list_log(&storage, &log, first, u64::MAX).await })
    }
}

impl Engine for LogEngine {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        Arc::new(ArrowEvaluationHandler {})
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(self.clone())
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

impl StorageHandler for LogEngine {
    /// The kernel lists nothing but the log, from a version on.
    fn list_from(&self, path: &Url) -> KernelResult<KernelResultIteratorStatic<FileMeta>> {
        let files = self.list(path).map_err(carried)?;
        let metas: Vec<_> = files.iter().map(|file| file_meta(&file.meta)).collect();
        let named = files.into_iter().map(|file| (file.name().to_owned(), file));
        self.listed.lock().extend(named);
        Ok(Box::new(metas.into_iter().map(Ok)))
    }

    fn read_files(&self, files: Vec<FileSlice>) -> KernelResult<KernelResultIteratorStatic<Bytes>> {
        let engine = self.clone();
        Ok(Box::new(files.into_iter().map(move |it| engine.read(it))))
    }

    fn copy_atomic(&self, from: &Url, to: &Url) -> KernelResult<()> {
        self.put(to, self.read((from.clone(), None))?, false)
    }

    fn put(&self, url: &Url, data: Bytes, overwrite: bool) -> KernelResult<()> {
        let (store, path) = self.open(url)?;
        let mode = match overwrite {
            true => PutMode::Overwrite,
            false => PutMode::Create,
        };
        let put = async move { store.put_opts(&path, data.into(), mode.into()).await };
        match self.runtime.block_on(put) {
            Ok(_) => Ok(()),
            Err(object_store::Error::AlreadyExists { path, .. }) => {
                Err(KernelError::FileAlreadyExists(path))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn head(&self, url: &Url) -> KernelResult<FileMeta> {
        let (store, path) = self.open(url)?;
        let head = async move { store.head(&path).await };
        Ok(FileMeta {
            location: url.clone(),
            ..file_meta(&self.runtime.block_on(head)?)
        })
    }

    fn delete(&self, url: &Url) -> KernelResult<()> {
        let (store, path) = self.open(url)?;
        let delete = async move { store.delete(&path).await };
        match self.runtime.block_on(delete) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl JsonHandler for LogEngine {
    fn parse_json(
        &self,
        texts: Box<dyn EngineData>,
        schema: SchemaRef,
    ) -> KernelResult<Box<dyn EngineData>> {
        parse_json(texts, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        predicate: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        self.read_by_store(files, Source::Commit, |store, files| {
            (self.json(store)).read_json_files(files, schema.clone(), predicate.clone())
        })
    }

    fn write_json_file(
        &self,
        url: &Url,
        data: KernelResultIterator<'_, FilteredEngineData>,
        overwrite: bool,
    ) -> KernelResult<u64> {
        let (store, path) = self.open(url)?;
        (self.json(store)).write_json_file(&url_of(&path), data, overwrite)
    }
}

impl ParquetHandler for LogEngine {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        predicate: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        self.read_by_store(files, Source::Checkpoint, |store, files| {
            (self.parquet(store)).read_parquet_files(files, schema.clone(), predicate.clone())
        })
    }

    fn write_parquet_file(
        &self,
        url: Url,
        data: KernelResultIteratorStatic<Box<dyn EngineData>>,
    ) -> KernelResult<u64> {
        let (store, path) = self.open(&url)?;
        ParquetHandler::write_parquet_file(&self.parquet(store), url_of(&path), data)
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        let (store, path) = self.open(&file.location)?;
        let file = FileMeta::new(url_of(&path), file.last_modified, file.size);
        self.parquet(store).read_parquet_footer(&file)
    }
}
