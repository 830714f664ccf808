//! Keeps `CASE` and `COALESCE` from computing a branch that is not taken.
//!
//! DataFusion's simplifier turns a boolean `CASE WHEN` into `AND` and `OR`, which compute both
//! sides. It leaves `CASE TRUE WHEN` alone.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, Operator, lit};

pub(super) fn lazy(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_boolean = |expr: &Expr| {
        expr.get_type(schema)
            .is_ok_and(|it| it == DataType::Boolean)
    };
    let mut case = match expr {
        Expr::Case(case) if case.expr.is_none() => {
            // A comparison with a CASE of any type is moved into its branches.
            let guarded = case
                .when_then_expr
                .iter()
                .skip(1)
                .any(|(when, _)| can_fail(when));
            let thens = case.when_then_expr.iter().map(|(_, then)| then);
            let mut results = thens.chain(&case.else_expr);
            if !guarded && !results.any(|result| is_boolean(result) && can_fail(result)) {
                return Ok(Transformed::no(Expr::Case(case)));
            }
            case
        }
        Expr::ScalarFunction(mut call)
            if matches!(call.name(), "coalesce" | "nvl")
                && call.args.iter().all(is_boolean)
                && call.args.iter().skip(1).any(can_fail) =>
        {
            let last = call.args.pop().map(Box::new);
            let branch = |arg: Expr| (Box::new(arg.clone().is_not_null()), Box::new(arg));
            Case::new(None, call.args.into_iter().map(branch).collect(), last)
        }
        expr => return Ok(Transformed::no(expr)),
    };
    case.expr = Some(Box::new(lit(true)));
    Ok(Transformed::yes(Expr::Case(case)))
}

fn can_fail(expr: &Expr) -> bool {
    let fails = expr.exists(|node| {
        Ok(match node {
            Expr::BinaryExpr(binary) => {
                binary.op.is_numerical_operators() || binary.op == Operator::IntegerDivide
            }
            Expr::Cast(cast) => cast.expr.any_column_refs(),
            Expr::ScalarFunction(_) | Expr::HigherOrderFunction(_) => true,
            _ => false,
        })
    });
    fails.unwrap_or(true)
}
