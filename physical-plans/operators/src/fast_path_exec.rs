//! Faster ways to run some of DataFusion's operators. Each gives the stock
//! operator's rows, and hands over to it when the data does not suit.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, PlanProperties,
};

use crate::fast_path::{FastPath, Plan};
use crate::{aggregate, join};

/// Stands in for a stock operator in a finished plan: it shows, and downcasts, as that one.
#[derive(Debug)]
pub struct FastPathExec {
    stock: Plan,
    fast_path: Arc<dyn FastPath>,
    metrics: ExecutionPlanMetricsSet,
}

impl FastPathExec {
    /// Gives each operator of `plan` its fast path, if it has one.
    pub fn throughout(plan: Plan) -> Result<Plan> {
        let transformed = plan.transform_up(|node| {
            Ok(Self::of(&node).map_or(Transformed::no(node), Transformed::yes))
        });
        Ok(transformed?.data)
    }

    /// `None` if there is no faster fast_path to run `stock`.
    pub fn of(stock: &Plan) -> Option<Plan> {
        let fast_path = [aggregate::fast_path, join::fast_path]
            .iter()
            .find_map(|fast_path| fast_path(stock))?;
        Some(Arc::new(Self {
            stock: stock.clone(),
            fast_path,
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }
}

impl DisplayAs for FastPathExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stock.fmt_as(format, f)?;
        match format {
            DisplayFormatType::TreeRender => Ok(()),
            _ => write!(f, ", fast_path={}", self.fast_path.name()),
        }
    }
}

impl ExecutionPlan for FastPathExec {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.stock.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stock.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.stock.children()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.stock.input_distribution_requirements()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.stock.maintains_input_order()
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.stock.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.stock.statistics_from_inputs(inputs, args)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        let stock = self.stock.clone().replace_children(children, options)?;
        Ok(Self::of(&stock).unwrap_or(stock))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.fast_path
            .execute(&self.stock, partition, context, &self.metrics)
    }
}
