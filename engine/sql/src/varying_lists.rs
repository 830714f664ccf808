//! Turns an `IN` list that reads columns into comparisons.
//!
//! DataFusion tries a list on no rows, and takes it for constant if a `CASE` then gives one value.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::InList;

pub(crate) fn compared(expr: Expr) -> Result<Transformed<Expr>> {
    match expr {
        Expr::InList(InList {
            expr,
            list,
            negated,
        }) if list.iter().any(Expr::any_column_refs) => {
            // Each comparison would draw another value.
            if expr.is_volatile() {
                return not_impl_err!(
                    "a volatile value IN a list that reads columns; compute it in a subquery"
                );
            }
            let found = equals_any(&expr, &list);
            Ok(Transformed::yes(if negated { !found } else { found }))
        }
        expr => Ok(Transformed::no(expr)),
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
