//! The rank beyond which a scan's rows are of no use to its sort. The partitions share it.

use std::collections::{BinaryHeap, HashSet};
use std::sync::Arc;

use arrow::array::Array;
use datafusion::common::Result;
use nearside_columns::{Chunk, Selection, Slice, gather};
use parking_lot::Mutex;

use super::cutoff::Cutoff;
use super::rank::Rank;
use super::sort::{Lowest, TopK};

/// Gives each run of a plan a bound of its own.
#[derive(Debug)]
pub(crate) struct Runs {
    pub(crate) top_k: TopK,
    /// The fragment's column that is the sort's first key.
    pub(crate) column: usize,
    /// The latest run's bound, and the partitions that have joined it.
    latest: Mutex<Option<(Arc<Bound>, HashSet<usize>)>>,
}

impl Runs {
    pub(crate) fn new(top_k: TopK, column: usize) -> Self {
        let latest = Mutex::new(None);
        Self {
            top_k,
            column,
            latest,
        }
    }

    /// A partition that comes a second time starts a new run.
    pub(crate) fn join(&self, partition: usize) -> Arc<Bound> {
        let mut latest = self.latest.lock();
        if let Some((bound, partitions)) = latest.as_mut()
            && partitions.insert(partition)
        {
            return bound.clone();
        }
        let bound = Arc::new(Bound {
            top_k: self.top_k.clone(),
            column: self.column,
            // A threshold that is there before the scan starts may be that of an earlier run.
            follows_sort: self.top_k.threshold().is_none(),
            best: Mutex::default(),
            cutoff: Mutex::new(Cutoff::KEEPS_ALL),
        });
        *latest = Some((bound.clone(), HashSet::from([partition])));
        bound
    }
}

#[derive(Debug)]
pub(crate) struct Bound {
    pub(crate) top_k: TopK,
    /// The fragment's column that is the sort's first key.
    pub(crate) column: usize,
    follows_sort: bool,
    /// The lowest ranks of the rows that have passed the scan's filter.
    best: Mutex<BinaryHeap<Rank<'static>>>,
    cutoff: Mutex<Cutoff>,
}

impl Bound {
    fn cutoff(&self) -> Cutoff {
        self.cutoff.lock().clone()
    }

    fn tighten(&self, rank: Rank<'static>, keeps_ties: bool) {
        let (new, mut cutoff) = (Cutoff { rank, keeps_ties }, self.cutoff.lock());
        if new < *cutoff {
            *cutoff = new;
        }
    }

    /// It holds only for rows that have not been through [`Self::keep_best`].
    pub(crate) fn rules_out(&self, lowest: &Lowest) -> bool {
        if self.follows_sort
            && let Some(rank) = self.top_k.threshold()
        {
            self.tighten(rank, true);
        }
        !self.cutoff.lock().keeps(&lowest.possible)
    }

    /// Drops rows of a slice of the key where that costs less than any filter.
    pub(crate) fn narrow(&self, selection: &mut Selection, slice: &Slice) {
        let cutoff = self.cutoff();
        if let Slice::Narrow(values) = slice
            && selection.len() > 0
            && cutoff != Cutoff::KEEPS_ALL
        {
            cutoff.retain_integers(self.top_k.order, selection, values);
        }
    }

    /// Keeps the rows that may be among the first, of those that passed the filter. The scan
    /// must yield them, because they are counted against the others.
    pub(crate) fn keep_best(&self, keys: &Chunk, selections: &mut [Selection]) -> Result<()> {
        let (order, data_type) = (self.top_k.order, &keys.data_type);
        let mut slices: Vec<_> = selections.iter_mut().zip(&keys.slices).collect();
        // Rows often lie in the order of a time.
        if order.0.descending {
            slices.reverse();
        }
        let mut kept = vec![];
        for (selection, slice) in slices {
            self.cutoff().retain(order, selection, data_type, slice)?;
            if self.top_k.counts_rows && selection.len() > 0 {
                self.count(gather(data_type, &[(slice, selection.rows())])?.as_ref());
                kept.push((selection, slice));
            }
        }
        // The row that the bound comes from may be among these.
        let cutoff = Cutoff {
            keeps_ties: true,
            ..self.cutoff()
        };
        for (selection, slice) in kept {
            cutoff.retain(order, selection, data_type, slice)?;
        }
        Ok(())
    }

    fn count(&self, keys: &dyn Array) {
        let (rows, mut ranks) = (self.top_k.rows, vec![]);
        let cutoff = Cutoff {
            keeps_ties: false,
            ..self.cutoff()
        };
        self.top_k.order.each(keys, |rank| {
            if cutoff.keeps(&rank) {
                ranks.push(rank);
            }
        });
        if ranks.len() > rows {
            ranks.select_nth_unstable(rows);
            ranks.truncate(rows);
        }
        let mut best = self.best.lock();
        for rank in ranks {
            best.push(rank.into_owned());
            if best.len() > rows {
                best.pop();
            }
        }
        if best.len() == rows
            && let Some(last) = best.peek()
        {
            self.tighten(last.clone(), self.top_k.has_more_keys);
        }
    }
}
