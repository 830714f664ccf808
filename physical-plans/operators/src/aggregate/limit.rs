//! Chooses a few groups for a `LIMIT` that has no order: those with the lowest hashes.
//!
//! The bound on the hash only falls. So a group that is within it at the end has lost no row,
//! whichever partitions its rows were in.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use datafusion::common::Result;
use parking_lot::Mutex;

use super::block::Block;
use super::hash::hashes_of;

/// Finding more would cost more than it saves.
const MAX_GROUPS: usize = 1024;
const MIN_SAMPLE_ROWS: usize = 32;

pub(super) struct AnyGroups {
    count: usize,
    /// The lowest hashes that have been sampled, each of which is another group's.
    lowest: Mutex<BTreeSet<u64>>,
    bound: AtomicU64,
}

impl AnyGroups {
    /// Keeps at least `count` groups, if there are so many.
    pub(super) fn new(count: usize) -> Option<Self> {
        (1..=MAX_GROUPS).contains(&count).then(|| Self {
            count,
            lowest: Mutex::default(),
            bound: AtomicU64::new(u64::MAX),
        })
    }

    /// The rows of `block` that may be in a chosen group.
    pub(super) fn admit(&self, block: Block) -> Result<Block> {
        let (hashes, bound) = (hashes_of(&block.keys, block.rows), self.bound.load(Relaxed));
        if let Some(mut lowest) = self.lowest.try_lock() {
            let lower = hashes.iter().copied().filter(|&hash| hash < bound);
            for hash in lower.take(self.count.max(MIN_SAMPLE_ROWS)) {
                if lowest.insert(hash) && lowest.len() > self.count {
                    lowest.pop_last();
                }
            }
            if let Some(&highest) = lowest.last().filter(|_| lowest.len() == self.count) {
                self.bound.store(highest, Relaxed);
            }
        }
        self.within_bound(block, &hashes)
    }

    /// The whole groups of a finished `block`, once all input has been read.
    pub(super) fn chosen(&self, block: Block) -> Result<Block> {
        let hashes = hashes_of(&block.keys, block.rows);
        self.within_bound(block, &hashes)
    }

    fn within_bound(&self, block: Block, hashes: &[u64]) -> Result<Block> {
        let bound = self.bound.load(Relaxed);
        let kept = BooleanBuffer::collect_bool(hashes.len(), |row| hashes[row] <= bound);
        let rows = kept.count_set_bits();
        if rows == block.rows {
            return Ok(block);
        }
        let kept = BooleanArray::new(kept, None);
        let columns = block.columns().map(|column| filter(column, &kept));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let key_count = block.keys.len();
        Ok(Block::of_columns(block.feed, rows, columns, key_count))
    }
}
