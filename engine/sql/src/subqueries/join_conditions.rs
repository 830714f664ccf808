//! Moves subqueries out of a join's condition, to where they have one input.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, lit};

use super::domain::FreshNames;
use crate::exprs::replace_columns;
use crate::relations::repetition::repeatable;
use crate::{correlation, plans};

/// The same rows, from a plan in which this join's subqueries stand in projections, filters or a lateral join.
pub(super) fn without_subqueries(join: &Join, names: &FreshNames) -> Result<LogicalPlan> {
    let mut sides = [join.left.as_ref().clone(), join.right.as_ref().clone()];
    let mut conditions = plans::join_conditions(join);
    if join.join_type == JoinType::Inner {
        let [left, right] = sides;
        return plans::filter(
            plans::join(left, right, JoinType::Inner, vec![])?,
            conditions,
        );
    }
    for condition in &mut conditions {
        *condition = std::mem::take(condition)
            .transform_up(|expr| onto_one_side(expr, &mut sides, names))?
            .data;
    }
    let [left, right] = sides;
    let joined = match join.join_type {
        kind if !conditions.iter().any(correlation::has_subquery) => {
            plans::join(left, right, kind, conditions)?
        }
        JoinType::Full => {
            let (left, right) = (repeatable(left)?, repeatable(right)?);
            let matched = dependent(left.clone(), right.clone(), JoinType::Left, &conditions)?;
            let mut padded = vec![];
            for field in left.schema().fields() {
                padded.push(lit(ScalarValue::try_new_null(field.data_type())?));
            }
            padded.extend(plans::columns(&right));
            let columns = matched.schema().columns();
            let unmatched = plans::project_as(
                dependent(right, left, JoinType::LeftAnti, &conditions)?,
                padded,
                &columns,
            )?;
            plans::rename(plans::union(vec![matched, unmatched])?, &columns)?
        }
        kind @ (JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti) => {
            dependent(left, right, kind, &conditions)?
        }
        kind @ (JoinType::Right | JoinType::RightSemi | JoinType::RightAnti) => {
            dependent(right, left, kind.swap(), &conditions)?
        }
        kind => return not_impl_err!("a subquery in the condition of a {kind} join"),
    };
    plans::project(joined, plans::all_columns(&join.schema))
}

/// A subquery that needs only one side becomes a column of that side.
fn onto_one_side(
    expr: Expr,
    sides: &mut [LogicalPlan; 2],
    names: &FreshNames,
) -> Result<Transformed<Expr>> {
    let Some(subquery) = correlation::subquery_of(&expr) else {
        return Ok(Transformed::no(expr));
    };
    let mut used: Vec<Column> = expr.column_refs().into_iter().cloned().collect();
    used.extend(
        correlation::references(&subquery.subquery)?
            .into_iter()
            .map(|(column, _)| column),
    );
    let mut operands_wait = false;
    expr.apply_children(|operand| {
        operands_wait |= correlation::has_subquery(operand);
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
    })?;
    let has_all =
        |side: &&mut LogicalPlan| used.iter().all(|column| side.schema().has_column(column));
    let Some(side) = sides.iter_mut().find(has_all).filter(|_| !operands_wait) else {
        return Ok(Transformed::no(expr));
    };
    let column = names.column();
    *side = plans::extend(side.clone(), vec![plans::named(expr, &column)])?;
    Ok(Transformed::yes(Expr::Column(column)))
}

/// A join whose right side is a subquery: the rows of `other` that meet the conditions for a row of `kept`.
fn dependent(
    kept: LogicalPlan,
    other: LogicalPlan,
    kind: JoinType,
    conditions: &[Expr],
) -> Result<LogicalPlan> {
    let from_inside = |column: &Column| -> Result<Option<Expr>> {
        let own = kept.schema().qualified_field_from_column(column).ok();
        Ok(own.map(|(_, field)| Expr::OuterReferenceColumn(field.clone(), column.clone())))
    };
    let conditions = conditions
        .iter()
        .map(|condition| replace_columns(condition.clone(), from_inside));
    let subquery =
        correlation::subquery(plans::filter(other, conditions.collect::<Result<_>>()?)?)?;
    match kind {
        JoinType::Left => plans::join(kept, LogicalPlan::Subquery(subquery), kind, vec![]),
        _ => plans::filter(
            kept,
            vec![Expr::Exists(Exists::new(
                subquery,
                kind == JoinType::LeftAnti,
            ))],
        ),
    }
}
