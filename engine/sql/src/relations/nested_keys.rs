//! `NULLS FIRST` and `NULLS LAST` place a list or a struct that is NULL. A NULL inside one is always
//! the greatest value, but Arrow would move it too.
//!
//! ```text
//! Sort: tags DESC NULLS LAST      Sort: tags IS NULL ASC, tags DESC NULLS FIRST
//! ```

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, SortExpr};

use crate::plans;

pub(crate) fn place_nulls(mut node: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
    let schema = match &mut node {
        LogicalPlan::Sort(sort) => {
            split(&mut sort.expr, sort.input.schema())?;
            return Ok(node);
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            if let Some(order) = &mut distinct.sort_expr {
                // The order must still begin with the `ON` expressions.
                let mut rest = order.split_off(order.len().min(distinct.on_expr.len()));
                let leading = order.len();
                split(order, distinct.input.schema())?;
                split(&mut rest, distinct.input.schema())?;
                let on = order.iter().map(|key| key.expr.clone());
                distinct.on_expr.splice(..leading, on);
                order.append(&mut rest);
            }
            return Ok(node);
        }
        LogicalPlan::Aggregate(aggregate) => aggregate.input.schema().clone(),
        LogicalPlan::Window(window) => window.input.schema().clone(),
        _ => return Ok(node),
    };
    let in_call = |mut call: Expr| {
        let is_split = match &mut call {
            Expr::AggregateFunction(call) => split(&mut call.params.order_by, &schema)?,
            Expr::WindowFunction(call) => split(&mut call.params.order_by, &schema)?,
            _ => false,
        };
        Ok(Transformed::new_transformed(call, is_split))
    };
    Ok(plans::keeping_names(node, |expr| expr.transform_up(in_call))?.data)
}

/// Returns whether any key needed it.
fn split(order: &mut Vec<SortExpr>, schema: &DFSchema) -> Result<bool> {
    let keys = order.len();
    for at in (0..keys).rev() {
        let key = &mut order[at];
        if key.asc == key.nulls_first && key.expr.get_type(schema)?.is_nested() {
            key.nulls_first = !key.asc;
            let nulls = key.expr.clone().is_null().sort(!key.asc, false);
            order.insert(at, nulls);
        }
    }
    Ok(order.len() > keys)
}
