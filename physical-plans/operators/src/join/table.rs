//! Build rows in memory, and their index.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::NullBuffer;
use datafusion::common::Result;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;

use super::columns::{concatenated, copied_bytes};
use super::index::JoinIndex;
use super::keys::{BuildKeys, KeyCoder};
use super::ranges::RangeIndex;
use super::run::Run;
use super::spec::{JoinSpec, unnamed};
use crate::{Memory, yield_if_due};

/// Rows and their keys are numbered in 32 bits.
pub(super) const MAX_ROWS: usize = u32::MAX as usize - 2;
/// While no key has more rows than these, trying them all costs less than sorting them.
const FEW_ROWS: usize = 64;
/// A dictionary's slots and an entry's header, just after they have doubled.
const DICTIONARY_BYTES_PER_ROW: usize = 48;

pub(super) struct JoinTable {
    pub(super) rows: usize,
    /// Those that the join keeps.
    pub(super) columns: Vec<ArrayRef>,
    /// The bytes that a copy of a row takes, on average.
    pub(super) row_width: usize,
    pub(super) coder: KeyCoder,
    pub(super) index: JoinIndex,
    pub(super) ranges: Option<RangeIndex>,
    /// Whether each row has matched in any partition, if the join marks them.
    pub(super) matched: Vec<AtomicBool>,
    probes_running: AtomicUsize,
    key_nulls: Option<NullBuffer>,
    pub(super) memory: Memory,
}

/// A table whose rows are still coming.
pub(super) struct TableBuilder<'a> {
    run: &'a Run,
    /// With their keys, so that they can still be partitioned, and the bytes that each added.
    batches: Vec<(RecordBatch, usize)>,
    counter: RecordBatchMemoryCounter,
    /// What the kept columns will take once each is in one piece.
    copied_bytes: usize,
    keys: BuildKeys,
}

/// The integers of each row's keys, at most.
fn key_columns(join: &JoinSpec) -> usize {
    let columns = join
        .keys
        .iter()
        .map(|it| 1 + usize::from(it.nulls_are_equal));
    columns.sum::<usize>().max(1)
}

/// Whether a probe row need not meet all the rows of its key.
fn skips_rows(join: &JoinSpec, has_exact_index: bool) -> bool {
    let stops_early = join.tests_build_rows() || join.tests_probe_rows();
    match &join.condition {
        Some(condition) => stops_early || condition.narrows(),
        None => stops_early && !has_exact_index,
    }
}

/// The indexes and the marks, while they are made.
fn index_bytes(join: &JoinSpec, rows: usize, span: Option<u64>) -> usize {
    let columns = key_columns(join);
    let searched = usize::from(skips_rows(join, columns == 1)) * rows;
    JoinIndex::bytes_for(rows, columns, span) + RangeIndex::bytes_for(searched) + rows
}

/// About the most that it takes to make a table of so many `rows`, which have so many `bytes`.
pub(super) fn table_bytes(join: &JoinSpec, rows: usize, bytes: usize) -> usize {
    let coded = join.keys.iter().filter(|key| !key.is_integer).count();
    let copies = 1 + usize::from(!join.kept.is_empty()) + usize::from(coded > 0);
    let span = join.keys.is_empty().then_some(0);
    copies * bytes + coded * rows * DICTIONARY_BYTES_PER_ROW + index_bytes(join, rows, span)
}

impl<'a> TableBuilder<'a> {
    pub(super) fn new(run: &'a Run) -> Self {
        Self {
            run,
            batches: vec![],
            counter: RecordBatchMemoryCounter::new(),
            copied_bytes: 0,
            keys: BuildKeys::new(&run.join.keys),
        }
    }

    pub(super) fn rows(&self) -> usize {
        self.keys.rows()
    }

    pub(super) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let (join, _timer) = (&self.run.join, self.run.building.timer());
        self.keys.append(&join.keys, &batch)?;
        let kept = &batch.columns()[..join.kept.len()];
        self.copied_bytes += kept.iter().map(copied_bytes).sum::<usize>();
        let bytes = self.counter.count_batch(&batch);
        self.batches.push((batch, bytes));
        Ok(())
    }

    /// The most that it takes from now until the table is made.
    pub(super) fn peak_bytes(&self) -> usize {
        let join = &self.run.join;
        // The next batch may double a dictionary.
        let held = self.counter.memory_usage() + 2 * self.keys.dictionary_bytes();
        held + self.copied_bytes + index_bytes(join, self.rows(), self.keys.span(&join.keys))
    }

    /// Gives up, and returns the batches with the bytes that each added.
    pub(super) fn into_batches(self) -> Vec<(RecordBatch, usize)> {
        self.batches
    }

    /// A table for so many `probes`. `memory` holds its peak, and will hold what it keeps.
    pub(super) async fn finish(self, memory: Memory, probes: usize) -> Result<Arc<JoinTable>> {
        let (join, rows) = (&self.run.join, self.rows());
        let _timer = self.run.building.timer();
        let mut pieces = vec![vec![]; join.kept.len()];
        for (batch, _) in self.batches {
            for (pieces, column) in pieces.iter_mut().zip(batch.columns()) {
                pieces.push(column.clone());
            }
        }
        let dictionary_bytes = self.keys.dictionary_bytes();
        let (keys, coder) = self.keys.finish(&join.keys);
        let key_nulls = keys.nulls.clone().filter(|_| join.is_null_aware);
        let index = JoinIndex::new(keys, |bytes| memory.try_grow(bytes)).await;
        let mut columns = vec![];
        for (pieces, data_type) in pieces.into_iter().zip(&join.kept) {
            columns.push(concatenated(pieces, data_type, &memory)?);
            yield_if_due().await;
        }
        let mut ranges = None;
        if skips_rows(join, index.is_exact()) && index.groups().any(|it| it.len() > FEW_ROWS) {
            ranges = Some(RangeIndex::new(join.condition.as_ref(), &index, &columns, rows).await?);
        }
        let marks = if join.marks_build_rows() { rows } else { 0 };
        let kept = RecordBatchMemoryCounter::new().count_batch(&unnamed(columns.clone(), rows)?);
        let indexes = index.size() + ranges.as_ref().map_or(0, RangeIndex::size);
        memory.resize(kept + dictionary_bytes + indexes + marks);
        Ok(Arc::new(JoinTable {
            rows,
            columns,
            row_width: self.copied_bytes / rows.max(1),
            coder,
            index,
            ranges,
            matched: (0..marks).map(|_| AtomicBool::new(false)).collect(),
            probes_running: AtomicUsize::new(probes),
            key_nulls,
            memory,
        }))
    }
}

impl JoinTable {
    pub(super) fn is_marked(&self, row: u32) -> bool {
        self.matched[row as usize].load(Relaxed)
    }

    pub(super) fn mark(&self, rows: &[u32]) {
        // A store would take the cache line from the other threads, even if it changed nothing.
        for &row in rows.iter().filter(|&&row| !self.is_marked(row)) {
            self.matched[row as usize].store(true, Relaxed);
        }
    }

    /// Known only for `NOT IN`.
    pub(super) fn has_null_key(&self, row: u32) -> bool {
        (self.key_nulls.as_ref()).is_some_and(|nulls| nulls.is_null(row as usize))
    }

    /// Ends a probe. The last one sees all marks, and is given the number of rows that can have one.
    pub(super) fn end_probe(&self) -> usize {
        match self.probes_running.fetch_sub(1, AcqRel) {
            1 => self.matched.len(),
            _ => 0,
        }
    }
}
