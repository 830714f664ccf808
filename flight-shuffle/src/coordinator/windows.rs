//! Makes a plan's windows fit to be sent.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use nearside_operators::{Plan, rewrite_up, with_inputs};

use super::stage_tree::rewrite_stage;
use crate::operators::{KnownOrderExec, ShippedWindow};

pub(super) fn shipped(plan: Plan) -> Result<Plan> {
    rewrite_up(plan, |node| {
        let Some(order) = partition_order(node).transpose()? else {
            return Ok(None);
        };
        let input = node.children()[0];
        // A window relies on such facts in place of a sort, and an exchange forgets them.
        let known = input.equivalence_properties();
        let is_derived = |key: &PhysicalSortExpr| {
            let equals = known.eq_group().get_equivalence_class(&key.expr);
            known.is_expr_constant(&key.expr).is_some()
                || equals.is_some_and(|class| !class.is_trivial())
        };
        let window = match order.iter().any(is_derived) {
            true => with_inputs(node, vec![KnownOrderExec::over(input.clone(), order)])?,
            false => node.clone(),
        };
        Ok(Some(Arc::new(ShippedWindow(window)) as Plan))
    })
}

/// The last stage is not sent, so its windows are DataFusion's again.
pub(super) fn unshipped_in_last_stage(staged: Plan) -> Result<Plan> {
    rewrite_stage(staged, |node| {
        Ok(node.downcast_ref::<ShippedWindow>().map(|it| it.0.clone()))
    })
}

/// How a window's input is sorted by its `PARTITION BY`. `None` for another operator.
fn partition_order(plan: &Plan) -> Option<Result<Vec<PhysicalSortExpr>>> {
    match plan.downcast_ref::<BoundedWindowAggExec>() {
        Some(window) => Some(window.partition_by_sort_keys()),
        None => (plan.downcast_ref()).map(WindowAggExec::partition_by_sort_keys),
    }
}
