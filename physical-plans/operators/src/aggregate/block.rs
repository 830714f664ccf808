//! Rows on their way from one table to the next.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;

use super::sizes::{own_bytes, used_bytes};

/// The feed of the states of all calls.
pub(super) const STATES: usize = 0;
/// The feed that makes groups and gives them no row.
pub(super) const NOTHING: usize = 1;
/// The feed of what the plain calls take of the input. Those of the `DISTINCT` calls follow it.
pub(super) const ROWS: usize = 2;

#[derive(Clone)]
pub(super) struct Block {
    /// Says what `values` are, and which calls take them.
    pub(super) feed: usize,
    pub(super) rows: usize,
    /// Each has a fixed width or is made of views.
    pub(super) keys: Vec<ArrayRef>,
    pub(super) values: Vec<ArrayRef>,
    /// The low halves of the keys' hashes, if they are known.
    pub(super) tags: Option<ScalarBuffer<u32>>,
}

impl Block {
    pub(super) fn new(
        feed: usize,
        rows: usize,
        keys: Vec<ArrayRef>,
        values: Vec<ArrayRef>,
    ) -> Self {
        Self {
            feed,
            rows,
            keys,
            values,
            tags: None,
        }
    }

    /// The first `key_count` of `columns` are the keys.
    pub(super) fn of_columns(
        feed: usize,
        rows: usize,
        mut columns: Vec<ArrayRef>,
        key_count: usize,
    ) -> Self {
        let values = columns.split_off(key_count);
        Self::new(feed, rows, columns, values)
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = &ArrayRef> {
        self.keys.iter().chain(&self.values)
    }

    pub(super) fn columns_mut(&mut self) -> impl Iterator<Item = &mut ArrayRef> {
        self.keys.iter_mut().chain(&mut self.values)
    }

    /// With its tags, and without the strings that its views point to.
    pub(super) fn own_bytes(&self) -> usize {
        self.columns().map(own_bytes).sum::<usize>() + self.rows * size_of::<u32>()
    }

    /// With its tags and its strings.
    pub(super) fn used_bytes(&self) -> usize {
        self.columns().map(used_bytes).sum::<usize>() + self.rows * size_of::<u32>()
    }

    pub(super) fn with_keys(&self, keys: Vec<ArrayRef>) -> Self {
        Self::new(self.feed, self.rows, keys, self.values.clone())
    }

    pub(super) fn slice(&self, start: usize, rows: usize) -> Self {
        let slice = |column: &ArrayRef| column.slice(start, rows);
        Self {
            feed: self.feed,
            rows,
            keys: self.keys.iter().map(slice).collect(),
            values: self.values.iter().map(slice).collect(),
            tags: self.tags.as_ref().map(|tags| tags.slice(start, rows)),
        }
    }
}
