//! time

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast;

use crate::registry::Functions;

pub(crate) fn register(_: &mut Functions) {}

pub(crate) fn install(_: &mut SessionStateBuilder) {}

/// Rewrites or refuses one node of the syntax tree, before its operands are bound.
pub(crate) fn syntax(_: &mut ast::Expr, _: &ConfigOptions) -> Result<()> {
    Ok(())
}

pub(crate) fn before_coercion(
    expr: Expr,
    _: &DFSchema,
    _: &ConfigOptions,
) -> Result<Transformed<Expr>> {
    Ok(Transformed::no(expr))
}

pub(crate) fn after_coercion(
    expr: Expr,
    _: &DFSchema,
    _: &ConfigOptions,
) -> Result<Transformed<Expr>> {
    Ok(Transformed::no(expr))
}

pub(crate) fn data_type(
    _: &ast::DataType,
) -> Result<Option<datafusion::arrow::datatypes::DataType>> {
    Ok(None)
}
