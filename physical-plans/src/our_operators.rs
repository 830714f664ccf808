//! Puts Nearside's operators in the place of DataFusion's, in a finished plan that is about to run.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_plan::ExecutionPlanProperties;
use nearside_operators::{
    FastPathExec, Plan, as_query, pick_string_extremes, place_windows, rewrite_up,
};

use crate::fused_aggregates::fuse_aggregates;
use crate::memoize::memoize_functions;

/// How much of a query a plan is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlanPart {
    /// It gives the query's result.
    Whole,
    /// Another stage relies on its order and its partitioning.
    Stage,
}

/// Without `fast_paths`, the joins, aggregates and windows stay DataFusion's.
pub fn with_our_operators(mut plan: Plan, part: PlanPart, fast_paths: bool) -> Result<Plan> {
    if fast_paths && !plan.exists(|node| Ok(node.boundedness().is_unbounded()))? {
        plan = memoize_functions(plan);
        if part == PlanPart::Whole {
            plan = fuse_aggregates(&plan)?;
        }
        plan = pick_string_extremes(plan)?;
        plan = place_windows(plan, part == PlanPart::Stage)?;
    }
    let plan = match fast_paths {
        true => FastPathExec::throughout(plan)?,
        false => rewrite_up(plan, |node| Ok(FastPathExec::essential(node)))?,
    };
    match part {
        PlanPart::Whole => as_query(plan),
        // A worker drops a stage's plan when its task ends.
        PlanPart::Stage => Ok(plan),
    }
}
