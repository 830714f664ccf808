//! The build side of a join, read whole.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use futures::TryStreamExt;

use super::columns::concatenated;
use super::index::JoinIndex;
use super::keys::{BuildKeys, JoinKeys, KeyCoder};
use super::ranges::RangeIndex;
use super::spec::JoinSpec;

/// Rows and their keys are numbered in 32 bits.
const MAX_ROWS: usize = u32::MAX as usize - 2;
/// While no key has more rows than these, trying them all costs less than sorting them.
const FEW_ROWS: usize = 64;

pub(super) struct JoinTable {
    /// Those that the join keeps.
    pub(super) columns: Vec<ArrayRef>,
    pub(super) coder: KeyCoder,
    pub(super) index: JoinIndex,
    pub(super) ranges: Option<RangeIndex>,
    pub(super) marks: Arc<Marks>,
    null_aware: Option<NullAware>,
    _memory: MemoryReservation,
}

/// Which build rows have matched, in any partition of the probe side.
pub(super) struct Marks {
    /// For each row, if the join marks them.
    pub(super) matched: Vec<AtomicBool>,
    probes_running: AtomicUsize,
}

impl Marks {
    pub(super) fn new(rows: usize, probes: usize) -> Self {
        Self {
            matched: (0..rows).map(|_| AtomicBool::new(false)).collect(),
            probes_running: AtomicUsize::new(probes),
        }
    }
}

/// What `NOT IN` depends on besides the matches.
#[derive(Default)]
struct NullAware {
    build_nulls: Option<NullBuffer>,
    probe_has_rows: AtomicBool,
    probe_has_null: AtomicBool,
}

/// Whether some key has many rows, of which a probe row need not meet all.
fn gains_from_search(join: &JoinSpec, index: &JoinIndex) -> bool {
    let stops_early = join.tests_build_rows() || join.tests_probe_rows();
    let skips_rows = match &join.condition {
        Some(condition) => stops_early || condition.narrows(),
        None => stops_early && !index.is_exact(),
    };
    skips_rows && index.groups().any(|rows| rows.len() > FEW_ROWS)
}

impl JoinTable {
    /// A table for so many `probes`.
    pub(super) fn build(
        join: Arc<JoinSpec>,
        mut input: SendableRecordBatchStream,
        probes: usize,
        partition: usize,
        context: &TaskContext,
        metrics: &ExecutionPlanMetricsSet,
    ) -> impl Future<Output = Result<Self>> + use<> {
        let memory = MemoryConsumer::new("HashJoinInput").register(context.memory_pool());
        let building = MetricBuilder::new(metrics).subset_time("build_time", partition);
        let build_rows = MetricBuilder::new(metrics).counter("build_input_rows", partition);
        let build_bytes = MetricBuilder::new(metrics).gauge("build_mem_used", partition);
        async move {
            let mut pieces = vec![vec![]; join.kept.len()];
            let mut keys = BuildKeys::new(&join.keys);
            let mut counter = RecordBatchMemoryCounter::new();
            while let Some(batch) = input.try_next().await? {
                let _timer = building.timer();
                if keys.rows() + batch.num_rows() > MAX_ROWS {
                    return resources_err!("HashJoinInput cannot hold over {MAX_ROWS} rows");
                }
                let kept = batch.project(&join.kept)?;
                memory.try_grow(counter.count_batch(&kept))?;
                keys.append(&join.keys, &batch, &memory)?;
                for (pieces, column) in pieces.iter_mut().zip(kept.columns()) {
                    pieces.push(column.clone());
                }
            }

            let _timer = building.timer();
            let (rows, schema) = (keys.rows(), input.schema());
            let (keys, coder) = keys.finish(&join.keys, &memory)?;
            let null_aware = join.is_null_aware.then(|| NullAware {
                build_nulls: keys.nulls.clone(),
                ..NullAware::default()
            });
            let index = JoinIndex::new(keys, &memory)?;
            let mut columns = vec![];
            for (pieces, &column) in pieces.into_iter().zip(&join.kept) {
                let data_type = schema.field(column).data_type();
                columns.push(concatenated(pieces, data_type, &memory)?);
            }
            let ranges = gains_from_search(&join, &index)
                .then(|| RangeIndex::new(join.condition.as_ref(), &index, &columns, rows, &memory))
                .transpose()?;
            let marks = if join.marks_build_rows() { rows } else { 0 };
            memory.try_grow(marks)?;
            build_rows.add(rows);
            build_bytes.set(memory.size());
            Ok(Self {
                columns,
                coder,
                index,
                ranges,
                marks: Arc::new(Marks::new(marks, probes)),
                null_aware,
                _memory: memory,
            })
        }
    }

    pub(super) fn is_marked(&self, row: u32) -> bool {
        self.marks.matched[row as usize].load(Relaxed)
    }

    pub(super) fn mark(&self, rows: &[u32]) {
        // A store would take the cache line from the other threads, even if it changed nothing.
        for &row in rows.iter().filter(|&&row| !self.is_marked(row)) {
            self.marks.matched[row as usize].store(true, Relaxed);
        }
    }

    /// Notes the keys of a batch of the probe side, for [`Self::is_unknown`].
    pub(super) fn note_probe(&self, keys: &JoinKeys) {
        if let Some(seen) = &self.null_aware {
            let has_null = keys.nulls.as_ref().is_some_and(|it| it.null_count() > 0);
            let has_rows = !keys.columns[0].is_empty();
            seen.probe_has_null.fetch_or(has_null, Relaxed);
            seen.probe_has_rows.fetch_or(has_rows, Relaxed);
        }
    }

    /// Whether `NOT IN` has compared the row's key with a NULL, or a NULL key with anything.
    pub(super) fn is_unknown(&self, row: u32) -> bool {
        self.null_aware.as_ref().is_some_and(|seen| {
            let nulls = seen.build_nulls.as_ref();
            let is_null = nulls.is_some_and(|nulls| nulls.is_null(row as usize));
            seen.probe_has_null.load(Relaxed) || (is_null && seen.probe_has_rows.load(Relaxed))
        })
    }

    /// Ends a probe. The last one sees all marks, and is given the number of rows that can have one.
    pub(super) fn end_probe(&self) -> u32 {
        match self.marks.probes_running.fetch_sub(1, AcqRel) {
            1 => self.marks.matched.len() as u32,
            _ => 0,
        }
    }
}
