//! The order that a subquery's `ORDER BY` gives to the rows that come out of it.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, cast, lit};

use super::numbering::numbered;
use crate::plans;

/// The same rows with their sort keys as further columns, and their order by those columns.
/// The rows may no longer come in that order. The order is empty if there is none.
pub(crate) fn exposed(plan: LogicalPlan) -> Result<(LogicalPlan, Vec<SortExpr>)> {
    if !is_ordered(&plan) {
        return Ok((plan, vec![]));
    }
    let inner = |input: &Arc<LogicalPlan>| exposed(input.as_ref().clone());
    match &plan {
        LogicalPlan::Sort(sort) => {
            let keys = with_keys(
                sort.input.as_ref().clone(),
                plans::columns(&plan),
                &plan,
                &sort.expr,
            )?;
            Ok(match sort.fetch {
                Some(fetch) => {
                    let sorted = plans::sort(keys.0, keys.1.clone());
                    (plans::limit(sorted, None, Some(lit(fetch as i64))), keys.1)
                }
                None => keys,
            })
        }
        LogicalPlan::Projection(projection) => {
            let (input, order) = inner(&projection.input)?;
            with_keys(input, projection.expr.clone(), &plan, &order)
        }
        LogicalPlan::Filter(filter) => {
            let (input, order) = inner(&filter.input)?;
            Ok((plans::filter(input, vec![filter.predicate.clone()])?, order))
        }
        LogicalPlan::Limit(limit) => {
            let (input, order) = inner(&limit.input)?;
            let (skip, fetch) = (
                limit.skip.as_deref().cloned(),
                limit.fetch.as_deref().cloned(),
            );
            Ok((
                plans::limit(plans::sort(input, order.clone()), skip, fetch),
                order,
            ))
        }
        LogicalPlan::SubqueryAlias(alias) => {
            let (input, order) = inner(&alias.input)?;
            let aliased = plan.with_new_exprs(vec![], vec![input])?;
            let keys = plans::columns(&aliased).split_off(plan.schema().fields().len());
            let order = order
                .iter()
                .zip(keys)
                .map(|(sort, key)| sort.with_expr(key));
            Ok((aliased, order.collect()))
        }
        _ => Ok((plan, vec![])),
    }
}

fn is_ordered(mut plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Filter, Limit, Projection, Sort, SubqueryAlias};
    while let Projection(_) | Filter(_) | Limit(_) | SubqueryAlias(_) = plan {
        plan = plan.inputs()[0];
    }
    matches!(plan, Sort(_))
}

/// Projects `exprs`, which are the columns of `original`, and then the keys of `order`.
fn with_keys(
    input: LogicalPlan,
    mut exprs: Vec<Expr>,
    original: &LogicalPlan,
    order: &[SortExpr],
) -> Result<(LogicalPlan, Vec<SortExpr>)> {
    let mut exposed = vec![];
    for (number, sort) in order.iter().enumerate() {
        let column = plans::unused_column(&format!("sort_key_{number}"), original);
        exprs.push(plans::named(sort.expr.clone(), &column));
        exposed.push(sort.with_expr(Expr::Column(column)));
    }
    Ok((plans::project(input, exprs)?, exposed))
}

/// The rows that `OFFSET skip LIMIT fetch` keeps in each partition. Both may be any expression.
pub(crate) fn page(
    input: LogicalPlan,
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
    skip: Option<Expr>,
    fetch: Option<Expr>,
) -> Result<LogicalPlan> {
    let (numbered, number) = numbered(input, partition, order)?;
    let count =
        |rows: Expr, if_null: i64| coalesce(vec![cast(rows, DataType::Int64), lit(if_null)]);
    let (mut position, mut conditions) = (number, vec![]);
    if let Some(skip) = skip {
        position = cast(position, DataType::Int64) - count(skip, 0);
        conditions.push(position.clone().gt(lit(0)));
    }
    conditions.extend(fetch.map(|fetch| position.lt_eq(count(fetch, i64::MAX))));
    plans::filter(numbered, conditions)
}
