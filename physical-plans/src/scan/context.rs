//! What all the scans of a process share.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryPool, UnboundedMemoryPool};
use datafusion::physical_plan::metrics::Time;
use nearside_pmem_cache::{Cache, Key};
use nearside_qat_io::{Engine, software_engine};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta};
use quick_cache::Weighter;
use quick_cache::sync::Cache as MemoryCache;

use super::Summary;
use crate::Store;
use crate::fetch::{Fetch, ScanMemory};
use crate::object::{Object, immutable_object};
use crate::parquet_file::{DataFile, file_label, metadata_label};

const FOOTER_BYTES: u64 = 512 << 20;
const ENTRIES: usize = 1 << 15;

/// A file, and its bytes if they came with the footer and the cache has not taken them.
type Opened = (Arc<DataFile>, Option<Arc<Fetch>>);

#[derive(Clone)]
struct FooterBytes;

impl Weighter<Key, Arc<DataFile>> for FooterBytes {
    fn weight(&self, _: &Key, file: &Arc<DataFile>) -> u64 {
        file.footer_bytes
    }
}

fn footers_within(bytes: u64) -> MemoryCache<Key, Arc<DataFile>, FooterBytes> {
    // Few expected entries give one shard, which a single large footer may fill.
    MemoryCache::with_weighter(32, bytes, FooterBytes)
}

/// The chunk cache, the decompressor, remembered footers and samples, and counters.
#[derive(Debug)]
pub struct ScanContext {
    pub(super) cache: Option<Cache>,
    pub(super) engine: Arc<dyn Engine>,
    footers: MemoryCache<Key, Arc<DataFile>, FooterBytes>,
    pub(super) summaries: MemoryCache<Key, Summary>,
    /// Held while a row group's chunks are fetched, so that concurrent misses fetch them once.
    pub(super) fills: MemoryCache<Key, Arc<tokio::sync::Mutex<()>>>,
    /// The data files of local flat tables.
    pub(super) mapped: MemoryCache<std::path::PathBuf, arrow::array::RecordBatch>,
    pub(super) memory: ScanMemory,
    pub(super) store_wait: Time,
    pub(super) rows_to_scan: AtomicU64,
    pub(super) rows_scanned: AtomicU64,
    pub(super) pushed_row_groups: AtomicU64,
    pub(super) cache_bytes: AtomicU64,
    /// What the functions of one query may remember.
    pub(crate) memo_bytes: usize,
}

impl ScanContext {
    /// Scans read through `cache` if there is one.
    pub fn new(cache: Option<Cache>) -> Self {
        Self {
            cache,
            engine: software_engine(),
            footers: footers_within(FOOTER_BYTES),
            summaries: MemoryCache::new(ENTRIES),
            fills: MemoryCache::new(ENTRIES),
            // Well below Linux's 65,530 mappings.
            mapped: MemoryCache::new(ENTRIES),
            store_wait: Time::new(),
            memory: ScanMemory::of(
                &(Arc::new(UnboundedMemoryPool::default()) as Arc<dyn MemoryPool>),
            ),
            rows_to_scan: AtomicU64::new(0),
            rows_scanned: AtomicU64::new(0),
            pushed_row_groups: AtomicU64::new(0),
            cache_bytes: AtomicU64::new(0),
            memo_bytes: usize::MAX,
        }
    }

    /// The same with another engine for gzip.
    pub fn with_engine(self, engine: Arc<dyn Engine>) -> Self {
        Self { engine, ..self }
    }

    /// The same, counting what its scans hold in `pool` and remembering `footer_bytes` of footers.
    pub fn with_memory(self, pool: &Arc<dyn MemoryPool>, footer_bytes: usize) -> Self {
        Self {
            memory: ScanMemory::of(pool),
            footers: footers_within(footer_bytes as u64),
            ..self
        }
    }

    /// The rows that scans have been given, and those of them that they have reached.
    pub fn progress(&self) -> (u64, u64) {
        (
            self.rows_to_scan.load(Relaxed),
            self.rows_scanned.load(Relaxed),
        )
    }

    /// What does gzip.
    pub fn engine(&self) -> &Arc<dyn Engine> {
        &self.engine
    }

    /// The chunk cache.
    pub fn cache(&self) -> Option<&Cache> {
        self.cache.as_ref()
    }

    /// Waits until what scans have offered to the cache is in the pool.
    pub async fn flush(&self) {
        if let Some(cache) = self.cache.clone() {
            // It fails only if the runtime is shutting down, and dropping the cache flushes too.
            let _ = tokio::task::spawn_blocking(move || cache.flush()).await;
        }
    }

    /// Row groups that storage nodes have answered.
    pub fn pushed_row_groups(&self) -> u64 {
        self.pushed_row_groups.load(Relaxed)
    }

    /// Bytes of column chunks that the cache has served.
    pub fn cache_bytes(&self) -> u64 {
        self.cache_bytes.load(Relaxed)
    }

    /// How long the partitions of scans have waited for stores and storage nodes, added up.
    pub fn store_wait(&self) -> Duration {
        Duration::from_nanos(self.store_wait.value() as u64)
    }

    pub(super) fn footer_capacity(&self) -> u64 {
        self.footers.capacity()
    }

    /// The bytes of a file that never changes, or a range of them, through the cache. `tag` is as
    /// in [`immutable_object`], and `table` as in [`Self::open`].
    pub async fn read_immutable(
        &self,
        store: &Arc<Store>,
        path: &Path,
        tag: &str,
        range: Option<Range<u64>>,
        table: &str,
    ) -> Result<Bytes> {
        let object = Object {
            store: store.clone(),
            meta: immutable_object(path.clone(), 0, tag),
        };
        let part = format!("{range:?}");
        let fetch = async {
            let options = GetOptions::new().with_range(range);
            Ok(store
                .objects()
                .get_opts(path, options)
                .await?
                .bytes()
                .await?)
        };
        let (name, label): ([&[u8]; 2], _) = ([b"bytes", part.as_bytes()], metadata_label(table));
        object.cached(self.cache(), &label, &name, fetch).await
    }

    /// Reads the footer of the version that `meta` names, unless it is remembered.
    /// `table` is the location that the cache lists it under.
    pub async fn open(
        &self,
        store: &Arc<Store>,
        meta: ObjectMeta,
        table: &str,
    ) -> Result<Arc<DataFile>> {
        Ok(self.open_file(store, meta, table, false).await?.0)
    }

    /// The same for a file whose rows are about to be read. A small remote one is fetched whole,
    /// and the second value may hold its bytes. Concurrent calls wait for the first, so this must
    /// run in a task of its own.
    pub async fn open_to_read(
        &self,
        store: &Arc<Store>,
        meta: ObjectMeta,
        table: &str,
    ) -> Result<(Arc<DataFile>, impl Send + use<>)> {
        let store = store.clone();
        let object = Object { store, meta };
        let Some(key) = object.key(&[]) else {
            return self.read_footer(object, table, false).await;
        };
        match self.footers.get_value_or_guard_async(&key).await {
            Ok(file) => Ok((file, None)),
            Err(guard) => {
                let opened = self.read_footer(object, table, true).await?;
                // It fails only if the footer has been remembered meanwhile.
                let _ = guard.insert(opened.0.clone());
                Ok(opened)
            }
        }
    }

    pub(super) async fn open_file(
        &self,
        store: &Arc<Store>,
        meta: ObjectMeta,
        table: &str,
        needs_rows: bool,
    ) -> Result<Opened> {
        let store = store.clone();
        let object = Object { store, meta };
        let key = object.key(&[]);
        if let Some(file) = key.and_then(|key| self.footers.get(&key)) {
            return Ok((file, None));
        }
        let opened = self.read_footer(object, table, needs_rows).await?;
        if let Some(key) = key {
            self.footers.insert(key, opened.0.clone());
        }
        Ok(opened)
    }

    async fn read_footer(&self, object: Object, table: &str, needs_rows: bool) -> Result<Opened> {
        let (size, tail) = (object.meta.size, DataFile::first_read(&object));
        let sizes = object.store.sizes().filter(|_| needs_rows);
        let is_small = sizes.is_some_and(|sizes| size <= sizes.small_file.max(tail));
        let memory = is_small.then(|| self.memory.kept.try_take(size)).flatten();
        let first_read = if memory.is_some() { size } else { tail };

        let (cache, label) = (self.cache(), metadata_label(table));
        let (file, whole) = match DataFile::open(object.clone(), first_read, cache, &label).await {
            Ok(opened) => opened,
            Err(error) => match object.with_true_size().await {
                Some(object) => DataFile::open(object, tail, cache, &label).await?,
                None => return Err(error),
            },
        };
        let keep = |(bytes, memory)| file.keep_whole(bytes, memory, cache, &file_label(table));
        let kept = whole.zip(memory).and_then(keep);
        Ok((Arc::new(file), kept))
    }
}
