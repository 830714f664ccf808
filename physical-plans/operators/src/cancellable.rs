//! Makes DataFusion's other operators stop when they are told.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::joins::{PiecewiseMergeJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::unnest::UnnestExec;
use futures::{Stream, StreamExt};

use crate::fast_path::FastPath;
use crate::run_state::RunState;
use crate::{Plan, output_stream, yield_if_due};

pub(crate) fn fast_path(builtin: &Plan) -> Option<Arc<dyn FastPath>> {
    if builtin.is::<ScalarSubqueryExec>() {
        return Some(Arc::new(Subqueries::default()));
    }
    let source = builtin.downcast_ref::<DataSourceExec>();
    let makes_rows = source.is_some_and(|it| it.data_source().is::<MemorySourceConfig>())
        || builtin.is::<LazyMemoryExec>()
        || builtin.is::<UnnestExec>()
        || builtin.is::<RecursiveQueryExec>()
        || builtin.is::<SortMergeJoinExec>()
        || builtin.is::<PiecewiseMergeJoinExec>();
    makes_rows.then(|| Arc::new(Yielding) as _)
}

/// `batches`, between which other tasks get their turn.
pub(crate) fn yielding(
    batches: impl Stream<Item = Result<RecordBatch>> + Send,
) -> impl Stream<Item = Result<RecordBatch>> + Send {
    batches.then(async |batch| {
        yield_if_due().await;
        batch
    })
}

/// DataFusion yields after 128 batches at best, however long the operators above take for each.
#[derive(Debug)]
struct Yielding;

impl FastPath for Yielding {
    fn execute(
        &self,
        builtin: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let batches = builtin.execute(partition, context)?;
        Ok(output_stream(builtin.schema(), yielding(batches)))
    }
}

/// DataFusion's operator keeps its running subqueries in itself, so a copy of it runs them.
#[derive(Debug, Default)]
struct Subqueries(RunState<Plan>);

impl FastPath for Subqueries {
    fn set_running(&self, is_running: bool) {
        self.0.set_running(is_running);
    }

    fn execute(
        &self,
        builtin: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let copy = self.0.with(|copy| match copy {
            Some(copy) => Ok(copy.clone()),
            None => Ok(copy.insert(builtin.clone().reset_state()?).clone()),
        })?;
        copy.execute(partition, context)
    }
}
