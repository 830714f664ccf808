//! Evaluates a scan's filters and key filters on chunks in the compact encoding.
//!
//! Vector loops run first over whole slices. The other steps then narrow a list
//! of rows, cheapest and most selective first by what they have been seen to
//! remove. A conjunct that can fail runs last, in the order written.

mod conjunct;
mod matcher;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::common::Result;
use datafusion::physical_plan::metrics::Count;
use nearside_columns::{Chunk, SLICE_ROWS, Selection};

pub(crate) use conjunct::Conjunct;
use conjunct::{DictionaryVerdicts, loaded};
pub(crate) use matcher::ByteMatcher;

use crate::key_filter::KeyFilter;

/// A key filter that keeps more than this share of rows costs more than it saves.
const USELESS_PASS_RATE: f64 = 0.9;
const ROWS_BEFORE_JUDGING: u64 = 4 * SLICE_ROWS as u64;
/// Keys may be clustered, so a key filter that was turned off is tried again this often.
const RETRY_EVERY_ROW_GROUPS: u64 = 16;

#[derive(Debug)]
pub(crate) struct Filter {
    steps: Vec<FilterStep>,
    row_groups: AtomicU64,
}

#[derive(Debug)]
struct FilterStep {
    test: Test,
    seen: AtomicU64,
    kept: AtomicU64,
}

#[derive(Debug)]
enum Test {
    Conjunct(Arc<Conjunct>),
    Keys(AppliedKeys),
}

/// A key filter on one of the fragment's columns.
#[derive(Debug, Clone)]
pub(crate) struct AppliedKeys {
    pub(crate) column: usize,
    pub(crate) filter: Arc<KeyFilter>,
    pub(crate) removed: Count,
}

impl FilterStep {
    fn reads(&self, column: usize) -> bool {
        match &self.test {
            Test::Conjunct(conjunct) => conjunct.columns.contains(&column),
            Test::Keys(keys) => keys.column == column,
        }
    }

    fn pass_rate(&self) -> f64 {
        (self.kept.load(Relaxed) + 1) as f64 / (self.seen.load(Relaxed) + 2) as f64
    }

    /// Lower runs earlier.
    fn rank(&self, chunks: &[Option<Chunk>]) -> f64 {
        let cost = match &self.test {
            Test::Conjunct(conjunct) if conjunct.can_fail => return f64::INFINITY,
            Test::Conjunct(conjunct) => conjunct.cost(chunks),
            Test::Keys(_) => 1.5,
        };
        cost / (1.0 - self.pass_rate()).max(1e-6)
    }
}

impl Filter {
    pub(crate) fn new(conjuncts: &[Arc<Conjunct>], keys: &[AppliedKeys]) -> Self {
        let conjuncts = conjuncts.iter().cloned().map(Test::Conjunct);
        let tests = conjuncts.chain(keys.iter().cloned().map(Test::Keys));
        let steps = tests.map(|test| FilterStep {
            test,
            seen: AtomicU64::new(0),
            kept: AtomicU64::new(0),
        });
        Self {
            steps: steps.collect(),
            row_groups: AtomicU64::new(0),
        }
    }

    pub(crate) fn reads(&self, column: usize) -> bool {
        self.steps.iter().any(|step| step.reads(column))
    }

    /// The steps to run on the next row group.
    pub(crate) fn next_pass(&self) -> Pass<'_> {
        let retry = self
            .row_groups
            .fetch_add(1, Relaxed)
            .is_multiple_of(RETRY_EVERY_ROW_GROUPS);
        let wanted = |step: &&FilterStep| {
            retry
                || matches!(step.test, Test::Conjunct(_))
                || step.seen.load(Relaxed) < ROWS_BEFORE_JUDGING
                || step.pass_rate() <= USELESS_PASS_RATE
        };
        Pass(self.steps.iter().filter(wanted).collect())
    }
}

pub(crate) struct Pass<'a>(Vec<&'a FilterStep>);

impl Pass<'_> {
    pub(crate) fn reads(&self, column: usize) -> bool {
        self.0.iter().any(|step| step.reads(column))
    }

    /// Narrows each slice's selection, which must be all or none of its rows. The `deleted` rows,
    /// which ascend, go first, so that no conjunct fails on one. `narrow` may drop more rows of a
    /// slice before the steps that go row by row.
    pub(crate) fn run(
        &self,
        chunks: &[Option<Chunk>],
        deleted: impl Iterator<Item = usize>,
        selections: &mut [Selection],
        narrow: impl Fn(&mut Selection, usize),
    ) -> Result<()> {
        let mut deleted = deleted.peekable();
        let mut steps: Vec<(f64, &FilterStep, DictionaryVerdicts)> = self
            .0
            .iter()
            .map(|&step| (step.rank(chunks), step, None))
            .collect();
        // Stable, so that conjuncts that can fail keep their order.
        steps.sort_by(|a, b| a.0.total_cmp(&b.0));

        let mut mask = [0; SLICE_ROWS];
        let mut masked = Vec::with_capacity(steps.len());
        for (slice, selection) in selections.iter_mut().enumerate() {
            let mask = &mut mask[..selection.len()];
            let is_in_slice = |row: &usize| row / SLICE_ROWS == slice;
            let has_deleted = deleted.peek().is_some_and(is_in_slice);
            if !has_deleted && (mask.is_empty() || steps.is_empty()) {
                continue;
            }
            mask.fill(1);
            while let Some(row) = deleted.next_if(is_in_slice) {
                if let Some(kept) = mask.get_mut(row % SLICE_ROWS) {
                    *kept = 0;
                }
            }
            if mask.is_empty() {
                continue;
            }
            masked.clear();
            masked.extend(steps.iter().map(|(_, step, _)| match &step.test {
                Test::Conjunct(conjunct) => conjunct.apply_to_mask(mask, chunks, slice),
                Test::Keys(_) => false,
            }));
            if (has_deleted || masked.contains(&true))
                && let Some(rows) = nearside_columns::kept_rows(mask)
            {
                *selection = Selection::Some(rows);
            }
            if masked.contains(&false) {
                narrow(selection, slice);
            }

            for ((_, step, verdicts), _) in
                steps.iter_mut().zip(&masked).filter(|(_, done)| !**done)
            {
                let before = selection.len();
                if before == 0 {
                    break;
                }
                match &step.test {
                    Test::Conjunct(conjunct) => {
                        conjunct.refine(selection, chunks, slice, verdicts)?
                    }
                    Test::Keys(keys) => {
                        let values = &loaded(chunks, keys.column)?.slices[slice];
                        keys.filter.refine(selection, values, verdicts);
                        keys.removed.add(before - selection.len());
                    }
                }
                step.seen.fetch_add(before as u64, Relaxed);
                step.kept.fetch_add(selection.len() as u64, Relaxed);
            }
        }
        Ok(())
    }
}
