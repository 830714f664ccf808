//! An open pool with its index, queue and writer: what the handles and the
//! background thread share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use crate::deferred::{Backlog, Deferred, maker_thread};
use crate::entry::Hold;
use crate::index::Index;
use crate::numa::NumaNode;
use crate::pool::Pool;
use crate::pool::header::Word;
use crate::pool::session::PoolSession;
use crate::pool::value::PoolValue;
use crate::queue::{Offer, Queue};
use crate::usage::UsageLog;
use crate::writer::{Transaction, Writer};
use crate::{Error, Key, Label, PoolStatus, Result, Status, Verification, policy};

/// How much one turn at the write lock may fill, so that other processes get theirs.
const BATCH_BYTES: u64 = 32 << 20;
/// How long offers are refused after filling failed, as on a full disk.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub(crate) struct PoolStore {
    session: Arc<PoolSession>,
    index: Index,
    /// A value moves from here to the queue and on to the pool, so they are searched in that order.
    pub(crate) backlog: Arc<Backlog>,
    queue: Arc<Queue>,
    usage: UsageLog,
    writer: Mutex<Writer>,
    pub(crate) verification_interval: Duration,
    pub(crate) node: Option<Arc<NumaNode>>,
    failed_at: Mutex<Option<Instant>>,
    warned_of_size: AtomicBool,
    warned_of_damage: AtomicBool,
}

impl PoolStore {
    pub(crate) fn new(session: PoolSession, queue_bytes: u64) -> PoolStore {
        let session = Arc::new(session);
        let queue = Arc::new(Queue::new(queue_bytes));
        PoolStore {
            index: Index::load(Arc::clone(&session)),
            backlog: Arc::new(Backlog::new(Arc::clone(&queue))),
            queue,
            usage: UsageLog::new(),
            writer: Mutex::new(Writer::new(Arc::clone(&session))),
            verification_interval: Duration::ZERO,
            node: None,
            failed_at: Mutex::new(None),
            warned_of_size: AtomicBool::new(false),
            warned_of_damage: AtomicBool::new(false),
            session,
        }
    }

    pub(crate) fn pool(&self) -> &Pool {
        self.session.pool()
    }

    pub(crate) fn get(&self, key: Key, label: &Label) -> Option<Vec<Bytes>> {
        self.pool().demand().count(key);
        // The queue comes before the last look, since a value leaves it only once it is in the pool.
        let parts = (self.index.hold_known(key).and_then(|hold| self.read(hold)))
            .or_else(|| self.read_queued(key, label))
            .or_else(|| self.read(self.index.hold(key)?));
        if parts.is_none() {
            self.usage.miss(label);
        }
        parts
    }

    pub(crate) fn get_pinned(&self, key: Key, label: &Label) -> Result<Option<Vec<Bytes>>> {
        let damaged = || Error::Damaged {
            path: self.pool().path().to_owned(),
            label: label.clone(),
        };
        if let Some(hold) = self
            .index
            .hold(key)
            .filter(|hold| hold.entry().descriptor.pinned)
        {
            return self.read(hold).map(Some).ok_or_else(damaged);
        }
        // Damage to its record can make an entry seem absent.
        self.index.reread(key);
        if self.index.has_remains_of(key, label.id()) {
            return Err(damaged());
        }
        self.usage.miss(label);
        Ok(None)
    }

    pub(crate) fn contains(&self, key: Key) -> bool {
        self.backlog.contains(key) || self.queue.get(key).is_some() || self.index.contains(key)
    }

    pub(crate) fn queued(&self, key: Key) -> Option<Vec<Bytes>> {
        let made = self.backlog.make(key, || false);
        made.or_else(|| Some(self.queue.get(key)?.parts.clone()))
    }

    pub(crate) fn hold(&self, key: Key) -> Option<Hold> {
        let hold = self.index.hold(key)?;
        (!hold.entry().is_known_damaged()).then_some(hold)
    }

    pub(crate) fn would_admit(&self, key: Key, bytes: u64) -> bool {
        let pool = self.pool();
        let hint = |word| pool.word(word).load(Relaxed);
        let room = pool
            .layout()
            .data_bytes()
            .saturating_sub(hint(Word::Occupied))
            .saturating_sub(self.queue.bytes());
        let coldest = u32::try_from(hint(Word::ColdestDemand)).unwrap_or(u32::MAX);
        self.can_queue(bytes) && (bytes < room || policy::displaces(pool.demand().of(key), coldest))
    }

    pub(crate) fn offer(&self, key: Key, label: &Label, parts: Vec<Bytes>) {
        let bytes = PoolValue::new(&parts).bytes();
        if self.can_queue(bytes) {
            self.queue.push(Offer {
                key,
                label: label.clone(),
                parts,
                bytes,
            });
        }
    }

    pub(crate) fn defer(&self, key: Key, deferred: Deferred) -> bool {
        self.can_queue(deferred.bytes) && self.backlog.push(key, deferred)
    }

    /// Makes the values that are deferred now, on all cores, and then flushes.
    pub(crate) fn finish(&self) {
        let keys = self.backlog.keys();
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let helpers = cores.min(keys.len()).saturating_sub(1);
        let keys = Mutex::new(keys);
        let make_room = || {
            self.flush();
            true
        };
        let make = || {
            while let Some(key) = { keys.lock().pop() } {
                self.backlog.make(key, make_room);
            }
        };
        thread::scope(|scope| {
            // This thread does the share of any that cannot be started.
            (0..helpers).for_each(|_| _ = maker_thread("nearside-flush").spawn_scoped(scope, make));
            make();
        });
        self.flush();
    }

    /// Writes what is queued now, and the buffered counters.
    pub(crate) fn flush(&self) {
        let mut remaining = self.queue.len();
        loop {
            let mut writer = self.writer.lock();
            match self.write_batch(&mut writer) {
                Ok(written) if written > 0 && written < remaining => remaining -= written,
                Ok(_) => return,
                Err(error) => return self.pause_filling(&error),
            }
            MutexGuard::unlock_fair(writer);
        }
    }

    pub(crate) fn pin(&self, key: Key, label: &Label, parts: &[Bytes]) -> Result<()> {
        self.transact(|transaction| {
            transaction.pin(key, label, parts)?;
            self.unqueue(|queued, _| queued == key);
            Ok(())
        })
    }

    pub(crate) fn remove(&self, matches: impl Fn(&Label) -> bool) -> Result<u64> {
        self.transact(|transaction| {
            let queued = self.unqueue(|_, label| matches(label));
            Ok(queued + transaction.remove(|_, label| matches(label))?)
        })
    }

    pub(crate) fn clear(&self) -> Result<u64> {
        self.transact(|transaction| Ok(self.unqueue(|_, _| true) + transaction.clear()?))
    }

    pub(crate) fn verify(&self) -> Result<Verification> {
        let mut verification = Verification::default();
        let mut damaged = Vec::new();
        for hold in self
            .index
            .entries()
            .into_iter()
            .filter_map(|entry| entry.hold())
        {
            verification.entries += 1;
            verification.bytes += hold.entry().descriptor.bytes();
            if !hold.verify() {
                damaged.push(hold.entry().descriptor.label);
                self.usage.damage(Arc::clone(hold.entry()));
            }
        }
        verification.damaged = self
            .transact(|transaction| Ok(damaged.iter().map(|id| transaction.name(*id)).collect()))?;
        Ok(verification)
    }

    pub(crate) fn status(&self) -> Result<Status> {
        let labels = self.transact(|transaction| transaction.label_statuses())?;
        let pool = PoolStatus {
            path: self.pool().path().to_owned(),
            medium: self.pool().medium(),
            node: self.node.as_ref().map(|node| node.id()),
            used: labels.iter().map(|label| label.bytes).sum(),
        };
        Ok(Status {
            path: pool.path.clone(),
            medium: pool.medium,
            capacity: self.pool().layout().size,
            used: pool.used,
            entries: labels.iter().map(|label| label.entries).sum(),
            pools: vec![pool],
            labels,
        })
    }

    /// Pins in `target` all that is pinned here.
    pub(crate) fn copy_pinned_to(&self, target: &PoolStore) -> Result<()> {
        let pinned = self
            .index
            .entries()
            .into_iter()
            .filter(|entry| entry.descriptor.pinned);
        for entry in pinned {
            let label =
                self.transact(|transaction| Ok(transaction.name(entry.descriptor.label)))?;
            let key = entry.descriptor.key;
            if let Some(parts) = self.get_pinned(key, &label)? {
                target.pin(key, &label, &parts)?;
            }
        }
        Ok(())
    }

    pub(crate) fn read(&self, hold: Hold) -> Option<Vec<Bytes>> {
        let entry = Arc::clone(hold.entry());
        let parts = hold.into_parts(self.verification_interval);
        if parts.is_some() {
            self.usage.hit(entry);
        } else {
            if !entry.descriptor.pinned && !self.warned_of_damage.swap(true, Relaxed) {
                log::warn!(
                    "the cache at {} has damaged entries, which are dropped as they are found",
                    self.pool().path().display()
                );
            }
            self.usage.damage(entry);
        }
        parts
    }

    fn read_queued(&self, key: Key, label: &Label) -> Option<Vec<Bytes>> {
        self.queued(key).inspect(|_| self.usage.queued_hit(label))
    }

    fn can_queue(&self, bytes: u64) -> bool {
        let fits = bytes <= self.pool().layout().data_bytes();
        if !fits && !self.warned_of_size.swap(true, Relaxed) {
            log::warn!(
                "the cache at {} is too small for a value of {bytes} bytes",
                self.pool().path().display()
            );
        }
        let paused = self
            .failed_at
            .lock()
            .is_some_and(|failure| failure.elapsed() < PAUSE_AFTER_FAILURE);
        fits && !paused && self.queue.has_room_for(bytes)
    }

    /// Returns how many offers left the queue.
    fn write_batch(&self, writer: &mut Writer) -> Result<usize> {
        // Counted first: an offer must not overtake the report that its key is damaged.
        let queued = self.queue.len();
        let tally = self.usage.collect();
        if tally.is_empty() && queued == 0 {
            return Ok(0);
        }
        let ageing_period = self.ageing_period();
        let mut transaction = writer.begin()?;
        transaction.settle(&tally, ageing_period)?;
        let (mut offers, mut bytes) = (0, 0);
        while offers < queued && bytes < BATCH_BYTES {
            let write = |offer: &Offer| {
                transaction
                    .offer(offer.key, &offer.label, &offer.parts)
                    .map(|()| offer.bytes)
            };
            let Some(written) = self.queue.pop_with(write) else {
                break;
            };
            bytes += written?;
            offers += 1;
        }
        // Hints matter only to a process that misses.
        if offers > 0 || !tally.without_entry.is_empty() {
            transaction.publish_hints()?;
        }
        Ok(offers)
    }

    /// Called with the writer's mutex.
    fn pause_filling(&self, error: &Error) {
        if self.failed_at.lock().replace(Instant::now()).is_none() {
            log::warn!("{error}; values that are not cached yet will be read from their source");
        }
        self.unqueue(|_, _| true);
    }

    /// Drops the matching offers, and returns their bytes. Called with the writer's mutex.
    fn unqueue(&self, matches: impl Fn(Key, &Label) -> bool) -> u64 {
        self.backlog.remove(&matches) + self.queue.remove(|offer| matches(offer.key, &offer.label))
    }

    fn transact<T>(&self, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut writer = self.writer.lock();
        let ageing_period = self.ageing_period();
        let mut transaction = writer.begin()?;
        transaction.settle(&self.usage.collect(), ageing_period)?;
        let outcome = change(&mut transaction);
        transaction.publish_hints()?;
        outcome
    }

    fn ageing_period(&self) -> u64 {
        let (entries, used) = self.index.size();
        policy::ageing_period(self.pool().layout().data_bytes(), entries, used)
    }
}
