//! Finds the next integer of a list that is within a limit, without reading those before it.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

/// A node's children fill a cache line.
const FAN_BITS: usize = 3;
const FAN: usize = 1 << FAN_BITS;

pub(super) struct MinTree {
    /// The list comes first. A node of a later level is at most the least of its children.
    levels: Vec<Vec<AtomicI64>>,
}

fn least(nodes: &[AtomicI64]) -> i64 {
    let values = nodes.iter().map(|node| node.load(Relaxed));
    values.fold(i64::MAX, i64::min)
}

impl MinTree {
    pub(super) fn new(values: Vec<i64>) -> Self {
        let leaves: Vec<AtomicI64> = values.into_iter().map(AtomicI64::new).collect();
        let mut levels = vec![leaves];
        while let Some(last) = levels.last().filter(|last| last.len() > FAN) {
            let parents: Vec<_> = last.chunks(FAN).map(least).map(AtomicI64::new).collect();
            levels.push(parents);
        }
        Self { levels }
    }

    /// The first place in `from..end` whose integer is at most `limit`, or else `end`.
    #[inline]
    pub(super) fn next_within(&self, from: usize, end: usize, limit: i64) -> usize {
        // `place` is always the first one under its node of `level`.
        let (mut place, mut level) = (from, 0_usize);
        while place < end {
            let shift = level * FAN_BITS;
            if self.levels[level][place >> shift].load(Relaxed) > limit {
                place += 1 << shift;
                if (place >> shift).is_multiple_of(FAN) && level + 1 < self.levels.len() {
                    level += 1;
                }
            } else if level == 0 {
                return place;
            } else {
                level -= 1;
            }
        }
        end
    }

    /// Sets an integer to `i64::MAX`. Integers only rise, so threads that race can leave a node
    /// too low, which costs a look at its children, but never too high.
    pub(super) fn remove(&self, mut place: usize) {
        self.levels[0][place].store(i64::MAX, Relaxed);
        for (children, parents) in self.levels.iter().zip(&self.levels[1..]) {
            place /= FAN;
            let low = least(&children[place * FAN..children.len().min((place + 1) * FAN)]);
            if parents[place].fetch_max(low, Relaxed) >= low {
                break;
            }
        }
    }
}
