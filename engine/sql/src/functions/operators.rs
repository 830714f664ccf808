//! The operators that DataFusion parses but does not compute: `//`, and those of JSON.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::json;
use crate::numbers;

/// Comes after the embedder's planners.
#[derive(Debug)]
pub(super) struct OperatorPlanner;

impl ExprPlanner for OperatorPlanner {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        if expr.op == BinaryOperator::DuckIntegerDivide {
            return integer_division(expr.left, expr.right, schema).map(PlannerResult::Planned);
        }
        Ok(match json::operator(&expr.op, &expr.right) {
            Some(call) => PlannerResult::Planned(call(vec![expr.left, expr.right])),
            None => PlannerResult::Original(expr),
        })
    }
}

/// It is `/`, but a decimal without places counts as an integer, because a sum of integers is one.
fn integer_division(left: Expr, right: Expr, schema: &DFSchema) -> Result<Expr> {
    let name = format!("{} // {}", left.schema_name(), right.schema_name());
    let is_whole = |own: &DataType| {
        own.is_integer()
            || own.is_null()
            || matches!(own, DataType::Decimal128(_, 0) | DataType::Decimal256(_, 0))
    };
    let types = [left.get_type(schema)?, right.get_type(schema)?];
    let quotient = match types.iter().all(is_whole) && types.iter().any(DataType::is_decimal) {
        true => numbers::quotient(left, right),
        false => left / right,
    };
    Ok(quotient.alias(name))
}
