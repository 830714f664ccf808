//! Finds, among a key's many build rows, those that meet a probe row's bounds.
//!
//! A key's rows are sorted by the first bound, so those that meet it come first. Among them a
//! running minimum finds the first that meets the second bound, and a tree finds the others.
//!
//! A bound or a test is evaluated for all rows of its side, also for those that the join as
//! written would never compare. So its errors are not raised: the search goes without it, and the
//! filter judges the pairs.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::{JoinSide, Result};

use super::bounds::{BoundCoder, Coded, NO_LIMIT, rows_where};
use super::condition::Condition;
use super::index::{JoinIndex, Matches, Pairs};
use super::min_tree::MinTree;
use super::numbering::PIECE;
use super::values::sort_by_key;
use crate::fast_path::Expression;
use crate::yield_if_due;

/// An entry in each of the lists of a [`RangeIndex`].
const BYTES_PER_ROW: usize = 32;
/// The codes in the order of the rows, and a copy to sort.
const BUILDING_BYTES_PER_ROW: usize = 33;

pub(super) struct RangeIndex {
    coders: Vec<BoundCoder>,
    /// Where each key's rows start, by its number, and where the last end.
    starts: Vec<u32>,
    rows: Vec<u32>,
    /// The codes of the first bound.
    firsts: Vec<i64>,
    /// The codes of the second bound.
    seconds: MinTree,
    /// The least of those so far, within each key.
    lows: Vec<i64>,
    is_exact: bool,
}

/// What a batch of the probe side has still to be paired with.
pub(super) struct Search {
    spans: VecDeque<Span>,
    /// Whether all the pairs meet the join's filter.
    pub(super) is_exact: bool,
}

struct Span {
    probe_row: u32,
    next: usize,
    end: usize,
    limit: i64,
    /// How many rows to try next, where the first match is enough.
    tries: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    All,
    /// A probe row's pairs come in the build side's order, and so all at once.
    AllInOrder,
    /// No more pairs for the probe rows that have matched.
    FirstOfProbeRow(&'a [bool]),
    /// No more pairs for the build rows that have matched.
    FirstOfBuildRow(&'a [AtomicBool]),
}

/// What the bounds and the tests say of the rows of one side.
struct Side {
    may_match: Vec<bool>,
    /// Each bound's codes or limits, if it has any.
    integers: Vec<Option<Vec<i64>>>,
    is_exact: bool,
}

impl Side {
    fn new(rows: usize, is_exact: bool) -> Self {
        Self {
            may_match: vec![true; rows],
            integers: vec![],
            is_exact,
        }
    }

    fn test(&mut self, tests: &[Expression], batch: &RecordBatch) {
        for test in tests {
            match rows_where(test, false, batch) {
                Ok(failed) => self.rule_out(&failed),
                Err(_) => self.is_exact = false,
            }
        }
    }

    fn push(&mut self, coded: Option<Coded>) {
        self.is_exact &= coded.as_ref().is_some_and(|coded| coded.is_exact);
        if let Some(coded) = &coded {
            self.rule_out(&coded.dropped);
        }
        self.integers.push(coded.map(|coded| coded.integers));
    }

    fn rule_out(&mut self, rows: &[usize]) {
        rows.iter().for_each(|&row| self.may_match[row] = false);
    }

    fn of_bound(&self, bound: usize) -> Option<&[i64]> {
        self.integers.get(bound)?.as_deref()
    }
}

impl Search {
    pub(super) fn has_ended(&self) -> bool {
        self.spans.is_empty()
    }
}

impl RangeIndex {
    /// What it takes while it is made, unless a bound is no integer.
    pub(super) fn bytes_for(rows: usize) -> usize {
        rows * (BYTES_PER_ROW + BUILDING_BYTES_PER_ROW)
    }

    pub(super) fn size(&self) -> usize {
        let coders: usize = self.coders.iter().map(BoundCoder::size).sum();
        coders + self.rows.capacity() * BYTES_PER_ROW + size_of_val(self.starts.as_slice())
    }

    /// `columns` are those that the join keeps of its `count` build rows.
    pub(super) async fn new(
        condition: Option<&Condition>,
        index: &JoinIndex,
        columns: &[ArrayRef],
        count: usize,
    ) -> Result<Self> {
        let mut side = Side::new(count, condition.is_none_or(|it| it.is_covered));
        let mut coders = vec![];
        if let Some(condition) = condition {
            let batch = condition.one_side(JoinSide::Left, columns, count)?;
            side.test(&condition.build_tests, &batch);
            for bound in &condition.bounds {
                let Ok((coder, coded)) = BoundCoder::new(bound, &batch).await else {
                    side.is_exact = false;
                    continue;
                };
                coders.push(coder);
                side.push(Some(coded));
                yield_if_due().await;
            }
        }

        let (first, second) = (side.of_bound(0), side.of_bound(1));
        let code = |codes: Option<&[i64]>, row: u32| codes.map_or(0, |it| it[row as usize]);
        let (mut starts, mut rows) = (vec![0], Vec::with_capacity(count));
        let [mut firsts, mut seconds, mut lows] = [(); 3].map(|()| Vec::with_capacity(count));
        let mut sorted: Vec<(i64, u32)> = vec![];
        let mut unyielded = 0;
        for group in index.groups() {
            let kept = group.iter().filter(|&&row| side.may_match[row as usize]);
            sorted.extend(kept.map(|&row| (code(first, row), row)));
            match sorted.len() {
                ..PIECE => sorted.sort_unstable_by_key(|&(code, _)| code),
                _ => sort_by_key(&mut sorted, |&(code, _)| code).await,
            }
            let mut low = i64::MAX;
            for (first, row) in sorted.drain(..) {
                let second = code(second, row);
                low = low.min(second);
                rows.push(row);
                firsts.push(first);
                seconds.push(second);
                lows.push(low);
            }
            starts.push(rows.len() as u32);
            unyielded += group.len();
            if unyielded >= PIECE {
                unyielded = 0;
                yield_if_due().await;
            }
        }
        Ok(Self {
            coders,
            starts,
            rows,
            firsts,
            seconds: MinTree::new(seconds),
            lows,
            is_exact: side.is_exact,
        })
    }

    /// Starts on the rows of `batch` whose keys were `found`.
    pub(super) fn search(
        &self,
        condition: Option<&Condition>,
        batch: &RecordBatch,
        found: &Matches,
    ) -> Result<Search> {
        let mut side = Side::new(batch.num_rows(), self.is_exact);
        if let Some(condition) = condition.filter(|_| !found.rows.is_empty()) {
            let batch = condition.one_side(JoinSide::Right, batch.columns(), batch.num_rows())?;
            side.test(&condition.probe_tests, &batch);
            for coder in &self.coders {
                side.push(coder.limits(&batch).ok());
            }
        }
        let (first, second) = (side.of_bound(0), side.of_bound(1));
        let mut spans = VecDeque::with_capacity(found.rows.len());
        for (&probe_row, &number) in found.rows.iter().zip(&found.numbers) {
            let (row, number) = (probe_row as usize, number as usize);
            if !side.may_match[row] {
                continue;
            }
            let mut next = self.starts[number] as usize;
            let mut end = self.starts[number + 1] as usize;
            if let Some(limits) = first {
                end = next + self.firsts[next..end].partition_point(|&code| code <= limits[row]);
            }
            if let Some(limits) = second {
                next += self.lows[next..end].partition_point(|&low| low > limits[row]);
            }
            if next < end {
                spans.push_back(Span {
                    probe_row,
                    next,
                    end,
                    limit: second.map_or(NO_LIMIT, |limits| limits[row]),
                    tries: 1,
                });
            }
        }
        Ok(Search {
            spans,
            is_exact: side.is_exact,
        })
    }

    /// The next pairs, about `most`. Except for a probe row's first match, they go by probe row.
    pub(super) fn pairs(&self, search: &mut Search, wanted: Wanted<'_>, most: usize) -> Pairs {
        let mut pairs = Pairs::default();
        // A row has one turn, since it is not known before the next call whether it has matched.
        let mut turns = search.spans.len();
        while turns > 0
            && pairs.build.len() < most
            && let Some(mut span) = search.spans.pop_front()
        {
            turns -= 1;
            let before = pairs.build.len();
            let full = match wanted {
                Wanted::FirstOfProbeRow(matched) if matched[span.probe_row as usize] => continue,
                Wanted::FirstOfProbeRow(_) => most.min(before + span.tries),
                Wanted::AllInOrder => usize::MAX,
                Wanted::All | Wanted::FirstOfBuildRow(_) => most,
            };
            let mut place = self.seconds.next_within(span.next, span.end, span.limit);
            while place < span.end && pairs.build.len() < full {
                let row = self.rows[place];
                match wanted {
                    Wanted::FirstOfBuildRow(matched) if matched[row as usize].load(Relaxed) => {
                        self.seconds.remove(place);
                    }
                    _ => pairs.build.push(row),
                }
                place = self.seconds.next_within(place + 1, span.end, span.limit);
            }
            if matches!(wanted, Wanted::AllInOrder) {
                pairs.build[before..].sort_unstable();
            }
            pairs.probe.resize(pairs.build.len(), span.probe_row);
            if place < span.end {
                (span.next, span.tries) = (place, most.min(2 * span.tries));
                match wanted {
                    Wanted::FirstOfProbeRow(_) => search.spans.push_back(span),
                    _ => search.spans.push_front(span),
                }
            }
        }
        pairs
    }
}
