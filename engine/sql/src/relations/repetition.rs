//! Lets a relation stand in several places of a plan, with the same rows in each.

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, WindowFrameUnits};
use nearside_optimizer_rules::Materialize;

use super::order;
use crate::{correlation, plans};

/// These give the same value whichever order their rows come in, unless they add floats.
const ANY_ORDER: [&str; 14] = [
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
    "count",
    "dense_rank",
    "grouping",
    "max",
    "median",
    "min",
    "rank",
    "sum",
];

/// `plan`, computed once if computing it twice could give other rows.
pub(crate) fn repeatable(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (mut varies, mut recurses) = (false, false);
    plan.apply_with_subqueries(|node| {
        if Materialize::of(node).is_some() {
            return Ok(TreeNodeRecursion::Jump);
        }
        varies |= can_vary(node)?;
        recurses |= work_table(node).is_some();
        Ok(TreeNodeRecursion::Continue)
    })?;
    // A step of a recursion has other rows each time, and so has a correlated subquery.
    let is_step =
        recurses && !plan.exists(|node| Ok(matches!(node, LogicalPlan::RecursiveQuery(_))))?;
    if !varies || is_step || !correlation::references(&plan)?.is_empty() {
        return Ok(plan);
    }
    let columns = plans::columns(&plan);
    let (plan, order) = order::exposed(plan)?;
    plans::project(plans::sort(Materialize::plan(plan), order), columns)
}

/// The name of the recursive query whose last step `plan` reads.
pub(crate) fn work_table(plan: &LogicalPlan) -> Option<String> {
    let LogicalPlan::TableScan(scan) = plan else {
        return None;
    };
    let provider = source_as_provider(&scan.source).ok()?;
    Some(provider.downcast_ref::<CteWorkTable>()?.name().to_owned())
}

fn can_vary(node: &LogicalPlan) -> Result<bool> {
    let calls = match node {
        LogicalPlan::Limit(_) | LogicalPlan::Distinct(Distinct::On(_)) => return Ok(true),
        LogicalPlan::Aggregate(aggregate) => &aggregate.aggr_expr[..],
        LogicalPlan::Window(window) => &window.window_expr[..],
        _ => &[],
    };
    let results = node.schema().fields().iter().rev();
    let depends_on_order = calls.iter().rev().zip(results).any(|(call, result)| {
        let call = call.clone().unalias();
        let name = match &call {
            Expr::AggregateFunction(call) => call.func.name(),
            Expr::WindowFunction(call) => {
                let frame = &call.params.window_frame;
                let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
                if frame.units == WindowFrameUnits::Rows && !is_whole {
                    return true;
                }
                call.fun.name()
            }
            _ => return true,
        };
        let name = name.trim_start_matches("nearside_");
        let adds_floats = matches!(name, "avg" | "sum")
            && matches!(result.data_type(), DataType::Float32 | DataType::Float64);
        adds_floats || !ANY_ORDER.contains(&name)
    });
    Ok(depends_on_order || node.expressions().iter().any(Expr::is_volatile))
}
