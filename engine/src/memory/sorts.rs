//! Tells a sort's two kinds of merge apart, which DataFusion runs under one name.
//!
//! A merge of spilled runs takes what it can get, and does with less. A merge of the rows in
//! memory takes over what its sorter has reserved, and a refusal ends the query.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use datafusion::execution::memory_pool::MemoryConsumer;

use super::role::Role;

/// The sorts in progress, one for each partition.
#[derive(Debug, Default)]
pub(super) struct Sorts(Mutex<Vec<Sort>>);

#[derive(Debug)]
struct Sort {
    /// It registers its sorter and then its merge, on one thread.
    thread: ThreadId,
    sorter: usize,
    merge: Option<usize>,
    bytes: usize,
    has_rows: bool,
}

impl Sorts {
    pub(super) fn register(&self, consumer: &MemoryConsumer) {
        let thread = thread::current().id();
        let role = Role::of(consumer);
        if role == Role::SortMerge {
            if let Some(sort) = self.all().iter_mut().rfind(|sort| sort.thread == thread) {
                sort.merge.get_or_insert(consumer.id());
            }
        } else if role == Role::Sorter {
            self.all().push(Sort {
                thread,
                sorter: consumer.id(),
                merge: None,
                bytes: 0,
                has_rows: false,
            });
        }
    }

    /// A sorter may end before its merge, which goes on with the last run.
    pub(super) fn unregister(&self, consumer: &MemoryConsumer) {
        if Role::of(consumer).is_part_of_sort() {
            let is_last = |sort: &Sort| sort.merge.unwrap_or(sort.sorter) == consumer.id();
            self.all().retain(|sort| !is_last(sort));
        }
    }

    pub(super) fn grow(&self, consumer: &MemoryConsumer, bytes: usize) {
        self.with(consumer, |sort| {
            sort.bytes += bytes;
            sort.has_rows |= sort.sorter == consumer.id() && bytes > 0;
        });
    }

    pub(super) fn shrink(&self, consumer: &MemoryConsumer, bytes: usize) {
        self.with(consumer, |sort| {
            sort.bytes = sort.bytes.saturating_sub(bytes);
            sort.has_rows &= sort.bytes > 0;
        });
    }

    pub(super) fn merges_rows_in_memory(&self, consumer: &MemoryConsumer) -> bool {
        Role::of(consumer) == Role::SortMerge
            && self.with(consumer, |sort| sort.has_rows) == Some(true)
    }

    fn with<T>(&self, consumer: &MemoryConsumer, visit: impl FnOnce(&mut Sort) -> T) -> Option<T> {
        let id = consumer.id();
        let is_it = |sort: &&mut Sort| sort.sorter == id || sort.merge == Some(id);
        self.all().iter_mut().find(is_it).map(visit)
    }

    fn all(&self) -> MutexGuard<'_, Vec<Sort>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
