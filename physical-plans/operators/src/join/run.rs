//! What all the steps of one execution of a join have at hand.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, RecordBatch};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, Gauge, MetricBuilder, SpillMetrics, Time,
};

use super::spec::{JoinSpec, narrowed};
use crate::{Memory, Spill, working_bytes};

/// An output batch may take this much, however low the limit.
const MIN_BATCH_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Run {
    pub(super) join: Arc<JoinSpec>,
    pub(super) working_bytes: usize,
    pub(super) computing: Time,
    pub(super) building: Time,
    pub(super) build_rows: Count,
    pub(super) build_bytes: Gauge,
    context: Arc<TaskContext>,
    spilling: SpillMetrics,
    probe_keys: Arc<ProbeKeys>,
}

/// What `NOT IN` depends on besides the matches. It is complete before any build row is yielded.
#[derive(Default)]
struct ProbeKeys {
    has_any: AtomicBool,
    has_null: AtomicBool,
}

impl Run {
    pub(super) fn new(
        join: Arc<JoinSpec>,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        Self {
            join,
            working_bytes: working_bytes(&context),
            computing: Time::new(),
            building: MetricBuilder::new(metrics).subset_time("build_time", partition),
            build_rows: MetricBuilder::new(metrics).counter("build_input_rows", partition),
            build_bytes: MetricBuilder::new(metrics).gauge("build_mem_used", partition),
            context,
            spilling: SpillMetrics::new(metrics, partition),
            probe_keys: Arc::default(),
        }
    }

    /// The same run of [`JoinSpec::numbered`].
    pub(super) fn numbered(&self) -> Self {
        Self {
            join: Arc::new(self.join.numbered()),
            ..self.clone()
        }
    }

    pub(super) fn memory(&self) -> Memory {
        Memory::new("HashJoin", &self.context)
    }

    pub(super) fn spill(&self) -> Spill {
        Spill::new(&self.context, self.spilling.clone())
    }

    pub(super) fn batch_bytes(&self) -> usize {
        self.working_bytes.max(MIN_BATCH_BYTES)
    }

    /// How many rows of this `width` make an output batch.
    pub(super) fn batch_rows(&self, width: usize) -> usize {
        let most = self.context.session_config().batch_size();
        (self.batch_bytes() / width.max(1)).min(most).max(1)
    }

    /// What the join needs of a batch of the probe side. Each batch passes here once.
    pub(super) fn probe_rows(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let _timer = self.computing.timer();
        let batch = narrowed(&self.join.probe, batch)?;
        if self.join.is_null_aware && batch.num_rows() > 0 {
            let nulls = batch.column(self.join.keys[0].probe).logical_null_count();
            self.probe_keys.has_any.store(true, Relaxed);
            self.probe_keys.has_null.fetch_or(nulls > 0, Relaxed);
        }
        Ok(batch)
    }

    /// Whether `NOT IN` has compared a build row's key with a NULL, or a NULL key with anything.
    pub(super) fn is_unknown(&self, has_null_key: bool) -> bool {
        let seen = &self.probe_keys;
        seen.has_null.load(Relaxed) || (has_null_key && seen.has_any.load(Relaxed))
    }
}
