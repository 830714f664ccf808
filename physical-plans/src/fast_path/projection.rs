//! A projection whose decimal arithmetic is done in 64 bits.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::projection::ProjectionExec;

use super::{Plan, Way, adopt_metrics, with_narrow_decimals};

#[derive(Debug)]
struct NarrowProjection(Vec<(Arc<dyn PhysicalExpr>, String)>);

pub(super) fn way(stock: &Plan) -> Option<Arc<dyn Way>> {
    let projection = stock.downcast_ref::<ProjectionExec>()?;
    let input = projection.input().schema();
    let mut is_changed = false;
    let columns = projection.expr().iter().map(|column| {
        let expr = with_narrow_decimals(&column.expr, &input);
        is_changed |= !Arc::ptr_eq(&expr, &column.expr);
        (expr, column.alias.clone())
    });
    let way = NarrowProjection(columns.collect());
    is_changed.then_some(())?;
    let same_columns = way.over(stock).ok()?.schema() == stock.schema();
    same_columns.then(|| Arc::new(way) as _)
}

impl NarrowProjection {
    fn over(&self, stock: &Plan) -> Result<ProjectionExec> {
        ProjectionExec::try_new(self.0.clone(), stock.children()[0].clone())
    }
}

impl Way for NarrowProjection {
    fn name(&self) -> &'static str {
        "narrow_decimals"
    }

    fn execute(
        &self,
        stock: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let projection = self.over(stock)?;
        let batches = projection.execute(partition, context)?;
        adopt_metrics(metrics, &projection, |_| true);
        Ok(batches)
    }
}
