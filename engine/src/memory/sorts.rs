//! Tells a sort's two kinds of merge apart, which DataFusion runs under one name.
//!
//! A merge of spilled runs takes what it can get, and does with less. A merge of the rows in
//! memory takes over what its sorter has reserved, and a refusal ends the query.
//!
//! The bytes that a sorter holds do not tell which is running: other tasks sort its runs, and may
//! have given all its bytes back before the merge asks for any. The order of its calls does.

use std::thread::{self, ThreadId};

use datafusion::execution::memory_pool::MemoryConsumer;
use parking_lot::Mutex;

use super::role::ConsumerRole;

/// The sorts in progress, one for each partition.
#[derive(Debug, Default)]
pub(super) struct Sorts(Mutex<Vec<Sort>>);

#[derive(Debug)]
struct Sort {
    /// It registers its sorter and then its merge, on one thread.
    thread: ThreadId,
    sorter: usize,
    merge: Option<usize>,
    phase: SortPhase,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum SortPhase {
    Gathering,
    /// All its rows fitted, so it gave up what it had set aside for merging spilled runs.
    Returning,
    /// Its sorter has been refused, and merges the rows in memory into each run that it spills.
    Spilling,
    /// Its sorter has spilled its last run and ended.
    MergingRuns,
}

impl Sorts {
    pub(super) fn register(&self, consumer: &MemoryConsumer) {
        let thread = thread::current().id();
        let role = ConsumerRole::of(consumer);
        if role == ConsumerRole::SortMerge {
            if let Some(sort) = self.0.lock().iter_mut().rfind(|sort| sort.thread == thread) {
                sort.merge.get_or_insert(consumer.id());
            }
        } else if role == ConsumerRole::Sorter {
            self.0.lock().push(Sort {
                thread,
                sorter: consumer.id(),
                merge: None,
                phase: SortPhase::Gathering,
            });
        }
    }

    /// A sorter may end before its merge, which goes on with the last run.
    pub(super) fn unregister(&self, consumer: &MemoryConsumer) {
        if ConsumerRole::of(consumer).is_part_of_sort() {
            self.advance(consumer, SortPhase::Spilling, SortPhase::MergingRuns);
            let is_last = |sort: &Sort| sort.merge.unwrap_or(sort.sorter) == consumer.id();
            self.0.lock().retain(|sort| !is_last(sort));
        }
    }

    pub(super) fn sorter_was_refused(&self, consumer: &MemoryConsumer) {
        self.advance(consumer, SortPhase::Gathering, SortPhase::Spilling);
    }

    pub(super) fn merge_shrank(&self, consumer: &MemoryConsumer) {
        self.advance(consumer, SortPhase::Gathering, SortPhase::Returning);
    }

    pub(super) fn cannot_do_with_less(&self, consumer: &MemoryConsumer) -> bool {
        let phase = || self.with(consumer, |sort| sort.phase);
        match ConsumerRole::of(consumer) {
            ConsumerRole::Sorter => phase() == Some(SortPhase::Returning),
            ConsumerRole::SortMerge => phase().is_some_and(|phase| phase != SortPhase::MergingRuns),
            _ => false,
        }
    }

    fn advance(&self, consumer: &MemoryConsumer, from: SortPhase, to: SortPhase) {
        self.with(consumer, |sort| {
            if sort.phase == from {
                sort.phase = to;
            }
        });
    }

    fn with<T>(&self, consumer: &MemoryConsumer, visit: impl FnOnce(&mut Sort) -> T) -> Option<T> {
        let id = consumer.id();
        let is_it = |sort: &&mut Sort| sort.sorter == id || sort.merge == Some(id);
        self.0.lock().iter_mut().find(is_it).map(visit)
    }
}
