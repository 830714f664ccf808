//! Every change to a pool, in the order that survives a crash.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use crate::key::LabelId;
use crate::ledger::{Claim, Ledger};
use crate::pool::Pool;
use crate::pool::header::Word;
use crate::pool::labels::{Counter, Labels};
use crate::pool::lock::WriteLock;
use crate::pool::records::Descriptor;
use crate::pool::session::PoolSession;
use crate::pool::value::PoolValue;
use crate::usage::Tally;
use crate::{Error, Key, Label, LabelStatus, Result, policy};

/// What a handle remembers from one transaction to the next.
pub(crate) struct Writer {
    session: Arc<PoolSession>,
    ledger: Ledger,
    labels: Option<Labels>,
}

/// A turn at changing the pool. Each change takes effect at once.
pub(crate) struct Transaction<'a> {
    pool: &'a Pool,
    labels: &'a mut Labels,
    ledger: &'a mut Ledger,
    /// A process that only hits never pays for reading the ledger.
    ledger_is_current: bool,
    _lock: WriteLock<'a>,
}

impl Writer {
    pub(crate) fn new(session: Arc<PoolSession>) -> Writer {
        Writer {
            ledger: Ledger::new(Arc::clone(&session)),
            session,
            labels: None,
        }
    }

    pub(crate) fn begin(&mut self) -> Result<Transaction<'_>> {
        let pool = self.session.pool();
        let lock = pool.lock()?;
        self.labels.take_if(|labels| !labels.is_current(pool));
        Ok(Transaction {
            pool,
            labels: self.labels.get_or_insert_with(|| Labels::load(pool)),
            ledger: &mut self.ledger,
            ledger_is_current: false,
            _lock: lock,
        })
    }
}

impl Transaction<'_> {
    /// Stores a value unless its key is present or the policy refuses it.
    pub(crate) fn offer(&mut self, key: Key, label: &Label, parts: &[Bytes]) -> Result<()> {
        let records = self.pool.records();
        if let Some(present) = self.ledger()?.find(key) {
            let id = present.id;
            if present.pinned || records.read(id).as_ref() == Some(present) {
                return Ok(());
            }
            self.ledger.retire(id);
        }
        if let Some(entry) = self.prepare(key, label, &PoolValue::new(parts), Claim::Offered)? {
            self.ledger.commit(entry);
        }
        Ok(())
    }

    /// Stores a value durably. A crash leaves it or the one that it replaces.
    pub(crate) fn pin(&mut self, key: Key, label: &Label, parts: &[Bytes]) -> Result<()> {
        let path = self.pool.path().to_owned();
        if self.pool.is_deleted() {
            return Err(Error::Deleted { path });
        }
        let value = PoolValue::new(parts);
        let entry = self
            .prepare(key, label, &value, Claim::Pinned)?
            .ok_or(Error::NoRoom {
                path,
                bytes: value.bytes(),
            })?;
        self.pool
            .persist_value(&entry.extents().collect::<Vec<_>>())?;
        self.labels.persist(self.pool, label.id())?;
        self.pool.records().persist()?;

        let replaced = self.ledger.find(key).map(|replaced| replaced.id);
        self.ledger.commit(entry);
        let committed = self.pool.records().persist();
        if let Some(replaced) = replaced {
            self.ledger.retire(replaced);
            self.pool.records().persist()?;
        }
        committed
    }

    /// Removes the matching entries for good, and returns their bytes.
    pub(crate) fn remove(&mut self, matches: impl Fn(&Descriptor, &Label) -> bool) -> Result<u64> {
        self.ledger()?;
        let doomed: Vec<_> = (self.ledger.live_entries())
            .filter(|entry| matches(entry, &self.labels.name(entry.label)))
            .map(|entry| (entry.id, entry.bytes()))
            .collect();
        doomed.iter().for_each(|(id, _)| self.ledger.retire(*id));
        self.pool.records().persist()?;
        Ok(doomed.iter().map(|(_, bytes)| bytes).sum())
    }

    pub(crate) fn clear(&mut self) -> Result<u64> {
        let freed = self.remove(|entry, _| !entry.pinned)?;
        self.pool.demand().clear();
        self.pool.word(Word::Lookups).store(0, Relaxed);
        self.ledger
            .space()
            .holes()
            .for_each(|hole| self.pool.free_blocks(hole));
        Ok(freed)
    }

    /// Adds buffered lookups to the counters, and drops the entries that they found damaged.
    pub(crate) fn settle(&mut self, tally: &Tally, ageing_period: u64) -> Result<()> {
        for damaged in &tally.damaged {
            if self
                .ledger()?
                .find(damaged.key)
                .is_some_and(|entry| entry.sequence == damaged.sequence)
            {
                self.ledger.retire(damaged.id);
            }
        }
        for ((label, counter), amount) in &tally.without_entry {
            if self.insert_label(label)? {
                self.labels.add(self.pool, label.id(), *counter, *amount);
            }
        }
        for (label, hits) in &tally.hits {
            self.labels.add(self.pool, *label, Counter::Hits, *hits);
        }

        let shared = self.pool.word(Word::Lookups);
        let lookups = shared.load(Relaxed).saturating_add(tally.lookups());
        if lookups >= ageing_period {
            self.pool.demand().halve(lookups / ageing_period);
        }
        shared.store(lookups % ageing_period, Relaxed);
        Ok(())
    }

    pub(crate) fn name(&self, label: LabelId) -> Label {
        self.labels.name(label)
    }

    pub(crate) fn label_statuses(&mut self) -> Result<Vec<LabelStatus>> {
        self.ledger()?;
        let without_entries = |id| {
            let count = |counter| self.labels.count(self.pool, id, counter);
            LabelStatus {
                label: self.labels.name(id),
                entries: 0,
                bytes: 0,
                pinned_bytes: 0,
                hits: count(Counter::Hits),
                misses: count(Counter::Misses),
                evictions: count(Counter::Evictions),
            }
        };
        let mut statuses: HashMap<_, _> = self
            .labels
            .ids()
            .map(|id| (id, without_entries(id)))
            .collect();
        for entry in self.ledger.live_entries() {
            let status = statuses
                .entry(entry.label)
                .or_insert_with(|| without_entries(entry.label));
            status.entries += 1;
            status.bytes += entry.bytes();
            status.pinned_bytes += if entry.pinned { entry.bytes() } else { 0 };
        }
        let mut statuses: Vec<_> = statuses.into_values().collect();
        statuses.sort_unstable_by(|a, b| a.label.cmp(&b.label));
        Ok(statuses)
    }

    fn ledger(&mut self) -> Result<&mut Ledger> {
        if !self.ledger_is_current {
            self.ledger.catch_up(self.labels)?;
            self.ledger_is_current = true;
        }
        Ok(self.ledger)
    }

    /// Makes room for a value and writes all of it but the tag.
    fn prepare(
        &mut self,
        key: Key,
        label: &Label,
        value: &PoolValue,
        claim: Claim,
    ) -> Result<Option<Descriptor>> {
        if value.bytes() > PoolValue::MAX_BYTES.min(self.pool.layout().data_bytes()) {
            return Ok(None);
        }
        while !self.insert_label(label)? {
            if !Labels::is_short(self.pool, label) || !self.evict_labels()? {
                return Err(Error::NoRoomForLabel {
                    path: self.pool.path().to_owned(),
                    label: label.clone(),
                });
            }
        }
        let pieces = value.piece_sizes();
        let extents = loop {
            let Some(placement) = self.ledger()?.place(key, &pieces, claim) else {
                return Ok(None);
            };
            // A reader may have reached a victim since it was chosen.
            let all_freed = placement.victims.iter().all(|victim| {
                let evicted = self.ledger.evict(*victim);
                evicted
                    .inspect(|entry| {
                        self.labels
                            .add(self.pool, entry.label, Counter::Evictions, 1)
                    })
                    .is_some()
            });
            if all_freed {
                break placement.extents;
            }
        };
        let records = self.ledger.find_records(extents.len())?;
        // SAFETY: we have the write lock, and the ledger has just found the extents free.
        unsafe { self.pool.write_value(value, &extents) }?;
        let entry = Descriptor {
            sequence: self.ledger.next_sequence(),
            key,
            label: label.id(),
            pinned: claim == Claim::Pinned,
            retired: false,
            value_checksum: value.checksum(),
            id: records[0],
            chain: records.into_iter().zip(extents).collect(),
        };
        self.pool.records().prepare(&entry);
        Ok(Some(entry))
    }

    /// A full table forgets the labels that have no entries.
    fn insert_label(&mut self, label: &Label) -> Result<bool> {
        if self.labels.insert(self.pool, label) {
            return Ok(true);
        }
        let in_use: HashSet<_> = self
            .ledger()?
            .live_entries()
            .map(|entry| entry.label)
            .collect();
        let unused: Vec<_> = self
            .labels
            .ids()
            .filter(|id| !in_use.contains(id))
            .collect();
        unused
            .into_iter()
            .for_each(|id| self.labels.remove(self.pool, id));
        Ok(self.labels.insert(self.pool, label))
    }

    /// Removes the entries of an eighth of the labels, those in least demand. Many small files
    /// fill the label table long before the data. Returns false if every label has a pinned entry.
    fn evict_labels(&mut self) -> Result<bool> {
        self.ledger()?;
        let mut ranks: HashMap<LabelId, (bool, u32, u64)> = HashMap::new();
        for entry in self.ledger.live_entries() {
            let demand = self.pool.demand().of(entry.key);
            let rank = ranks.entry(entry.label).or_default();
            *rank = (*rank).max((entry.pinned, demand, entry.sequence));
        }
        let mut unpinned: Vec<_> = (ranks.into_iter())
            .filter(|(_, (pinned, ..))| !*pinned)
            .collect();
        unpinned.sort_unstable_by_key(|(_, rank)| *rank);
        unpinned.truncate(unpinned.len().div_ceil(8));
        let victims: HashSet<LabelId> = unpinned.into_iter().map(|(id, _)| id).collect();
        self.remove(|entry, _| victims.contains(&entry.label))?;
        Ok(!victims.is_empty())
    }

    /// Tells every process what an offer would meet, for `would_admit`.
    pub(crate) fn publish_hints(&mut self) -> Result<()> {
        let capacity = self.pool.layout().data_bytes();
        let ledger = self.ledger()?;
        let room = if ledger.spare_records() == 0 {
            0
        } else {
            policy::usable_room(ledger.space())
        };
        let coldest = if room > capacity / 2 {
            0
        } else {
            ledger.coldest_demand().unwrap_or(u32::MAX)
        };
        self.pool
            .word(Word::Occupied)
            .store(capacity - room, Relaxed);
        self.pool
            .word(Word::ColdestDemand)
            .store(coldest.into(), Relaxed);
        Ok(())
    }
}
