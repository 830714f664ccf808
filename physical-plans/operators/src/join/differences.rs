//! `abs(x - y) < c` implies `x <= y + c` and `x >= y - c`, which a join can search by.

use std::sync::Arc;

use arrow::datatypes::DataType::{Date32, Decimal128, Float64, Int64, Timestamp};
use arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator::{Gt, GtEq, Lt, LtEq, Minus, Plus};
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use crate::fast_path::Expression;

/// Exact, or an error. The last has a time zone as well, which operands of one type do not use.
const SUBTRACTIONS: [&str; 3] = [
    "nearside_subtract",
    "nearside_time_subtract",
    "nearside_time_subtract_in_zone",
];
/// What intervals and floats are compared by: their nanoseconds, and their value with one NaN.
const COMPARED_BY: [&str; 2] = ["nearside_time_key", "nearside_canonical"];

/// Inequalities between two values that hold wherever `test`, a comparison of their difference with
/// a constant, does. They may hold elsewhere too, and they raise an error if a sum overflows.
pub fn implied_bounds(test: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Vec<Arc<dyn PhysicalExpr>> {
    bounds(test, schema).unwrap_or_default()
}

fn bounds(test: &Expression, schema: &Schema) -> Option<Vec<Expression>> {
    let test = test.downcast_ref::<BinaryExpr>()?;
    let (value, op, limit) = match test.left().is::<Literal>() {
        true => (test.right(), test.op().swap()?, test.left()),
        false => (test.left(), *test.op(), test.right()),
    };
    let limit = limit.downcast_ref::<Literal>()?.value();
    let value = arguments(value, &COMPARED_BY).first().unwrap_or(value);
    let within_abs = arguments(value, &["abs"]).first();
    let (x, y) = operands(within_abs.unwrap_or(value), schema)?;
    let offset = offset(
        limit,
        &x.data_type(schema).ok()?,
        &y.data_type(schema).ok()?,
    )?;

    let common = offset.data_type();
    let ends = match (op, within_abs.is_some()) {
        (Lt | LtEq, true) => vec![(GtEq, offset.arithmetic_negate().ok()?), (LtEq, offset)],
        // Without `abs`, infinities and NaN can pass the test and fail the bound.
        _ if common == Float64 => return None,
        (Lt | LtEq, false) => vec![(LtEq, offset)],
        (Gt | GtEq, false) => vec![(GtEq, offset)],
        _ => return None,
    };
    let widened = |value: &Expression| -> Expression {
        Arc::new(CastExpr::new(value.clone(), common.clone(), None))
    };
    let mut all: Vec<Expression> = vec![];
    for (op, offset) in ends {
        let sum = BinaryExpr::new(widened(y), Plus, Arc::new(Literal::new(offset)));
        let sum = Arc::new(sum.with_fail_on_overflow(true));
        all.push(Arc::new(BinaryExpr::new(widened(x), op, sum)));
    }
    Some(all)
}

/// Empty unless `expr` calls one of those functions.
fn arguments<'a>(expr: &'a Expression, names: &[&str]) -> &'a [Expression] {
    match expr.downcast_ref::<ScalarFunctionExpr>() {
        Some(call) if names.contains(&call.name()) => call.args(),
        _ => &[],
    }
}

fn operands<'a>(
    difference: &'a Expression,
    schema: &Schema,
) -> Option<(&'a Expression, &'a Expression)> {
    if let [x, y, ..] = arguments(difference, &SUBTRACTIONS) {
        return Some((x, y));
    }
    // DataFusion's own subtraction wraps integers around.
    let binary = difference.downcast_ref::<BinaryExpr>()?;
    let is_float = difference.data_type(schema).ok()? == Float64;
    (is_float && *binary.op() == Minus).then_some((binary.left(), binary.right()))
}

/// The `limit` of a difference, in a type to which both operands are cast in order to add it.
fn offset(limit: &ScalarValue, x: &DataType, y: &DataType) -> Option<ScalarValue> {
    match (x, y, limit) {
        (Decimal128(_, a), Decimal128(_, b), ScalarValue::Decimal128(value, _, scale))
            if a == scale && b == scale =>
        {
            Some(ScalarValue::Decimal128(*value, 38, *scale))
        }
        _ if x != y => None,
        (Timestamp(unit, _), _, ScalarValue::Decimal128(Some(nanos), _, 0)) => {
            let tick: i128 = match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1_000,
                TimeUnit::Nanosecond => 1,
            };
            // The difference is a whole number of ticks, so either way of rounding loses none.
            Some(ScalarValue::Int64(Some(i64::try_from(nanos / tick).ok()?)))
        }
        // A difference that is a little above the limit is rounded to it.
        (Float64, _, ScalarValue::Float64(Some(limit))) if limit.is_finite() => {
            Some(ScalarValue::Float64(Some(limit.next_up())))
        }
        _ if (x.is_integer() || *x == Date32) && limit.data_type().is_integer() => {
            limit.cast_to(&Int64).ok()
        }
        _ => None,
    }
}
