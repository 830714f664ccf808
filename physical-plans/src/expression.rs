//! What may safely be done with an expression.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

/// The function that gives all NaNs the same bits, and both zeros. It changes no value.
pub const CANONICAL_FLOATS: &str = "nearside_canonical";

/// Built-in functions that give a value for every input.
const TOTAL_FUNCTIONS: [&str; 10] = [
    "character_length",
    "coalesce",
    "contains",
    "ends_with",
    "lower",
    CANONICAL_FLOATS,
    "nearside_try_cast",
    "starts_with",
    "upper",
    "btrim",
];

/// Whether some row might make `expr` raise an error, or it is not known to be pure.
///
/// Such an expression must never see a row that the plan as written would have
/// removed first: `d <> 0 AND n / d > 1` may not be reordered.
pub fn can_fail(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    !is_total(expr, schema) || expr.children().iter().any(|child| can_fail(child, schema))
}

fn is_total(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    use Operator::*;
    if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        return match binary.op() {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or | IsDistinctFrom | IsNotDistinctFrom => {
                true
            }
            Plus | Minus | Multiply | Divide => expr
                .data_type(schema)
                .is_ok_and(|result| result.is_floating()),
            _ => false,
        };
    }
    if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        let from = cast.expr().data_type(schema);
        return from.is_ok_and(|from| cast_always_succeeds(&from, cast.cast_type()));
    }
    if let Some(like) = expr.downcast_ref::<LikeExpr>() {
        return like.pattern().is::<Literal>();
    }
    if let Some(function) = expr.downcast_ref::<ScalarFunctionExpr>() {
        if let ("nearside_cast", [operand, _]) = (function.name(), function.args()) {
            let from = operand.data_type(schema);
            return from.is_ok_and(|from| cast_always_succeeds(&from, function.return_type()));
        }
        return TOTAL_FUNCTIONS.contains(&function.name());
    }
    expr.is::<Column>()
        || expr.is::<Literal>()
        || expr.is::<InListExpr>()
        || expr.is::<IsNullExpr>()
        || expr.is::<IsNotNullExpr>()
        || expr.is::<NotExpr>()
        || expr.is::<CaseExpr>()
        || expr.is::<TryCastExpr>()
}

fn cast_always_succeeds(from: &DataType, to: &DataType) -> bool {
    let whole_digits = |data_type: &DataType| match data_type {
        DataType::Decimal128(precision, scale) => Some((*precision as i32 - *scale as i32, *scale)),
        DataType::Int8 | DataType::UInt8 => Some((3, 0)),
        DataType::Int16 | DataType::UInt16 => Some((5, 0)),
        DataType::Int32 | DataType::UInt32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::UInt64 => Some((20, 0)),
        _ => None,
    };
    let wider_decimal = matches!(to, DataType::Decimal128(..))
        && whole_digits(from)
            .zip(whole_digits(to))
            .is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1);
    keeps_key_values(from, to) || wider_decimal || (from.is_numeric() && to == &DataType::Float64)
}

/// Whether a cast leaves every value the same integer or the same bytes, so
/// that a key filter on its result also holds for its input.
pub fn keeps_key_values(from: &DataType, to: &DataType) -> bool {
    let wider_integer = from.is_integer()
        && to.is_integer()
        && from.primitive_width() < to.primitive_width()
        && (from.is_unsigned_integer() || to.is_signed_integer());
    from == to || wider_integer || (from.is_string() && to.is_string())
}
