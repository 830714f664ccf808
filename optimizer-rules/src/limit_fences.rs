//! Keeps the sorts and limits of an outer query out of a subquery that has a `LIMIT` or an `OFFSET`.
//!
//! DataFusion merges an outer sort with the subquery's, and then cuts the rows before it skips any.
//! A fence stands above each such limit while DataFusion places sorts and limits:
//!
//! ```text
//! before                        after, until the fences are removed
//!   Sort: points, id              Sort: points, id
//!     Limit: skip=2, fetch=3        Fence
//!       Sort: points, fetch=5         Limit: skip=2, fetch=3
//!                                       Sort: points, fetch=5
//! ```

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::execution_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, Partitioning, PlanProperties,
};

use crate::plan_tree::Plan;

pub(crate) fn add_fences(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    Ok(fenced(plan, false)?.data)
}

/// `is_inner` says that an operator above may sort or cut the rows of `plan`, and is not its own limit.
fn fenced(plan: Plan, is_inner: bool) -> Result<Transformed<Plan>> {
    let plan = below_projection(plan)?;
    let is_limit = plan.is::<GlobalLimitExec>();
    let cuts = is_limit || (plan.is::<SortExec>() && plan.fetch().is_some());
    let passes = plan.is::<ProjectionExec>()
        || plan.is::<OutputRequirementExec>()
        || plan.is::<ScalarSubqueryExec>();
    let below = if passes { is_inner } else { !is_limit };
    let plan = plan.map_children(|input| fenced(input, below))?;
    Ok(match cuts && is_inner {
        true => Transformed::yes(Fence::over(plan.data)),
        false => Transformed::yes(plan.data),
    })
}

/// DataFusion drops the sort below a limit that only skips, if a projection between them drops its key.
fn below_projection(plan: Plan) -> Result<Plan> {
    match plan.downcast_ref::<GlobalLimitExec>() {
        Some(limit) if limit.fetch().is_none() && limit.input().is::<ProjectionExec>() => {
            let projection = limit.input().clone();
            let limit = GlobalLimitExec::new(projection.children()[0].clone(), limit.skip(), None);
            let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
            projection.replace_children(vec![Arc::new(limit)], options)
        }
        _ => Ok(plan),
    }
}

pub(crate) fn remove_fences(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let plan = plan.transform_up(|node| match node.downcast_ref::<Fence>() {
        Some(fence) => Ok(Transformed::yes(fence.input.clone())),
        None => Ok(Transformed::no(node)),
    });
    Ok(plan?.data)
}

/// It claims no order, and lets no requirement through.
#[derive(Debug)]
struct Fence {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl Fence {
    fn over(input: Plan) -> Plan {
        let below = input.properties();
        let (facts, partitions) = (
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(1),
        );
        let properties = Arc::new(PlanProperties::new(
            facts,
            partitions,
            below.emission_type,
            below.boundedness,
        ));
        Arc::new(Self { input, properties })
    }
}

impl DisplayAs for Fence {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fence")
    }
}

impl ExecutionPlan for Fence {
    fn name(&self) -> &str {
        "Fence"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        vec![Distribution::SinglePartition]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let [input] = take_function_args("Fence", children)?;
        Ok(Self::over(input))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("a fence stands only while a plan is optimized")
    }
}
