//! What a faster way to run an operator has to provide.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use futures::{Stream, TryStreamExt};

use crate::{Plan, output_stream};

pub(crate) type Expression = Arc<dyn PhysicalExpr>;

/// Makes a [`FastPathExec`], for a fast path that puts one of its own into a plan.
pub(crate) type Wrap = fn(Plan, Arc<dyn FastPath>) -> Plan;

/// How a [`FastPathExec`] runs.
pub(crate) trait FastPath: Any + fmt::Debug + Send + Sync {
    /// What a plan calls it, if a plan mentions it.
    fn name(&self) -> &'static str {
        ""
    }

    /// The query starts or has ended. At its end, whatever the partitions share is let go.
    fn set_running(&self, _is_running: bool) {}

    /// Its successor in a changed plan, if the operator alone does not determine that.
    fn renewed(&self) -> Option<Arc<dyn FastPath>> {
        None
    }

    fn execute(
        &self,
        builtin: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream>;
}

/// `batches` as the output of `builtin`, with their rows counted.
pub(crate) fn recorded(
    builtin: &Plan,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    metrics: &ExecutionPlanMetricsSet,
    partition: usize,
) -> SendableRecordBatchStream {
    let rows = MetricBuilder::new(metrics).output_rows(partition);
    let batches = batches.inspect_ok(move |batch| rows.add(batch.num_rows()));
    output_stream(builtin.schema(), batches)
}
