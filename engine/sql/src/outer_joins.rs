//! Makes an outer join inner if a join above it drops the rows that it fills with NULLs.
//!
//! DataFusion does this only below a filter.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use datafusion::optimizer::eliminate_outer_join::eliminate_outer;

pub(crate) fn simplify_outer_joins(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut is_changed = false;
    if let LogicalPlan::Join(join) = &mut plan
        && join.join_type == JoinType::Inner
        && join.null_equality == NullEquality::NullEqualsNothing
    {
        for (left, right) in &join.on {
            is_changed |= reject_null_values(&mut join.left, left);
            is_changed |= reject_null_values(&mut join.right, right);
        }
    }
    Ok(Transformed::new_transformed(plan, is_changed))
}

/// Follows only what is NULL whenever its column is, unlike `coalesce(x, 0)`.
fn reject_null_values(plan: &mut Arc<LogicalPlan>, value: &Expr) -> bool {
    match value {
        Expr::Alias(alias) => reject_null_values(plan, &alias.expr),
        Expr::Cast(cast) => reject_null_values(plan, &cast.expr),
        Expr::Column(column) => match plan.schema().maybe_index_of_column(column) {
            Some(position) => reject_nulls(plan, position),
            None => false,
        },
        _ => false,
    }
}

/// Stops the joins in `plan` from filling the column at `position` with NULLs. True if any did.
fn reject_nulls(plan: &mut Arc<LogicalPlan>, position: usize) -> bool {
    match Arc::make_mut(plan) {
        LogicalPlan::Filter(node) => reject_nulls(&mut node.input, position),
        LogicalPlan::SubqueryAlias(node) => reject_nulls(&mut node.input, position),
        LogicalPlan::Projection(node) => reject_null_values(&mut node.input, &node.expr[position]),
        LogicalPlan::Join(join)
            if join.join_type == JoinType::Inner || join.join_type.is_outer() =>
        {
            let (before, width) = (join.join_type, join.left.schema().fields().len());
            let is_left = position < width;
            join.join_type = eliminate_outer(before, is_left, !is_left);
            let is_changed_below = match is_left {
                true => reject_nulls(&mut join.left, position),
                false => reject_nulls(&mut join.right, position - width),
            };
            is_changed_below || join.join_type != before
        }
        _ => false,
    }
}
