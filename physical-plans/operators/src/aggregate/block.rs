//! Rows on their way from one table to the next.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;

/// The feed of the states of all calls.
pub(super) const STATES: usize = 0;
/// The feed that makes groups and gives them no row.
pub(super) const NOTHING: usize = 1;
/// The feed of the arguments of the plain calls. Those of the `DISTINCT` calls follow it.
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
