//! What a cache says about itself.
//!
//! An entry's bytes are those it takes in the pool: its parts and a short list
//! of their lengths, each rounded up to 64.

use std::path::PathBuf;

use crate::{Label, Medium};

/// The contents of a pool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The pool's file or device.
    pub path: PathBuf,
    /// What the pool is mapped from.
    pub medium: Medium,
    /// The size of the pool, its own tables included.
    pub capacity: u64,
    /// The bytes that entries take.
    pub used: u64,
    /// The number of entries.
    pub entries: u64,
    /// The same by label, in order of group and member.
    pub labels: Vec<LabelStatus>,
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
