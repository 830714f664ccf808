//! Subqueries that ask for the nearest row: `WHERE k = o.k AND t <= o.t ORDER BY t DESC LIMIT 1`,
//! or `max(t)` of the same rows.
//!
//! A row is the nearest for the outer values from its own `t` to that of the row before it in the
//! order. So the subquery is a join with those intervals, and each outer row has one match at most.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprFunctionExt, ExprSchemable, FetchType, Limit, LogicalPlan,
    Operator, SkipType, SortExpr, WindowFrame, binary_expr, lit,
};

use super::domain::{Flat, Outer};
use crate::exprs::replace_columns;
use crate::{built_ins, correlation, plans};

pub(super) fn takes_first_row(limit: &Limit) -> bool {
    matches!(
        (limit.get_skip_type(), limit.get_fetch_type()),
        (Ok(SkipType::Literal(0)), Ok(FetchType::Literal(Some(1))))
    )
}

impl Outer<'_> {
    /// Each outer row's first of `rows` in that `order`. `None` unless the conditions are equalities
    /// and some bounds on the first sort key.
    pub(super) fn nearest(&self, rows: &Flat, order: &[SortExpr]) -> Result<Option<Flat>> {
        use Operator::{Eq, Gt, GtEq, IsNotDistinctFrom, Lt, LtEq};
        let Some(first) = order.first() else {
            return Ok(None);
        };
        let (mut partition, mut bounds) = (vec![], vec![]);
        let conditions = rows.conditions.iter().filter(|it| it.any_column_refs());
        for condition in conditions.flat_map(without_between) {
            match comparison(condition, &rows.plan) {
                Some((inner, Eq | IsNotDistinctFrom, _)) => partition.push(inner),
                Some((inner, op @ (Lt | LtEq | Gt | GtEq), outer))
                    if are_same(inner.clone(), first.expr.clone(), &rows.plan)? =>
                {
                    bounds.push((op, outer));
                }
                _ => return Ok(None),
            }
        }
        if bounds.is_empty() {
            return Ok(None);
        }

        let mut lag = built_ins::window("lag")?;
        if let Expr::WindowFunction(call) = &mut lag {
            call.params.args.push(first.expr.clone());
        }
        let lag = lag.partition_by(partition).order_by(order.to_vec());
        let lag = lag.window_frame(WindowFrame::new(Some(true))).build()?;
        let name = self.names.column();
        let known = plans::filter(rows.plan.clone(), vec![first.expr.clone().is_not_null()])?;
        let plan = plans::window(known, vec![plans::named(lag, &name)])?;

        // The row before has to fail a bound. One that cuts off the end of the order it cannot
        // fail, if this row meets it.
        let previous = Expr::Column(name);
        let mut is_first = previous.clone().is_null();
        for (op, outer) in bounds {
            if let Some(fails) = op.negate()
                && matches!(op, Gt | GtEq) == first.asc
            {
                is_first = is_first.or(binary_expr(previous.clone(), fails, outer));
            }
        }
        let mut conditions = rows.conditions.clone();
        conditions.push(is_first);
        Ok(Some(Flat::new(plan, conditions)))
    }

    /// One row for each outer row that has any of `input`, and the values of the calls of
    /// `aggregate` over that row. `None` if they need more rows than one.
    pub(super) fn deciding_row(
        &self,
        aggregate: &Aggregate,
        input: &Flat,
    ) -> Result<Option<(Flat, Vec<Expr>)>> {
        if !aggregate.group_expr.is_empty() {
            return Ok(None);
        }
        let is_single = has_one_row_at_most(&aggregate.input);
        let (mut values, mut order) = (vec![], vec![]);
        for (call, field) in aggregate.aggr_expr.iter().zip(aggregate.schema.fields()) {
            let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else {
                return Ok(None);
            };
            let ([argument], None) = (&call.params.args[..], &call.params.filter) else {
                return Ok(None);
            };
            if argument.contains_outer() || correlation::has_subquery(argument) {
                return Ok(None);
            }
            let value = match call.func.name() {
                "count" if is_single && *argument == lit(1) => lit(1_i64),
                "first_value" if is_single => argument.clone(),
                name @ ("min" | "max") if aggregate.aggr_expr.len() == 1 => {
                    order.push(argument.clone().sort(name == "min", false));
                    argument.clone()
                }
                _ => return Ok(None),
            };
            if value.get_type(input.plan.schema())? != *field.data_type() {
                return Ok(None);
            }
            values.push(value);
        }
        let rows = match is_single {
            true => Some(Flat::new(input.plan.clone(), input.conditions.clone())),
            false => self.nearest(input, &order)?,
        };
        Ok(rows.map(|rows| (rows, values)))
    }
}

fn has_one_row_at_most(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => has_one_row_at_most(&projection.input),
        LogicalPlan::SubqueryAlias(alias) => has_one_row_at_most(&alias.input),
        LogicalPlan::Limit(limit) => takes_first_row(limit),
        _ => false,
    }
}

fn without_between(condition: &Expr) -> Vec<Expr> {
    match condition {
        Expr::Between(between) if !between.negated => {
            let [value, low, high] = [&between.expr, &between.low, &between.high];
            vec![
                Expr::clone(value).gt_eq(Expr::clone(low)),
                Expr::clone(value).lt_eq(Expr::clone(high)),
            ]
        }
        other => vec![other.clone()],
    }
}

/// A comparison of a value of `plan`, which comes first, with an outer value.
fn comparison(condition: Expr, plan: &LogicalPlan) -> Option<(Expr, Operator, Expr)> {
    if condition.is_volatile() || correlation::has_subquery(&condition) {
        return None;
    }
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
        return None;
    };
    let (inner, op, outer) = match left.contains_outer() {
        true => (*right, op.swap()?, *left),
        false => (*left, op, *right),
    };
    if inner.contains_outer() || outer.any_column_refs() {
        return None;
    }
    let own = inner.get_type(plan.schema()).ok()?;
    let other = outer.get_type(plan.schema()).ok()?;
    // The conversion for the comparison must keep the order, and for an equality keep values apart.
    let keeps_order = match (&own, &other) {
        (DataType::Timestamp(_, a), DataType::Timestamp(_, b)) if own != other => {
            a.is_some() == b.is_some() && !matches!(op, Operator::Eq | Operator::IsNotDistinctFrom)
        }
        _ if own.is_integer() => other.is_integer(),
        _ if own.is_string() => other.is_string(),
        _ => own == other && !own.is_nested(),
    };
    keeps_order.then_some((inner, op, outer))
}

/// Whether two expressions over `plan` are one, perhaps under two names.
fn are_same(a: Expr, b: Expr, plan: &LogicalPlan) -> Result<bool> {
    if a == b {
        return Ok(true);
    }
    match plan {
        LogicalPlan::Filter(filter) => are_same(a, b, &filter.input),
        LogicalPlan::Projection(projection) => {
            let below = |expr| {
                replace_columns(expr, |column| {
                    let position = projection.schema.index_of_column(column)?;
                    Ok(Some(projection.expr[position].clone().unalias()))
                })
            };
            let (a, b) = (below(a)?, below(b)?);
            Ok(!a.is_volatile() && are_same(a, b, &projection.input)?)
        }
        _ => Ok(false),
    }
}
