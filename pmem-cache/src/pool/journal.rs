//! A ring of the records that changed last, by which each process keeps its
//! view of the pool current. It means nothing after a restart.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use super::Pool;
use super::header::Word;
use super::records::RecordId;

pub(crate) struct Journal<'a> {
    head: &'a AtomicU64,
    ring: &'a [AtomicU32],
}

impl Pool {
    pub(crate) fn journal(&self) -> Journal<'_> {
        Journal {
            head: self.word(Word::JournalHead),
            ring: self.half_words(self.layout.journal.clone()),
        }
    }
}

impl Journal<'_> {
    pub(crate) fn head(&self) -> u64 {
        self.head.load(SeqCst)
    }

    /// The records that changed between two heads, unless the ring has lost some.
    pub(crate) fn changes(&self, from: u64, to: u64) -> Option<Vec<RecordId>> {
        let still_holds = |head: u64| head.wrapping_sub(from) < self.ring.len() as u64;
        if !still_holds(to) {
            return None;
        }
        let changes = (0..to.wrapping_sub(from))
            .map(|step| self.cell(from.wrapping_add(step)).load(SeqCst))
            .collect();
        still_holds(self.head()).then_some(changes)
    }

    pub(super) fn append(&self, record: RecordId) {
        self.cell(self.head()).store(record, SeqCst);
        self.head.fetch_add(1, SeqCst);
    }

    /// Makes every process read all records again.
    pub(super) fn invalidate(&self) {
        self.head.fetch_add(self.ring.len() as u64, SeqCst);
    }

    fn cell(&self, position: u64) -> &AtomicU32 {
        &self.ring[position as usize % self.ring.len()]
    }
}
