//! Faster ways to run some of DataFusion's operators. Each gives that
//! operator's rows.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, PlanProperties,
};

use crate::fast_path::FastPath;
use crate::{Plan, aggregate, join, rewrite_up, with_inputs};

/// Stands in for one of DataFusion's operators in a finished plan: it shows, and downcasts, as that one.
#[derive(Debug)]
pub struct FastPathExec {
    builtin: Plan,
    fast_path: Arc<dyn FastPath>,
    metrics: ExecutionPlanMetricsSet,
}

impl FastPathExec {
    /// Gives each operator of `plan` its fast path, if it has one.
    pub fn throughout(plan: Plan) -> Result<Plan> {
        rewrite_up(plan, |node| Ok(Self::of(node)))
    }

    /// `None` if there is no faster way to run `builtin`.
    pub fn of(builtin: &Plan) -> Option<Plan> {
        let fast_path = [aggregate::fast_path, join::fast_path]
            .iter()
            .find_map(|fast_path| fast_path(builtin))?;
        Some(Arc::new(Self {
            builtin: builtin.clone(),
            fast_path,
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }
}

impl DisplayAs for FastPathExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.builtin.fmt_as(format, f)?;
        match format {
            DisplayFormatType::TreeRender => Ok(()),
            _ => write!(f, ", fast_path={}", self.fast_path.name()),
        }
    }
}

impl ExecutionPlan for FastPathExec {
    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.builtin.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.builtin.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.builtin.children()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.builtin.input_distribution_requirements()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.builtin.maintains_input_order()
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.builtin.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.builtin.statistics_from_inputs(inputs, args)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.builtin.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let builtin = with_inputs(&self.builtin, children)?;
        Ok(Self::of(&builtin).unwrap_or(builtin))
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
            .execute(&self.builtin, partition, context, &self.metrics)
    }
}
