//! Puts the expected rows above each join and aggregate of an `EXPLAIN ANALYZE`,
//! beside the real `output_rows`.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use crate::estimate::Estimate;
use crate::join_order::JoinView;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct ShowEstimates;

impl PhysicalOptimizerRule for ShowEstimates {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let annotated = plan.transform_up(|input| {
            let aggregate = input.downcast_ref::<AggregateExec>();
            let is_final =
                aggregate.is_some_and(|a| a.mode().output_mode() == AggregateOutputMode::Final);
            if !is_final && JoinView::of(&input).is_none() {
                return Ok(Transformed::no(input));
            }
            let rows = Estimate::of(&input).rows;
            Ok(Transformed::yes(Arc::new(EstimateExec { input, rows })))
        });
        Ok(annotated?.data)
    }

    fn name(&self) -> &str {
        "nearside_show_estimates"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A line in the plan. It runs as its input.
#[derive(Debug)]
struct EstimateExec {
    input: Plan,
    rows: f64,
}

impl DisplayAs for EstimateExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Estimate: estimated_rows={:.0}", self.rows)
    }
}

impl ExecutionPlan for EstimateExec {
    fn name(&self) -> &str {
        "Estimate"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        match children.pop() {
            Some(input) => Ok(Arc::new(Self {
                input,
                rows: self.rows,
            })),
            None => internal_err!("an estimate has one input"),
        }
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
