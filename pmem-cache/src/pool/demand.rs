//! How often each key was asked for, whether or not it is cached.
//!
//! A key's cell holds 24 bits of the key and an 8-bit count, somewhere in one
//! cache line. A full line forgets its least wanted key. Racing updates may
//! lose a count, which an estimate can afford.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Pool;
use crate::Key;

const CELLS_PER_LINE: usize = 16;
const COUNT: u32 = 0xff;

pub(crate) struct Demand<'a>(&'a [AtomicU32]);

impl Pool {
    pub(crate) fn demand(&self) -> Demand<'_> {
        Demand(self.half_words(self.layout.demand.clone()))
    }
}

impl Demand<'_> {
    pub(crate) fn of(&self, key: Key) -> u32 {
        self.find(key).map_or(0, |(_, value)| value & COUNT)
    }

    pub(crate) fn count(&self, key: Key) {
        match self.find(key) {
            Some((_, value)) if value & COUNT == COUNT => {}
            Some((cell, value)) => cell.store(value + 1, Relaxed),
            None => {
                if let Some(cell) = self
                    .cells(key)
                    .min_by_key(|cell| cell.load(Relaxed) & COUNT)
                {
                    cell.store(fingerprint(key) | 1, Relaxed);
                }
            }
        }
    }

    /// Halves every count `times` times.
    pub(crate) fn halve(&self, times: u64) {
        for cell in self.0 {
            let value = cell.load(Relaxed);
            if value & COUNT != 0 {
                cell.store(value & !COUNT | (value & COUNT) >> times.min(8), Relaxed);
            }
        }
    }

    pub(crate) fn clear(&self) {
        self.halve(u64::MAX);
    }

    fn find(&self, key: Key) -> Option<(&AtomicU32, u32)> {
        self.cells(key)
            .map(|cell| (cell, cell.load(Relaxed)))
            .find(|(_, value)| value & !COUNT == fingerprint(key))
    }

    /// Each key starts at its own cell of the line, so that newcomers do not all fight over one.
    fn cells(&self, Key([hash, _]): Key) -> impl Iterator<Item = &AtomicU32> {
        let first = hash as usize % self.0.len();
        let line = &self.0[first / CELLS_PER_LINE * CELLS_PER_LINE..][..CELLS_PER_LINE];
        (0..CELLS_PER_LINE).map(move |step| &line[(first + step) % CELLS_PER_LINE])
    }
}

fn fingerprint(Key([_, hash]): Key) -> u32 {
    hash as u32 & !COUNT
}
