//! Computes the sums of one small integer plus several constants from one sum and one count.
//!
//! ```text
//! before                                     after
//!   Aggregate: sum(x + 1), sum(x + 2), ...     Projection: s + 1 * n, s + 2 * n, ...
//!                                                Aggregate: sum(x) AS s, count(x) AS n
//! ```
//!
//! DataFusion's own rewrite wraps on overflow, and names `sum(x)` and the sum of its cast alike.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Projection,
    lit,
};

use super::function::NumericAggregate;
use crate::numbers::arithmetic::multiply_add;

/// A sum and a count take the place of this many sums or more.
const MIN_SUMS: usize = 3;

pub(in crate::numbers) fn share_sums(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let shared = match &plan {
        LogicalPlan::Aggregate(aggregate) => with_shared_sums(aggregate)?,
        _ => None,
    };
    Ok(shared.map_or(Transformed::no(plan), Transformed::yes))
}

fn with_shared_sums(aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
    let schema = aggregate.input.schema();
    let calls = &aggregate.aggr_expr;
    let terms: Vec<_> = calls.iter().map(|it| Term::of(it, schema)).collect();
    let (mut kept, mut added) = (Vec::new(), Vec::new());
    let mut operands: Vec<&Expr> = Vec::new();
    let mut outputs: Vec<Expr> = aggregate
        .schema
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect();
    let first_call = outputs.len() - calls.len();
    for (index, (call, term)) in calls.iter().zip(&terms).enumerate() {
        let is_shared = |term: &&Term| {
            let alike = terms
                .iter()
                .flatten()
                .filter(|it| it.operand == term.operand);
            alike.count() >= MIN_SUMS
        };
        let Some(term) = term.as_ref().filter(is_shared) else {
            kept.push(call.clone());
            continue;
        };
        let known = operands.iter().position(|it| *it == term.operand);
        let number = known.unwrap_or(operands.len());
        let [sum, rows] = ["sum", "count"].map(|kind| format!("nearside_shared_{kind}_{number}"));
        if known.is_none() {
            let is_taken = |name: &str| aggregate.schema.has_column_with_unqualified_name(name);
            if is_taken(&sum) || is_taken(&rows) {
                return Ok(None);
            }
            operands.push(term.operand);
            added.push(term.function.call(vec![term.operand.clone()]).alias(&sum));
            added.push(count(term.operand.clone()).alias(&rows));
        }
        let [sum, rows] = [sum, rows].map(|name| Expr::Column(Column::new_unqualified(name)));
        let (qualifier, field) = aggregate.schema.qualified_field(first_call + index);
        let value = multiply_add(lit(term.constant), rows, sum);
        outputs[first_call + index] = value.alias_qualified(qualifier.cloned(), field.name());
    }
    if added.is_empty() {
        return Ok(None);
    }
    kept.append(&mut added);
    let below = Aggregate::try_new(
        Arc::clone(&aggregate.input),
        aggregate.group_expr.clone(),
        kept,
    )?;
    let above = Projection::try_new(outputs, Arc::new(LogicalPlan::Aggregate(below)))?;
    Ok(Some(LogicalPlan::Projection(above)))
}

/// `sum(operand + constant)`, where both have at most 32 bits.
struct Term<'a> {
    function: &'a AggregateUDF,
    operand: &'a Expr,
    constant: i64,
}

impl<'a> Term<'a> {
    fn of(call: &'a Expr, schema: &DFSchema) -> Option<Self> {
        let Expr::AggregateFunction(call) = unaliased(call) else {
            return None;
        };
        let params = &call.params;
        if !call.func.inner().is::<NumericAggregate>()
            || call.func.name() != "nearside_integer_sum"
            || params.distinct
            || params.filter.is_some()
        {
            return None;
        }
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = unaliased(params.args.first()?)
        else {
            return None;
        };
        let small = |expr: &Expr| match expr {
            Expr::Literal(ScalarValue::Int64(Some(value)), _) => {
                i32::try_from(*value).ok().map(i64::from)
            }
            _ => None,
        };
        let (operand, constant) = match (op, small(left), small(right)) {
            (Operator::Plus, _, Some(constant)) => (left.as_ref(), constant),
            (Operator::Plus, Some(constant), _) => (right.as_ref(), constant),
            (Operator::Minus, _, Some(constant)) => (left.as_ref(), -constant),
            _ => return None,
        };
        let Expr::Cast(cast) = operand else {
            return None;
        };
        let from = cast.expr.get_type(schema).ok()?;
        let is_small = from.is_integer() && from.primitive_width()? <= 4;
        let is_widened = cast.field.data_type() == &DataType::Int64;
        (is_small && is_widened && !operand.is_volatile()).then_some(Self {
            function: &call.func,
            operand,
            constant,
        })
    }
}

fn unaliased(mut expr: &Expr) -> &Expr {
    while let Expr::Alias(alias) = expr {
        expr = &alias.expr;
    }
    expr
}
