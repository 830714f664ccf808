//! What a run of the aggregate takes from its query, and what it reports.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics,
};

use crate::Memory;

/// About what one batch takes in a table. So little is not worth a spill.
pub(super) const SMALL_BYTES: usize = 256 << 10;
const MAX_CHUNK_BYTES: usize = 32 << 20;
/// A chunk in each partition makes this part of the limit.
const CHUNK_PARTS: usize = 16;

pub(super) struct Resources {
    pub(super) context: Arc<TaskContext>,
    pub(super) baseline: BaselineMetrics,
    pub(super) spills: SpillMetrics,
    pub(super) partitioned_rows: Count,
    pub(super) limit: usize,
    /// How much a task partitions at once. The other sizes that must follow the limit go by this.
    pub(super) chunk_bytes: usize,
}

impl Resources {
    pub(super) fn new(
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        let limit = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => limit,
            _ => usize::MAX,
        };
        let share = limit / CHUNK_PARTS / context.session_config().target_partitions().max(1);
        Self {
            context,
            baseline: BaselineMetrics::new(metrics, partition),
            spills: SpillMetrics::new(metrics, partition),
            partitioned_rows: MetricBuilder::new(metrics).counter("partitioned_rows", partition),
            limit,
            chunk_bytes: share.clamp(SMALL_BYTES / 2, MAX_CHUNK_BYTES),
        }
    }

    pub(super) fn memory(&self) -> Memory {
        Memory::new("HashAggregate", &self.context)
    }

    /// Counts the time of `work` as the operator's own.
    pub(super) fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let _timer = self.baseline.elapsed_compute().timer();
        work()
    }
}

/// Makes `memory` this large. False if the pool refuses.
pub(super) fn hold(memory: &Memory, bytes: usize) -> bool {
    if bytes <= SMALL_BYTES {
        memory.resize(bytes);
        return true;
    }
    memory.try_resize(bytes)
}
