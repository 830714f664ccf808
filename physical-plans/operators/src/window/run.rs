//! One partition of a running window, and its ways to pass rows to DataFusion's operators.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricsSet, Time};
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::{StreamExt, stream};

use super::batches::pieces;
use super::spec::Window;
use crate::leaf::{BatchStream, leaf};

/// The offsets of a string or a list column have 31 bits.
pub(super) const MAX_BATCH_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub(super) struct Run {
    pub(super) window: Arc<Window>,
    pub(super) context: Arc<TaskContext>,
    pub(super) partition: usize,
    pub(super) metrics: ExecutionPlanMetricsSet,
    pub(super) time: Time,
    pub(super) handed_over: Count,
}

impl Run {
    pub(super) fn batch_size(&self) -> usize {
        self.context.session_config().batch_size()
    }

    pub(super) fn reservation(&self) -> MemoryReservation {
        MemoryConsumer::new(format!("WindowExec[{}]", self.partition))
            .with_can_spill(true)
            .register(self.context.memory_pool())
    }

    /// The output for whole partitions.
    pub(super) fn evaluate(&self, batch: &RecordBatch, bounds: &[u32]) -> Result<BatchStream> {
        let output = self.window.evaluate(batch, bounds)?;
        Ok(stream::iter(pieces(output, self.batch_size())).boxed())
    }

    /// Sorts `batches` by the window's keys, on disk if need be.
    pub(super) fn sort(&self, batches: BatchStream) -> Result<BatchStream> {
        self.handed_over.add(1);
        let input = leaf(&self.window.input_schema, batches)?;
        let sort = SortExec::new(self.window.ordering.clone(), input);
        let sorted = sort.execute(0, self.context.clone())?;
        for metric in sort.metrics().iter().flat_map(MetricsSet::iter) {
            if metric.value().name().starts_with("spill") {
                self.metrics.register(metric.clone());
            }
        }
        Ok(sorted.boxed())
    }

    /// Evaluates sorted `batches` row by row, which needs only the rows of a frame in memory.
    pub(super) fn stream(&self, batches: BatchStream) -> Result<BatchStream> {
        self.handed_over.add(1);
        let builtin = self.window.builtin(batches)?;
        Ok(builtin.execute(0, self.context.clone())?.boxed())
    }
}
