//! What a run of the aggregate takes from its query, and what it reports.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics,
};

/// So little is not worth a spill, and so a run ends however full the pool is.
const ALWAYS_HELD_BYTES: usize = 256 << 10;

pub(super) struct Resources {
    pub(super) context: Arc<TaskContext>,
    pub(super) baseline: BaselineMetrics,
    pub(super) spills: SpillMetrics,
    pub(super) partitioned_rows: Count,
}

impl Resources {
    pub(super) fn new(
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        Self {
            context,
            baseline: BaselineMetrics::new(metrics, partition),
            spills: SpillMetrics::new(metrics, partition),
            partitioned_rows: MetricBuilder::new(metrics).counter("partitioned_rows", partition),
        }
    }

    pub(super) fn reservation(&self) -> MemoryReservation {
        let consumer = MemoryConsumer::new("HashAggregate").with_can_spill(true);
        consumer.register(self.context.memory_pool())
    }
}

/// Makes `memory` this large. False if the pool refuses.
pub(super) fn reserve(memory: &MemoryReservation, bytes: usize) -> bool {
    if bytes <= ALWAYS_HELD_BYTES {
        memory.resize(bytes);
        return true;
    }
    memory.try_resize(bytes).is_ok()
}
