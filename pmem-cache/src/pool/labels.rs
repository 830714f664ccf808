//! The table of labels and their counters. It is only used under the write lock.
//!
//! A row is five words and the two names, and takes a run of whole lines.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Pool;
use super::header::Word;
use super::layout::LINE;
use crate::key::LabelId;
use crate::space::Space;
use crate::{Label, Result};

/// The low 16 bits of a row's first word. The rest is the label's id, which also checks the names.
const ROW_MARK: u64 = 0x1abe;
const LENGTHS: usize = 4;
const NAMES: usize = 5;

/// A counter, by its word in the row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Counter {
    Hits = 1,
    Misses = 2,
    Evictions = 3,
}

pub(crate) struct Labels {
    version: u64,
    rows: HashMap<LabelId, (Label, Range<u64>)>,
    free: Space,
}

impl Labels {
    pub(crate) fn load(pool: &Pool) -> Labels {
        let table = pool.layout.labels.clone();
        let mut labels = Labels {
            version: pool.word(Word::LabelsVersion).load(Relaxed),
            rows: HashMap::new(),
            free: Space::new(table.clone()),
        };
        for start in table.clone().step_by(LINE as usize) {
            let Some(label) = decode(pool.words(start..table.end)) else {
                continue;
            };
            let row = start..start + row_bytes(&label);
            if !labels.rows.contains_key(&label.id()) && labels.free.take(&row) {
                labels.rows.insert(label.id(), (label, row));
            }
        }
        labels
    }

    pub(crate) fn is_current(&self, pool: &Pool) -> bool {
        self.version == pool.word(Word::LabelsVersion).load(Relaxed)
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = LabelId> {
        self.rows.keys().copied()
    }

    /// The label with this id, or an empty one if its row was lost.
    pub(crate) fn name(&self, id: LabelId) -> Label {
        self.rows
            .get(&id)
            .map_or_else(|| Label::new("", ""), |(label, _)| label.clone())
    }

    pub(crate) fn contains(&self, id: LabelId) -> bool {
        self.rows.contains_key(&id)
    }

    /// Whether `label` takes so little of the table that others may be evicted for it.
    pub(crate) fn is_short(pool: &Pool, label: &Label) -> bool {
        let table = &pool.layout.labels;
        row_bytes(label) <= (table.end - table.start) / 32
    }

    /// Gives `label` a row unless it has one. Returns false if the table is full.
    pub(crate) fn insert(&mut self, pool: &Pool, label: &Label) -> bool {
        if self.contains(label.id()) {
            return true;
        }
        let Some(row) = self.free.take_best_fit(row_bytes(label)) else {
            return false;
        };
        // Backwards, so that the word that marks a row comes last.
        for (word, value) in pool.words(row.clone()).iter().zip(encode(label)).rev() {
            word.store(value, Relaxed);
        }
        self.announce(pool, row.clone());
        self.rows.insert(label.id(), (label.clone(), row));
        true
    }

    pub(crate) fn remove(&mut self, pool: &Pool, id: LabelId) {
        if let Some((_, row)) = self.rows.remove(&id) {
            pool.words(row.clone())[0].store(0, Relaxed);
            self.announce(pool, row.clone());
            self.free.give_back(row);
        }
    }

    pub(crate) fn add(&self, pool: &Pool, id: LabelId, counter: Counter, amount: u64) {
        if let Some((_, row)) = self.rows.get(&id) {
            pool.words(row.clone())[counter as usize].fetch_add(amount, Relaxed);
            pool.mapping.persist_if_cheap(row.start..row.start + LINE);
        }
    }

    pub(crate) fn count(&self, pool: &Pool, id: LabelId, counter: Counter) -> u64 {
        self.rows.get(&id).map_or(0, |(_, row)| {
            pool.words(row.clone())[counter as usize].load(Relaxed)
        })
    }

    pub(crate) fn persist(&self, pool: &Pool, id: LabelId) -> Result<()> {
        self.rows
            .get(&id)
            .map_or(Ok(()), |(_, row)| pool.persist(row.clone()))
    }

    fn announce(&mut self, pool: &Pool, row: Range<u64>) {
        pool.mapping.persist_if_cheap(row);
        self.version = self.version.wrapping_add(1);
        pool.word(Word::LabelsVersion).store(self.version, Relaxed);
    }
}

fn row_bytes(label: &Label) -> u64 {
    ((NAMES * 8 + label.group().len() + label.member().len()) as u64).next_multiple_of(LINE)
}

fn encode(label: &Label) -> Vec<u64> {
    let (group, member) = (label.group().as_bytes(), label.member().as_bytes());
    let mut names = [group, member].concat();
    names.resize(names.len().next_multiple_of(8), 0);
    let mut words = vec![0; NAMES];
    words[0] = label.id().0 << 16 | ROW_MARK;
    words[LENGTHS] = (member.len() as u64) << 32 | group.len() as u64;
    words.extend(names.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    words
}

fn decode(words: &[AtomicU64]) -> Option<Label> {
    let first = words.first()?.load(Relaxed);
    if first & 0xffff != ROW_MARK {
        return None;
    }
    let lengths = words.get(LENGTHS)?.load(Relaxed);
    let (group, member) = (lengths as u32 as usize, (lengths >> 32) as usize);
    let names = words.get(NAMES..NAMES + (group + member).div_ceil(8))?;
    let names: Vec<u8> = names
        .iter()
        .flat_map(|word| word.load(Relaxed).to_le_bytes())
        .collect();
    let (group, member) = names[..group + member].split_at(group);
    let label = Label::new(str::from_utf8(group).ok()?, str::from_utf8(member).ok()?);
    (label.id() == LabelId(first >> 16)).then_some(label)
}
