//! What a faster way to run an operator has to provide.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

use crate::Plan;

pub(crate) type Expression = Arc<dyn PhysicalExpr>;

/// How a [`FastPathExec`] runs.
pub(crate) trait FastPath: fmt::Debug + Send + Sync {
    /// What a plan calls it.
    fn name(&self) -> &'static str;

    fn execute(
        &self,
        builtin: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream>;
}
