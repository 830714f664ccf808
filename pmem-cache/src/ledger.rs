//! A writer's account of the pool: which entry has which records and bytes.
//!
//! It lives in memory only, is built from the records when first needed, and
//! follows the journal. It is used under the write lock.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::iter;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::policy::{self, QueuePlacement};
use crate::pool::header::Word;
use crate::pool::labels::Labels;
use crate::pool::records::{Descriptor, RecordId, Records};
use crate::pool::session::PoolSession;
use crate::space::Space;
use crate::{Error, Key, Result};

/// The claim of a value on the pool.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Claim {
    /// It may evict entries that are in much less demand.
    Offered,
    /// It may evict any entry that is not pinned.
    Pinned,
}

pub(crate) struct Ledger {
    session: Arc<PoolSession>,
    /// The journal's head when this was last current.
    seen: Option<u64>,
    entries: HashMap<RecordId, Descriptor>,
    live: HashMap<Key, RecordId>,
    retired: BTreeSet<RecordId>,
    space: Space,
    free_records: BTreeSet<RecordId>,
    known_records: u32,
    newest_sequence: u64,
    ranking: Ranking,
}

/// The entries that are not pinned, coldest first, as they once stood.
#[derive(Default)]
struct Ranking {
    entries: VecDeque<Ranked>,
    /// The pool's count of lookups at that time.
    lookups: u64,
    added_since: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ranked {
    demand: u32,
    sequence: u64,
    id: RecordId,
}

impl Ranked {
    fn entry<'a>(&self, entries: &'a HashMap<RecordId, Descriptor>) -> Option<&'a Descriptor> {
        entries
            .get(&self.id)
            .filter(|entry| entry.sequence == self.sequence && !entry.retired)
    }
}

impl Ledger {
    pub(crate) fn new(session: Arc<PoolSession>) -> Ledger {
        Ledger {
            space: Space::new(session.pool().layout().data.clone()),
            session,
            seen: None,
            entries: HashMap::new(),
            live: HashMap::new(),
            retired: BTreeSet::new(),
            free_records: BTreeSet::new(),
            known_records: 0,
            newest_sequence: 0,
            ranking: Ranking::default(),
        }
    }

    /// Takes in what other writers did, and frees what readers have let go.
    pub(crate) fn catch_up(&mut self, labels: &Labels) -> Result<()> {
        let journal = self.session.pool().journal();
        let changes = self
            .seen
            .take()
            .and_then(|seen| journal.changes(seen, journal.head()));
        if !changes.is_some_and(|changes| self.follow(changes)) {
            self.rebuild(labels)?;
        }
        for id in self.retired.clone() {
            self.erase_unless_held(id);
        }
        self.mark_current();
        Ok(())
    }

    pub(crate) fn live_entries(&self) -> impl Iterator<Item = &Descriptor> {
        self.live.values().filter_map(|id| self.entries.get(id))
    }

    pub(crate) fn find(&self, key: Key) -> Option<&Descriptor> {
        self.entries.get(self.live.get(&key)?)
    }

    pub(crate) fn space(&self) -> &Space {
        &self.space
    }

    pub(crate) fn spare_records(&self) -> usize {
        self.free_records.len() + (self.records().capacity() - self.known_records) as usize
    }

    /// The demand for the entry that would be evicted next.
    pub(crate) fn coldest_demand(&mut self) -> Option<u32> {
        self.update_ranking(Claim::Offered);
        self.ranking.entries.front().map(|ranked| ranked.demand)
    }

    pub(crate) fn place(
        &mut self,
        key: Key,
        pieces: &[u64],
        claim: Claim,
    ) -> Option<QueuePlacement> {
        let spare_records = self.spare_records();
        if spare_records > 0 && self.space.largest_hole() >= pieces.iter().sum() {
            return policy::place(&mut self.space, spare_records, pieces, iter::empty());
        }
        self.update_ranking(claim);
        let demand = self.session.pool().demand();
        let wanted = demand.of(key);
        let yields = |resident| claim == Claim::Pinned || policy::displaces(wanted, resident);
        let evictable = (self.ranking.entries.iter())
            .take_while(|ranked| yields(ranked.demand))
            .filter_map(|ranked| ranked.entry(&self.entries))
            .filter(|entry| yields(demand.of(entry.key)) && !self.session.is_held(entry.id));
        policy::place(&mut self.space, spare_records, pieces, evictable)
    }

    /// The lowest `count` free records, which keeps the table dense and quick to open.
    pub(crate) fn find_records(&mut self, count: usize) -> Result<Vec<RecordId>> {
        while self.free_records.len() < count && self.known_records < self.records().capacity() {
            self.records().grow()?;
            self.learn_new_records();
        }
        Ok(self.free_records.iter().take(count).copied().collect())
    }

    pub(crate) fn next_sequence(&mut self) -> u64 {
        // A power cut can leave the shared word behind, and damage can leave it anywhere.
        let shared = self.session.pool().word(Word::Sequence);
        let plausible = |sequence: &u64| *sequence < Records::MAX_SEQUENCE / 2;
        let known = [shared.load(Relaxed), self.newest_sequence];
        self.newest_sequence = known.into_iter().filter(plausible).max().unwrap_or(0) + 1;
        shared.store(self.newest_sequence, Relaxed);
        self.newest_sequence
    }

    /// Makes a prepared entry live. It takes over its key from any older entry.
    pub(crate) fn commit(&mut self, entry: Descriptor) {
        self.records().commit(&entry);
        self.add(entry);
        self.mark_current();
    }

    /// Removes an entry. Its bytes stay reserved while anyone holds it.
    pub(crate) fn retire(&mut self, id: RecordId) {
        let Some(entry) = self.entries.get_mut(&id) else {
            return;
        };
        self.session.pool().records().retire(entry);
        entry.retired = true;
        if self.live.get(&entry.key) == Some(&id) {
            self.live.remove(&entry.key);
        }
        self.retired.insert(id);
        self.erase_unless_held(id);
        self.mark_current();
    }

    /// Evicts an entry, and returns its description if its bytes are now free.
    pub(crate) fn evict(&mut self, id: RecordId) -> Option<Descriptor> {
        let entry = self.entries.get(&id)?.clone();
        self.retire(id);
        (!self.entries.contains_key(&id)).then_some(entry)
    }

    fn erase_unless_held(&mut self, id: RecordId) {
        if !self.session.is_held(id) {
            self.records().erase(id);
            self.forget(id);
        }
    }

    /// Reads the changed records again. Returns false if they contradict the rest.
    fn follow(&mut self, changes: Vec<RecordId>) -> bool {
        let changes = BTreeSet::from_iter(changes);
        self.learn_new_records();
        changes.iter().for_each(|id| self.forget(*id));
        changes.iter().all(|id| {
            self.records()
                .read(*id)
                .is_none_or(|entry| !self.is_superseded(&entry) && self.add(entry))
        })
    }

    /// Reads all records, and repairs what a crash left: torn chains, an entry
    /// without its label or beside its replacement, or an evicted one in its
    /// successor's bytes.
    fn rebuild(&mut self, labels: &Labels) -> Result<()> {
        let session = Arc::clone(&self.session);
        let records = session.pool().records();
        *self = Ledger::new(Arc::clone(&session));
        self.learn_new_records();

        let mut found = Vec::new();
        for id in 0..self.known_records {
            match records.read(id) {
                Some(entry) => found.push(entry),
                None => records.erase(id),
            }
        }
        found.sort_unstable_by_key(|entry| {
            (
                entry.has_damaged_records(),
                entry.retired,
                Reverse(entry.sequence),
            )
        });
        for mut entry in found {
            if self.is_superseded(&entry) || !(entry.pinned || labels.contains(entry.label)) {
                records.retire(&entry);
                entry.retired = true;
            }
            if !self.add(entry.clone()) {
                records.retire(&entry);
                // Its bytes cannot be reserved, so nothing may be written while it has a reader.
                if session.is_held(entry.id) {
                    return Err(Error::Busy {
                        path: session.pool().path().to_owned(),
                    });
                }
                records.erase(entry.id);
            }
        }
        Ok(())
    }

    fn is_superseded(&self, entry: &Descriptor) -> bool {
        !entry.retired && self.live.contains_key(&entry.key)
    }

    /// Accounts for `entry`, unless another has some of its records or bytes.
    fn add(&mut self, entry: Descriptor) -> bool {
        if !entry.records().all(|id| self.free_records.contains(&id))
            || !self.space.take_all(entry.extents())
        {
            return false;
        }
        for id in entry.records() {
            self.free_records.remove(&id);
        }
        if entry.retired {
            self.retired.insert(entry.id);
        } else {
            self.live.insert(entry.key, entry.id);
        }
        if !entry.has_damaged_records() {
            self.newest_sequence = self.newest_sequence.max(entry.sequence);
        }
        self.ranking.added_since += 1;
        self.entries.insert(entry.id, entry);
        true
    }

    fn forget(&mut self, id: RecordId) {
        let Some(entry) = self.entries.remove(&id) else {
            return;
        };
        self.space.give_back_all(entry.extents());
        self.free_records.extend(entry.records());
        self.retired.remove(&id);
        if self.live.get(&entry.key) == Some(&id) {
            self.live.remove(&entry.key);
        }
    }

    /// Sorting every entry is too dear for each offer, so the order may lag by an eighth.
    fn update_ranking(&mut self, claim: Claim) {
        let pool = self.session.pool();
        let lookups = pool.word(Word::Lookups).load(Relaxed);
        let ranking = &mut self.ranking;
        while ranking
            .entries
            .pop_front_if(|ranked| ranked.entry(&self.entries).is_none())
            .is_some()
        {}
        let lag = lookups
            .wrapping_sub(ranking.lookups)
            .saturating_add(ranking.added_since);
        let tolerated = if claim == Claim::Pinned {
            0
        } else {
            ranking.entries.len() as u64 / 8
        };
        if lag > tolerated {
            let mut entries: Vec<_> = (self.live_entries().filter(|entry| !entry.pinned))
                .map(|entry| Ranked {
                    demand: pool.demand().of(entry.key),
                    sequence: entry.sequence,
                    id: entry.id,
                })
                .collect();
            entries.sort_unstable();
            self.ranking = Ranking {
                entries: entries.into(),
                lookups,
                added_since: 0,
            };
        }
    }

    fn learn_new_records(&mut self) {
        let in_use = self.records().in_use().max(self.known_records);
        self.free_records.extend(self.known_records..in_use);
        self.known_records = in_use;
    }

    fn mark_current(&mut self) {
        self.seen = Some(self.session.pool().journal().head());
    }

    fn records(&self) -> Records<'_> {
        self.session.pool().records()
    }
}
