//! Gives each operator, cast and call its types and its meaning.
//!
//! The binder takes the first step as it goes, so that a statement's columns are known before it
//! runs. The analyzer takes it again for data frames, and once parameters have their values.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use crate::{correlation, fields, functions, numbers, plans, time, varying_lists};

/// Rewrites one node of an expression, whose operands are done. A second call changes nothing.
type Step = fn(Expr, &DFSchema, &ConfigOptions) -> Result<Transformed<Expr>>;

/// One node with its operands in the types that it takes. This step may change the node's type.
pub(crate) fn coerced(
    expr: Expr,
    schema: &DFSchema,
    config: &ConfigOptions,
) -> Result<Transformed<Expr>> {
    fields::before_coercion(expr)
        .transform_data(|expr| functions::before_coercion(expr, schema))?
        .transform_data(|expr| time::before_coercion(expr, schema, config))?
        .transform_data(|expr| numbers::before_coercion(expr, schema))?
        .transform_data(|expr| match expr {
            // A subquery's comparison is coerced once it is a join's condition.
            expr if correlation::subquery_of(&expr).is_some() => Ok(Transformed::no(expr)),
            expr => TypeCoercionRewriter::new(schema).f_up(expr),
        })
}

/// One node as it runs. This step keeps the node's type, and sees the casts that coercion added.
fn lowered(expr: Expr, schema: &DFSchema, config: &ConfigOptions) -> Result<Transformed<Expr>> {
    time::after_coercion(expr, schema, config)?
        .transform_data(|expr| numbers::after_coercion(expr, schema))?
        // After those, because it renames aggregates that they know by name.
        .transform_data(|expr| functions::after_coercion(expr, schema))?
        .transform_data(varying_lists::compared)
}

/// Runs before DataFusion's own coercion.
pub(crate) fn coerce_node(
    node: LogicalPlan,
    config: &ConfigOptions,
) -> Result<Transformed<LogicalPlan>> {
    let schema = input_schema(&node)?;
    let node = rewrite_node(node, &schema, config, coerced)?;
    let node = TypeCoercionRewriter::new(&schema).coerce_plan(node)?;
    node.recompute_schema().map(Transformed::yes)
}

/// Runs after DataFusion's own coercion.
pub(crate) fn lower_node(
    node: LogicalPlan,
    config: &ConfigOptions,
) -> Result<Transformed<LogicalPlan>> {
    let schema = input_schema(&node)?;
    let node = rewrite_node(node, &schema, config, lowered)?;
    node.recompute_schema().map(Transformed::yes)
}

/// The columns that the expressions of `node` may name.
fn input_schema(node: &LogicalPlan) -> Result<DFSchema> {
    match node {
        LogicalPlan::TableScan(scan) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())
        }
        _ => Ok(merge_schema(&node.inputs())),
    }
}

fn rewrite_node(
    node: LogicalPlan,
    schema: &DFSchema,
    config: &ConfigOptions,
    step: Step,
) -> Result<LogicalPlan> {
    let rewrite = |expr: Expr| expr.transform_up(|expr| step(expr, schema, config));
    Ok(plans::keeping_names(node, rewrite)?.data)
}
