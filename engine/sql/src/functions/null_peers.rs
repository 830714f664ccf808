//! Gives a whole partition to a `RANGE` frame that ends before the current row.
//!
//! DataFusion's streaming window answers for such a row at once. But the frame of a NULL key is
//! all the rows with a NULL key, and some of them may be still to come.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct WholePartitions;

impl PhysicalOptimizerRule for WholePartitions {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let plan = plan.transform_up(|node| match node.downcast_ref::<BoundedWindowAggExec>() {
            Some(window) if window.window_expr().iter().any(|it| ends_early(it, window)) => {
                unbounded(window).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        });
        Ok(plan?.data)
    }

    fn name(&self) -> &str {
        "nearside_whole_partitions"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn ends_early(expr: &Arc<dyn WindowExpr>, window: &BoundedWindowAggExec) -> bool {
    let (frame, schema) = (expr.get_window_frame(), window.input().schema());
    let is_nullable = |key: &PhysicalSortExpr| key.expr.nullable(&schema).unwrap_or(true);
    frame.units == WindowFrameUnits::Range
        && matches!(frame.end_bound, WindowFrameBound::Preceding(_))
        && expr.order_by().iter().any(is_nullable)
}

fn unbounded(window: &BoundedWindowAggExec) -> Result<Plan> {
    let exprs = window.window_expr();
    let over = |input| -> Result<Plan> {
        let is_partitioned = !window.partition_keys().is_empty();
        Ok(Arc::new(WindowAggExec::try_new(
            exprs.to_vec(),
            input,
            is_partitioned,
        )?))
    };
    let input = Arc::clone(window.input());
    if window.input_order_mode == InputOrderMode::Sorted {
        return over(input);
    }
    // The partitions are interleaved, and the operators above count on that order.
    let partitions = exprs[0]
        .partition_by()
        .iter()
        .cloned()
        .map(PhysicalSortExpr::new_default);
    let order = LexOrdering::new(partitions.chain(exprs[0].order_by().iter().cloned()));
    let promised = window.properties().output_ordering().cloned();
    Ok(sorted(over(sorted(input, order))?, promised))
}

fn sorted(input: Plan, order: Option<LexOrdering>) -> Plan {
    match order {
        Some(order) => Arc::new(SortExec::new(order, input).with_preserve_partitioning(true)),
        None => input,
    }
}
