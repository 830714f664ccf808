//! Turns an `IN` list that reads columns into comparisons.
//!
//! DataFusion tries a list on no rows, and takes it for constant if a `CASE` then gives one value.

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

#[derive(Debug)]
pub(crate) struct VaryingLists;

impl AnalyzerRule for VaryingLists {
    fn name(&self) -> &str {
        "nearside_varying_lists"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(|node| {
            let names = NamePreserver::new(&node);
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                let expr = expr.transform_up(|expr| Ok(compared(expr)))?;
                Ok(expr.update_data(|expr| name.restore(expr)))
            })
        });
        Ok(plan?.data)
    }
}

fn compared(expr: Expr) -> Transformed<Expr> {
    match expr {
        Expr::InList(InList {
            expr,
            list,
            negated,
        }) if !expr.is_volatile() && list.iter().any(Expr::any_column_refs) => {
            let found = equals_any(&expr, &list);
            Transformed::yes(if negated { !found } else { found })
        }
        expr => Transformed::no(expr),
    }
}

/// A balanced tree, so that a long list needs little stack. `items` is not empty.
fn equals_any(value: &Expr, items: &[Expr]) -> Expr {
    if let [item] = items {
        return value.clone().eq(item.clone());
    }
    let (first, second) = items.split_at(items.len() / 2);
    equals_any(value, first).or(equals_any(value, second))
}
