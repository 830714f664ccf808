//! One process's map from keys to entries.
//!
//! It may lag behind the pool: a hit is checked against the entry's tag, and
//! only a miss reads the journal.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use dashmap::DashMap;
use parking_lot::Mutex;

use crate::Key;
use crate::entry::{CacheEntry, Hold};
use crate::key::LabelId;
use crate::pool::records::{Descriptor, RecordId};
use crate::pool::session::PoolSession;

/// Enough that two threads seldom touch the same shard's reader count.
const SHARDS: usize = 256;

pub(crate) struct Index {
    session: Arc<PoolSession>,
    by_key: DashMap<Key, Arc<CacheEntry>>,
    by_record: Mutex<ByRecord>,
    /// The journal's head when this was last current.
    seen: AtomicU64,
}

#[derive(Default)]
struct ByRecord {
    entries: Vec<Option<Arc<CacheEntry>>>,
    bytes: u64,
    /// The pinned entries whose records are damaged.
    remains: HashMap<RecordId, Descriptor>,
}

impl Index {
    pub(crate) fn load(session: Arc<PoolSession>) -> Index {
        let in_use = session.pool().records().in_use();
        let index = Index {
            seen: AtomicU64::new(session.pool().journal().head()),
            by_key: DashMap::with_capacity_and_shard_amount(in_use as usize, SHARDS),
            by_record: Mutex::default(),
            session,
        };
        index.read_records(&mut index.by_record.lock(), 0..in_use);
        index
    }

    /// Finds and holds an entry that this process already knows.
    pub(crate) fn hold_known(&self, key: Key) -> Option<Hold> {
        let entry = Arc::clone(&*self.by_key.get(&key)?);
        entry.hold()
    }

    pub(crate) fn hold(&self, key: Key) -> Option<Hold> {
        self.until_current(|| self.hold_known(key))
    }

    pub(crate) fn contains(&self, key: Key) -> bool {
        let usable = || {
            self.by_key
                .get(&key)
                .filter(|entry| entry.is_live() && !entry.is_known_damaged())
                .map(drop)
        };
        self.until_current(usable).is_some()
    }

    /// Every entry, in the order of its records.
    pub(crate) fn entries(&self) -> Vec<Arc<CacheEntry>> {
        self.catch_up();
        self.by_record
            .lock()
            .entries
            .iter()
            .flatten()
            .cloned()
            .collect()
    }

    /// Reads the record of `key` again, since damage is not in the journal.
    pub(crate) fn reread(&self, key: Key) {
        let id = self.by_key.get(&key).map(|entry| entry.descriptor.id);
        self.read_records(&mut self.by_record.lock(), id);
    }

    /// Whether the remains of a pinned entry carry `key` or `label`.
    pub(crate) fn has_remains_of(&self, key: Key, label: LabelId) -> bool {
        self.by_record
            .lock()
            .remains
            .values()
            .any(|entry| entry.key == key || entry.label == label)
    }

    /// The number of entries and their bytes.
    pub(crate) fn size(&self) -> (u64, u64) {
        self.catch_up();
        (self.by_key.len() as u64, self.by_record.lock().bytes)
    }

    /// A miss counts only if the pool stood still meanwhile: an entry that is
    /// being replaced must never seem absent.
    fn until_current<T>(&self, find: impl Fn() -> Option<T>) -> Option<T> {
        loop {
            let seen = self.seen.load(SeqCst);
            let found = find();
            if found.is_some() || seen == self.session.pool().journal().head() {
                return found;
            }
            self.catch_up();
        }
    }

    fn catch_up(&self) {
        let pool = self.session.pool();
        let mut by_record = self.by_record.lock();
        let head = pool.journal().head();
        match pool.journal().changes(self.seen.load(SeqCst), head) {
            Some(changes) => self.read_records(&mut by_record, changes),
            None => self.read_records(&mut by_record, 0..pool.records().in_use()),
        }
        self.seen.store(head, SeqCst);
    }

    fn read_records(&self, by_record: &mut ByRecord, ids: impl IntoIterator<Item = RecordId>) {
        let records = self.session.pool().records();
        let slots = by_record.entries.len().max(records.in_use() as usize);
        by_record.entries.resize(slots, None);
        for id in ids {
            let Some(slot) = by_record.entries.get_mut(id as usize) else {
                continue;
            };
            let current = records.read(id).filter(|descriptor| !descriptor.retired);
            if slot.as_ref().map(|entry| &entry.descriptor) == current.as_ref() {
                continue;
            }
            if let Some(gone) = slot.take() {
                by_record.bytes -= gone.descriptor.bytes();
                by_record.remains.remove(&id);
                self.by_key
                    .remove_if(&gone.descriptor.key, |_, entry| Arc::ptr_eq(entry, &gone));
            }
            if let Some(descriptor) = current {
                by_record.bytes += descriptor.bytes();
                if descriptor.has_damaged_records() {
                    by_record.remains.insert(id, descriptor.clone());
                }
                self.insert(slot.insert(Arc::new(CacheEntry::new(
                    Arc::clone(&self.session),
                    descriptor,
                ))));
            }
        }
    }

    /// An entry and its replacement are both live for a moment, or after a crash.
    fn insert(&self, entry: &Arc<CacheEntry>) {
        let mut known = self
            .by_key
            .entry(entry.descriptor.key)
            .or_insert_with(|| Arc::clone(entry));
        if known.descriptor.sequence < entry.descriptor.sequence {
            *known = Arc::clone(entry);
        }
    }
}
