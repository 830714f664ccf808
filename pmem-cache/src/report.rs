//! What a cache says about itself.
//!
//! An entry's bytes are those it takes in the pool: its parts and a short list
//! of their lengths, each rounded up to 64.

use std::path::PathBuf;

use crate::{Label, Medium};

/// The contents of a cache, over all its pools.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The first pool's file or device.
    pub path: PathBuf,
    /// What that is mapped from.
    pub medium: Medium,
    /// The size of the pools, their own tables included.
    pub capacity: u64,
    /// The bytes that entries take.
    pub used: u64,
    /// The number of entries.
    pub entries: u64,
    /// The same by label, in order of group and member.
    pub labels: Vec<LabelStatus>,
    /// Each pool by itself.
    pub pools: Vec<PoolStatus>,
}

/// One of a cache's pools.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PoolStatus {
    /// Its file or device.
    pub path: PathBuf,
    /// What it is mapped from.
    pub medium: Medium,
    /// The NUMA node on which its entries are read, if any.
    pub node: Option<u32>,
    /// The bytes that its entries take.
    pub used: u64,
}

impl Status {
    /// Adds the contents of another pool.
    pub(crate) fn add(&mut self, other: Status) {
        self.capacity += other.capacity;
        self.used += other.used;
        self.entries += other.entries;
        self.pools.extend(other.pools);
        self.labels.extend(other.labels);
        self.labels.sort_by(|a, b| a.label.cmp(&b.label));
        self.labels.dedup_by(|next, kept| {
            let is_same = next.label == kept.label;
            if is_same {
                kept.entries += next.entries;
                kept.bytes += next.bytes;
                kept.pinned_bytes += next.pinned_bytes;
                kept.hits += next.hits;
                kept.misses += next.misses;
                kept.evictions += next.evictions;
            }
            is_same
        });
    }
}

/// The entries of one label. The counters add up over processes and restarts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LabelStatus {
    /// Both names are empty where damage has destroyed them.
    pub label: Label,
    /// The number of entries.
    pub entries: u64,
    /// The bytes that they take, pinned ones included.
    pub bytes: u64,
    /// The bytes that pinned entries take.
    pub pinned_bytes: u64,
    /// Lookups that found a value.
    pub hits: u64,
    /// Lookups that found none.
    pub misses: u64,
    /// Entries that were dropped to make room.
    pub evictions: u64,
}

/// The outcome of checking every entry.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The entries checked, damaged ones included.
    pub entries: u64,
    /// The bytes that they take.
    pub bytes: u64,
    /// The label of each damaged entry.
    pub damaged: Vec<Label>,
}
