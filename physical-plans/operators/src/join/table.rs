//! The build side of a join, read whole.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::{ArrayRef, NullBufferBuilder, new_empty_array};
use arrow::compute::concat;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use futures::TryStreamExt;

use super::index::JoinIndex;
use super::keys::JoinKeys;
use super::spec::JoinSpec;

/// Rows and their keys are numbered in 32 bits.
const MAX_ROWS: usize = u32::MAX as usize - 2;

pub(super) struct JoinTable {
    /// Those that the join keeps.
    pub(super) columns: Vec<ArrayRef>,
    pub(super) index: JoinIndex,
    /// For each row, if the join marks them.
    matched: Vec<AtomicBool>,
    probes_running: AtomicUsize,
    _memory: MemoryReservation,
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
            let mut keys = vec![vec![]; join.build_keys.len()];
            let mut valid = NullBufferBuilder::new(0);
            let mut counter = RecordBatchMemoryCounter::new();
            while let Some(batch) = input.try_next().await? {
                let _timer = building.timer();
                let (rows, kept) = (batch.num_rows(), batch.project(&join.kept)?);
                if valid.len() + rows > MAX_ROWS {
                    return resources_err!("HashJoinInput cannot hold over {MAX_ROWS} rows");
                }
                let key_bytes = rows * keys.len() * size_of::<i64>();
                memory.try_grow(counter.count_batch(&kept) + key_bytes)?;
                let more = JoinKeys::of(&join.build_keys, &batch)?;
                for (all, more) in keys.iter_mut().zip(more.columns) {
                    all.extend(more);
                }
                match more.nulls {
                    Some(nulls) => valid.append_buffer(&nulls),
                    None => valid.append_n_non_nulls(rows),
                }
                for (pieces, column) in pieces.iter_mut().zip(kept.columns()) {
                    pieces.push(column.clone());
                }
            }

            let _timer = building.timer();
            let (rows, schema) = (valid.len(), input.schema());
            let keys = JoinKeys {
                columns: keys,
                nulls: valid.finish(),
            };
            let index = JoinIndex::new(keys, &memory)?;
            let whole = |(pieces, &column): (Vec<ArrayRef>, &usize)| match pieces.is_empty() {
                true => Ok(new_empty_array(schema.field(column).data_type())),
                false => concat(&pieces.iter().map(Arc::as_ref).collect::<Vec<_>>()),
            };
            let columns = pieces.into_iter().zip(&join.kept).map(whole);
            let marks = if join.marks_build_rows() { rows } else { 0 };
            memory.try_grow(marks)?;
            build_rows.add(rows);
            build_bytes.set(memory.size());
            Ok(Self {
                columns: columns.collect::<Result<_, _>>()?,
                index,
                matched: (0..marks).map(|_| AtomicBool::new(false)).collect(),
                probes_running: AtomicUsize::new(probes),
                _memory: memory,
            })
        }
    }

    pub(super) fn is_marked(&self, row: u32) -> bool {
        self.matched[row as usize].load(Relaxed)
    }

    pub(super) fn mark(&self, rows: &[u32]) {
        // A store would take the cache line from the other threads, even if it changed nothing.
        for &row in rows.iter().filter(|&&row| !self.is_marked(row)) {
            self.matched[row as usize].store(true, Relaxed);
        }
    }

    /// Ends a probe. The last one sees all marks, and is given the number of rows that can have one.
    pub(super) fn end_probe(&self) -> u32 {
        match self.probes_running.fetch_sub(1, AcqRel) {
            1 => self.matched.len() as u32,
            _ => 0,
        }
    }
}
