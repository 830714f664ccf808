//! The handle that users hold, and its background threads.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;

use crate::deferred::{Deferred, maker_thread};
use crate::error::WithPath;
use crate::numa::{NumaNode, numa_nodes};
use crate::store::PoolStore;
use crate::{Error, Held, Key, Label, Result, Status, Verification, folder};

/// How long counters stay buffered when nothing is offered.
const SETTLE_INTERVAL: Duration = Duration::from_millis(500);

/// Where a cache's pools are, and how large they may grow.
#[derive(Clone, Debug)]
pub struct Options {
    dirs: Vec<PathBuf>,
    size: Option<u64>,
    queue_bytes: u64,
    verification_interval: Duration,
}

impl Options {
    /// The pool in the folder `dir`, which is created if need be, or on the devdax device `dir`.
    pub fn new(dir: impl Into<PathBuf>) -> Options {
        Options {
            dirs: vec![dir.into()],
            size: None,
            queue_bytes: 512 << 20,
            verification_interval: Duration::from_secs(60),
        }
    }

    /// Adds a pool, such as one in the persistent memory of another socket.
    #[must_use]
    pub fn with_extra_dir(mut self, dir: impl Into<PathBuf>) -> Options {
        self.dirs.push(dir.into());
        self
    }

    /// Bounds each pool, at 1 MiB or more. Without this an existing pool keeps
    /// its size, and a new one gets 8 GiB or all of its device.
    ///
    /// A pool of another size is replaced by one that has only its pinned
    /// entries. While it is open elsewhere it keeps its size, with a warning.
    #[must_use]
    pub fn with_size(mut self, bytes: u64) -> Options {
        self.size = Some(bytes);
        self
    }

    /// Bounds the offers that wait on the heap, which are otherwise 512 MiB at most.
    #[must_use]
    pub fn with_queue_size(mut self, bytes: u64) -> Options {
        self.queue_bytes = bytes;
        self
    }

    /// How long a verified value is used before it is verified again, which is otherwise a minute.
    #[must_use]
    pub fn with_verification_interval(mut self, interval: Duration) -> Options {
        self.verification_interval = interval;
        self
    }
}

/// A cache of values, each a list of parts. Clones share everything.
///
/// A part that is read from the pool is contiguous, 64-byte aligned and not
/// copied. It stays valid until it is dropped, whatever any process does with
/// the cache meanwhile.
///
/// With several pools, a key decides which one has its value. Pinned values are in the first.
#[derive(Clone)]
pub struct Cache {
    /// Never empty.
    pools: Arc<[OpenPool]>,
    nodes: Arc<[Arc<NumaNode>]>,
}

struct OpenPool {
    store: Arc<PoolStore>,
    filler: Filler,
    /// To the thread that makes deferred values.
    maker: Sender<Key>,
}

impl OpenPool {
    fn open(dir: &Path, node: Option<Arc<NumaNode>>, options: &Options) -> Result<OpenPool> {
        let session = folder::open(dir, options.size)?;
        let mut store = PoolStore::new(session, options.queue_bytes / options.dirs.len() as u64);
        store.verification_interval = options.verification_interval;
        store.node = node;
        let store = Arc::new(store);
        let filler = Filler::start(Arc::clone(&store)).context("start", dir)?;
        let maker = Arc::clone(&store.backlog).start(filler.waker());
        Ok(OpenPool {
            store,
            filler,
            maker: maker.context("start", dir)?,
        })
    }
}

impl Cache {
    /// Opens the pools, or creates them. A file that is not a pool is an error, and is left alone.
    pub fn open(options: Options) -> Result<Cache> {
        let mut nodes = match options.dirs.len() {
            1 => vec![],
            _ => numa_nodes(&options.dirs).unwrap_or_default(),
        };
        let (mut pools, mut seen) = (vec![], HashSet::new());
        for (index, dir) in options.dirs.iter().enumerate() {
            let pool = OpenPool::open(dir, nodes.get(index).cloned(), &options)?;
            if !seen.insert(dir.canonicalize().unwrap_or_else(|_| dir.clone())) {
                return Err(Error::NamedTwice { path: dir.clone() });
            }
            // There they could be neither read nor replaced, and would come back stale.
            if index > 0 && (pool.store.status()?.labels.iter()).any(|it| it.pinned_bytes > 0) {
                return Err(Error::PinnedInExtra { path: dir.clone() });
            }
            pools.push(pool);
        }
        nodes.sort_by_key(|node| node.id());
        nodes.dedup_by_key(|node| node.id());
        Ok(Cache {
            pools: pools.into(),
            nodes: nodes.into(),
        })
    }

    /// The key to use for `key`, so that all the values of one `group` are in one pool. With one
    /// pool it is `key`, and `group` is not called.
    pub fn grouped(&self, key: Key, group: impl FnOnce() -> u64) -> Key {
        match self.pools.len() {
            1 => key,
            pools => key.in_pool(self.pool_of_group(group()), pools),
        }
    }

    /// The node on which the values of `group` should be read, if there are [`nodes`](Self::nodes).
    pub fn node_of(&self, group: impl FnOnce() -> u64) -> Option<&Arc<NumaNode>> {
        self.nodes.first()?;
        self.pools[self.pool_of_group(group())].store.node.as_ref()
    }

    /// The machine's NUMA nodes, if it has several and each has a pool in its persistent memory.
    pub fn nodes(&self) -> &[Arc<NumaNode>] {
        &self.nodes
    }

    fn pool_of_group(&self, group: u64) -> usize {
        (group % self.pools.len() as u64) as usize
    }

    fn pool_of(&self, key: Key) -> &OpenPool {
        &self.pools[key.pool(self.pools.len())]
    }

    fn stores(&self) -> impl Iterator<Item = &PoolStore> {
        self.pools.iter().map(|pool| &*pool.store)
    }

    /// The value of `key`, from the pool or the queue of offers. Counts a hit or
    /// a miss, and a demand for the key.
    ///
    /// An entry is verified at its first use by this handle, and again at intervals. A damaged one is a miss.
    pub fn get(&self, key: Key, label: &Label) -> Option<Vec<Bytes>> {
        self.pool_of(key).store.get(key, label)
    }

    /// Whether `key` is cached or queued. Counts and verifies nothing.
    pub fn contains(&self, key: Key) -> bool {
        self.pool_of(key).store.contains(key)
    }

    /// The same for a key that may have been pinned.
    pub fn contains_pinned(&self, key: Key) -> bool {
        self.pools[0].store.contains(key)
    }

    /// Sets the value of `key` aside, if it is cached or queued, and counts a demand for it. This
    /// neither reads nor verifies it.
    pub fn hold(&self, key: Key) -> Option<Held> {
        Held::of(&self.pool_of(key).store, key)
    }

    /// The most bytes that all values together can have. Each pool gets an equal share of them.
    pub fn capacity(&self) -> u64 {
        let sizes = self.stores().map(|it| it.pool().layout().data_bytes());
        sizes.min().unwrap_or(0) * self.pools.len() as u64
    }

    /// An estimate of how often any process called [`get`](Self::get) for `key`.
    /// It stops at 255, and halves as other lookups go by.
    pub fn demand(&self, key: Key) -> u32 {
        self.pool_of(key).store.pool().demand().of(key)
    }

    /// A cheap guess at whether [`offer`](Self::offer) would keep a value of `bytes` bytes.
    pub fn would_admit(&self, key: Key, bytes: u64) -> bool {
        self.pool_of(key).store.would_admit(key, bytes)
    }

    /// Queues a value for the background thread, without waiting for I/O.
    ///
    /// The value is dropped if the queue is full, if its key is present, or if
    /// the pool is full of entries in similar or greater demand.
    pub fn offer(&self, key: Key, label: &Label, parts: Vec<Bytes>) {
        let pool = self.pool_of(key);
        pool.store.offer(key, label, parts);
        pool.filler.wake();
    }

    /// A cheap guess at whether [`offer_later`](Self::offer_later) would take `bytes` bytes.
    pub fn would_defer(&self, bytes: u64) -> bool {
        self.stores().any(|store| store.backlog.has_room_for(bytes))
    }

    /// Offers the value that `make` gives, if any. It is called when a core is idle, or by a lookup
    /// or a flush that comes first, and perhaps more than once. It must not hold this cache.
    ///
    /// Until then the `bytes` that it holds count as queued, and such offers may fill half of the
    /// queue. Returns whether there was room.
    pub fn offer_later(
        &self,
        key: Key,
        label: &Label,
        bytes: u64,
        make: impl Fn() -> Option<Vec<Bytes>> + Send + Sync + 'static,
    ) -> bool {
        let (label, make) = (label.clone(), Box::new(make));
        let pool = self.pool_of(key);
        let is_taken = pool.store.defer(key, Deferred { label, bytes, make });
        if is_taken {
            // Without the thread, a lookup or a flush makes it.
            let _ = pool.maker.send(key);
        }
        is_taken
    }

    /// Waits until earlier offers and counters are in the pool, where other
    /// processes see them. Dropping the last handle does the same.
    pub fn flush(&self) {
        self.stores().for_each(PoolStore::finish);
    }

    /// Stores a value that survives a power cut and is never evicted. It
    /// replaces any value of `key` atomically, so both must fit for a moment.
    pub fn pin(&self, key: Key, label: &Label, parts: Vec<Bytes>) -> Result<()> {
        self.pools[0].store.pin(key, label, &parts)
    }

    /// The pinned value of `key`. A damaged one is an error until it is removed or replaced.
    pub fn get_pinned(&self, key: Key, label: &Label) -> Result<Option<Vec<Bytes>>> {
        self.pools[0].store.get_pinned(key, label)
    }

    /// Removes the entries whose label matches, pinned and queued ones too, and
    /// returns their bytes. `matches` must not use the cache.
    pub fn remove(&self, matches: impl Fn(&Label) -> bool) -> Result<u64> {
        self.stores().map(|store| store.remove(&matches)).sum()
    }

    /// Removes every entry that is not pinned, and returns their bytes. Forgets
    /// all demand, and gives the freed disk blocks back.
    pub fn clear(&self) -> Result<u64> {
        self.stores().map(PoolStore::clear).sum()
    }

    /// Checks every entry, and drops the damaged ones that are not pinned.
    pub fn verify(&self) -> Result<Verification> {
        let mut all = Verification::default();
        for store in self.stores() {
            let one = store.verify()?;
            all.entries += one.entries;
            all.bytes += one.bytes;
            all.damaged.extend(one.damaged);
        }
        Ok(all)
    }

    /// What the pools hold. Queued offers are not included.
    pub fn status(&self) -> Result<Status> {
        let mut all = self.pools[0].store.status()?;
        for store in self.stores().skip(1) {
            all.add(store.status()?);
        }
        Ok(all)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths: Vec<_> = self.stores().map(|store| store.pool().path()).collect();
        f.debug_tuple("Cache").field(&paths).finish()
    }
}

/// The thread that flushes when woken, now and then, and once more when dropped.
struct Filler(Option<(Arc<SyncSender<()>>, JoinHandle<()>)>);

impl Filler {
    fn start(store: Arc<PoolStore>) -> std::io::Result<Filler> {
        let (waker, wakes) = sync_channel(1);
        let thread = maker_thread("nearside-cache").spawn(move || {
            let _on_node = store.node.as_ref().map(|node| node.enter());
            while wakes.recv_timeout(SETTLE_INTERVAL) != Err(RecvTimeoutError::Disconnected) {
                store.flush();
            }
            store.finish();
        })?;
        Ok(Filler(Some((Arc::new(waker), thread))))
    }

    /// Wakes the thread without keeping it alive.
    fn waker(&self) -> impl Fn() + Send + use<> {
        let waker = self.0.as_ref().map(|(waker, _)| Arc::downgrade(waker));
        move || {
            if let Some(waker) = waker.as_ref().and_then(Weak::upgrade) {
                let _ = waker.try_send(());
            }
        }
    }

    fn wake(&self) {
        if let Some((waker, _)) = &self.0 {
            // A full channel means that a wake is already due.
            let _ = waker.try_send(());
        }
    }
}

impl Drop for Filler {
    fn drop(&mut self) {
        if let Some((waker, thread)) = self.0.take() {
            drop(waker);
            // An offered part may own the last handle, which the thread itself then drops.
            if thread.thread().id() != thread::current().id() && thread.join().is_err() {
                log::warn!("the cache's background thread stopped early");
            }
        }
    }
}
