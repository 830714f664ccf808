//! One partition of a running window: its memory, its disk and its sorts.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet, SpillMetrics, Time};
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::StreamExt;

use super::spec::Window;
use crate::leaf::{BatchStream, leaf};
use crate::{FastPathExec, Memory, Plan, Spill};

/// The offsets of a string or a list column have 31 bits.
pub(super) const MAX_BATCH_BYTES: usize = 1 << 30;
/// So many rows are sorted or evaluated without yielding, in about ten milliseconds.
pub(super) const MAX_ROWS_AT_ONCE: usize = 1 << 18;
const MAX_BATCHES_AT_ONCE: usize = 32;

#[derive(Clone)]
pub(super) struct Run {
    pub(super) window: Arc<Window>,
    pub(super) context: Arc<TaskContext>,
    pub(super) metrics: ExecutionPlanMetricsSet,
    pub(super) spilled: SpillMetrics,
    pub(super) time: Time,
}

impl Run {
    pub(super) fn batch_size(&self) -> usize {
        self.context.session_config().batch_size()
    }

    pub(super) fn memory(&self) -> Memory {
        Memory::new("WindowExec", &self.context)
    }

    pub(super) fn spill(&self) -> Spill {
        Spill::new(&self.context, self.spilled.clone())
    }

    /// Whether `rows` that take `bytes` are few enough to be made one batch.
    pub(super) fn is_small(&self, rows: usize, bytes: usize) -> bool {
        rows <= MAX_ROWS_AT_ONCE
            && rows.div_ceil(MAX_BATCHES_AT_ONCE) <= self.batch_size()
            && bytes <= MAX_BATCH_BYTES
    }

    /// Sorts `batches`, on disk if need be.
    pub(super) fn sort(
        &self,
        schema: &SchemaRef,
        keys: impl IntoIterator<Item = PhysicalSortExpr>,
        batches: BatchStream,
    ) -> Result<BatchStream> {
        let Some(ordering) = LexOrdering::new(keys) else {
            return Ok(batches);
        };
        let sort: Plan = Arc::new(SortExec::new(ordering, leaf(schema, batches)?));
        let sort = FastPathExec::of(&sort).unwrap_or(sort);
        let sorted = sort.execute(0, self.context.clone())?;
        for metric in sort.metrics().iter().flat_map(MetricsSet::iter) {
            if metric.value().name().starts_with("spill") {
                self.metrics.register(metric.clone());
            }
        }
        Ok(sorted.boxed())
    }

    /// Counts the time that `work` takes as the window's own, but not its pauses.
    pub(super) async fn timed<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let timed = poll_fn(|context| {
            let _timer = self.time.timer();
            work.as_mut().poll(context)
        });
        timed.await
    }
}
