//! The files that a table's log names. Every path from a log passes here, and is checked here.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, internal_datafusion_err};
use nearside_physical_plans::{LogEntry, ScanContext, SnapshotFile, Store, immutable_object};
use nearside_pmem_cache::Key;

use crate::{Lake, Location};

/// How one table's files are reached.
#[derive(Debug, Clone)]
pub(crate) struct LogStorage {
    pub(crate) lake: Arc<Lake>,
    /// What the cache lists the table's files under.
    pub(crate) table: String,
    /// Prefixes, each with a store that has a catalog's credentials for it. The longest is first.
    pub(crate) vended: Vec<(Location, Arc<Store>)>,
}

impl LogStorage {
    pub(crate) fn new(lake: Arc<Lake>, table: String) -> Self {
        let vended = vec![];
        Self {
            lake,
            table,
            vended,
        }
    }

    pub(crate) fn scans(&self) -> &Arc<ScanContext> {
        &self.lake.scans
    }

    /// Fails if the session may not read `location`. The cache would serve it without asking the store.
    pub(crate) fn store(&self, location: &Location) -> Result<Arc<Store>> {
        let covers = |(prefix, _): &&(Location, _)| {
            prefix.store == location.store && location.path.prefix_matches(&prefix.path)
        };
        if let Some((_, store)) = self.vended.iter().find(covers) {
            return Ok(store.clone());
        }
        self.lake.stores.check_reach(location)?;
        self.lake.stores.store(&location.store)
    }

    /// The bytes of a file that never changes, through the cache. `tag` tells it from a file that
    /// another table once had at that path, so it holds the table's id.
    pub(crate) async fn read(
        &self,
        location: &Location,
        tag: &str,
        range: Option<Range<u64>>,
    ) -> Result<Bytes> {
        let (store, path) = (self.store(location)?, &location.path);
        (self
            .scans()
            .read_immutable(&store, path, tag, range, &self.table))
        .await
    }

    /// A data or delete file for the scan, with `tag` as in [`Self::read`]. `entry` gets its store.
    pub(crate) fn file(
        &self,
        location: &Location,
        size: u64,
        tag: &str,
        entry: impl FnOnce(Arc<Store>) -> LogEntry,
    ) -> Result<SnapshotFile> {
        // A node reads with its own rights, and not with a catalog's credentials.
        let stores = &self.lake.stores;
        let node = (stores.node_of(&location.store, &location.path))
            .filter(|_| self.vended.is_empty() || stores.check_reach(location).is_ok());
        Ok(SnapshotFile {
            logged: Some(entry(self.store(location)?)),
            meta: immutable_object(location.path.clone(), size, tag),
            partition: vec![],
            node,
        })
    }

    fn key(&self, name: &[&str]) -> Key {
        let parts = name.iter().copied().chain([self.table.as_str()]);
        Key::of(&parts.map(str::as_bytes).collect::<Vec<_>>())
    }

    /// What `parse` gives, with about the bytes that it takes, unless this table has a value of
    /// that `name` in memory. Concurrent calls parse once. The value must not hold the lake.
    pub(crate) async fn parsed<T: Any + Send + Sync>(
        &self,
        name: &[&str],
        parse: impl Future<Output = Result<(T, usize)>>,
    ) -> Result<Arc<T>> {
        let entry = async {
            let (value, bytes) = parse.await?;
            Result::<_>::Ok(self.lake.counted(Arc::new(value), bytes))
        };
        let key = self.key(name);
        let (value, _) = self.lake.parsed.get_or_insert_async(&key, entry).await?;
        (value.downcast()).map_err(|_| internal_datafusion_err!("{name:?} has two types"))
    }

    /// The last value that [`Self::remember`] was given for `name`, if it is still in memory.
    pub(crate) fn recall<T: Any + Send + Sync>(&self, name: &[&str]) -> Option<Arc<T>> {
        self.lake.parsed.get(&self.key(name))?.0.downcast().ok()
    }

    /// Keeps a value that later ones replace, such as a table's newest version.
    pub(crate) fn remember<T: Any + Send + Sync>(
        &self,
        name: &[&str],
        value: Arc<T>,
        bytes: usize,
    ) {
        self.lake
            .parsed
            .insert(self.key(name), self.lake.counted(value, bytes));
    }
}
