//! Faster ways to run some of DataFusion's operators. Each gives that
//! operator's rows.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{CardinalityEffect, ReplaceChildrenOptions};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties,
};

use crate::fast_path::FastPath;
use crate::{
    Plan, aggregate, cancellable, join, recursion, repartition, rewrite_up, sort, with_inputs,
};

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
        is_replaceable(builtin).then_some(())?;
        let fast_path = [aggregate::fast_path, join::fast_path]
            .iter()
            .find_map(|fast_path| fast_path(builtin));
        match fast_path {
            Some(fast_path) => Some(Self::around(builtin.clone(), fast_path)),
            None => Self::essential(builtin),
        }
    }

    /// As [`Self::of`], but only where DataFusion's operator could fail for memory, deadlock or
    /// ignore a cancel, and is not a join or an aggregate.
    pub fn essential(builtin: &Plan) -> Option<Plan> {
        is_replaceable(builtin).then_some(())?;
        let fast_path = sort::fast_path(builtin, Self::around)
            .or_else(|| repartition::fast_path(builtin))
            .or_else(|| recursion::fast_path(builtin, Self::around))
            .or_else(|| cancellable::fast_path(builtin))?;
        Some(Self::around(builtin.clone(), fast_path))
    }

    /// For an operator whose partition `n` repeats partition `n % partitions` of its one input.
    pub fn broadcast(builtin: &Plan) -> Plan {
        Self::around(builtin.clone(), repartition::broadcast())
    }

    pub(crate) fn around(builtin: Plan, fast_path: Arc<dyn FastPath>) -> Plan {
        Arc::new(Self {
            builtin,
            fast_path,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub(crate) fn builtin(&self) -> &Plan {
        &self.builtin
    }

    pub(crate) fn fast_path(&self) -> &dyn FastPath {
        self.fast_path.as_ref()
    }

    fn renewed(&self, builtin: Plan) -> Plan {
        match self.fast_path.renewed() {
            Some(fast_path) => Self::around(builtin, fast_path),
            None => Self::of(&builtin).unwrap_or(builtin),
        }
    }
}

/// Our operators may read all of an input before they yield, so an endless one is not for them.
fn is_replaceable(builtin: &Plan) -> bool {
    let is_ours = (builtin.as_ref() as &dyn Any).is::<FastPathExec>();
    !is_ours && !(builtin.children().iter()).any(|input| input.boundedness().is_unbounded())
}

impl DisplayAs for FastPathExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.builtin.fmt_as(format, f)?;
        match format {
            DisplayFormatType::TreeRender => Ok(()),
            _ if self.fast_path.name().is_empty() => Ok(()),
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

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.builtin.required_input_ordering()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.builtin.benefits_from_input_partitioning()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.builtin.cardinality_effect()
    }

    fn fetch(&self) -> Option<usize> {
        self.builtin.fetch()
    }

    fn dynamic_expressions_produced(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.builtin.dynamic_expressions_produced()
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
        Ok(self.renewed(with_inputs(&self.builtin, children)?))
    }

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        options: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        Ok(self.renewed(self.builtin.clone().replace_children(children, options)?))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(self.renewed(self.builtin.clone().reset_state()?))
    }

    /// Some fast paths have the built-in operator do the work.
    fn metrics(&self) -> Option<MetricsSet> {
        let mut metrics = self.metrics.clone_inner();
        for metric in self.builtin.metrics().iter().flat_map(MetricsSet::iter) {
            metrics.push(metric.clone());
        }
        Some(metrics)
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
