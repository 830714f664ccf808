//! Runs DataFusion's top-k, whose threshold the scans read, so that it is never refused memory.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::StreamExt;

use crate::cancellable::yielding;
use crate::fast_path::{Expression, FastPath, Wrap};
use crate::{Memory, Plan, compacted, output_stream, working_bytes};

/// A heap is slower than a sort beyond this.
const MAX_ROWS: usize = 1 << 14;
/// What a row in the heap is taken to need.
const ROW_BYTES: usize = 256;

pub(super) fn is_small(fetch: usize, context: &TaskContext) -> bool {
    (1..=MAX_ROWS.min(working_bytes(context) / ROW_BYTES)).contains(&fetch)
}

pub(super) fn execute(
    sort: &Plan,
    partition: usize,
    context: Arc<TaskContext>,
    wrap: Wrap,
) -> Result<SendableRecordBatchStream> {
    let pool = Arc::new(Forced(Memory::new("TopK", &context)));
    let mut runtime = context.runtime_env().as_ref().clone();
    runtime.memory_pool = pool.clone();
    let lenient = TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone(),
        Default::default(),
        Default::default(),
        Default::default(),
        Default::default(),
        Arc::new(runtime),
    );
    let threshold = sort.dynamic_expressions_produced().pop();
    let feed = Feed {
        context,
        pool,
        threshold,
    };
    let input = wrap(sort.children()[0].clone(), Arc::new(feed));
    // The copy shares the threshold and the metrics.
    let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
    let sort = sort.clone().replace_children(vec![input], options)?;
    sort.execute(partition, Arc::new(lenient))
}

/// The top-k's input, which runs with the query's own pool.
#[derive(Debug)]
struct Feed {
    context: Arc<TaskContext>,
    pool: Arc<Forced>,
    threshold: Option<Expression>,
}

impl FastPath for Feed {
    fn execute(
        &self,
        input: &Plan,
        partition: usize,
        _: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let (pool, threshold) = (self.pool.clone(), self.threshold.clone());
        let (allowed, mut is_large) = (working_bytes(&self.context), false);
        let batches = input.execute(partition, self.context.clone())?;
        let batches = batches.map(move |batch| {
            is_large |= pool.reserved() > allowed;
            match &threshold {
                Some(threshold) if is_large => candidates(batch?, threshold),
                _ => batch,
            }
        });
        Ok(output_stream(input.schema(), yielding(batches)))
    }
}

/// Each row in the heap keeps the strings of its batch alive, which may be a whole row group's.
fn candidates(batch: RecordBatch, threshold: &Expression) -> Result<RecordBatch> {
    let passes = threshold.evaluate(&batch)?.into_array(batch.num_rows())?;
    match passes.as_boolean_opt().filter(|it| it.true_count() > 0) {
        Some(passes) => compacted(&filter_record_batch(&batch, passes)?),
        // None of its rows is kept, but an input that is partly sorted may end by them.
        None => Ok(batch),
    }
}

/// Counts what one partition takes, and refuses nothing.
#[derive(Debug)]
struct Forced(Memory);

impl fmt::Display for Forced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Forced {
    fn name(&self) -> &str {
        "forced"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.0.resize(self.0.size() + bytes);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.0.resize(self.0.size().saturating_sub(bytes));
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.0.size()
    }
}
