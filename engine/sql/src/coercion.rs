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

use crate::{built_ins, correlation, functions, numbers, plans, time, uuids, varying_lists};

/// Rewrites one node of an expression, whose operands are done. A second call changes nothing.
type Step = fn(Expr, &DFSchema, &ConfigOptions) -> Result<Expr>;

/// One node with its operands in the types that it takes. This step may change the node's type.
pub(crate) fn coerced(mut expr: Expr, schema: &DFSchema, config: &ConfigOptions) -> Result<Expr> {
    built_ins::use_ours(&mut expr);
    uuids::read_literals(&mut expr, schema)?;
    functions::before_coercion(&mut expr, schema)?;
    time::before_coercion(&mut expr, schema, config)?;
    numbers::before_coercion(&mut expr, schema)?;
    // A subquery's comparison is coerced once it is a join's condition.
    if correlation::subquery_of(&expr).is_some() {
        return Ok(expr);
    }
    Ok(TypeCoercionRewriter::new(schema).f_up(expr)?.data)
}

/// One node as it runs. This step keeps the node's type, and sees the casts that coercion added.
fn lowered(mut expr: Expr, schema: &DFSchema, config: &ConfigOptions) -> Result<Expr> {
    time::after_coercion(&mut expr, schema, config)?;
    numbers::after_coercion(&mut expr, schema)?;
    // After those, because it renames aggregates that they know by name.
    functions::after_coercion(&mut expr, schema)?;
    varying_lists::compare(&mut expr)?;
    Ok(expr)
}

/// Runs before DataFusion's own coercion.
pub(crate) fn coerce_node(node: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let schema = input_schema(&node)?;
    let node = rewrite_node(node, &schema, config, coerced)?;
    let node = TypeCoercionRewriter::new(&schema).coerce_plan(node)?;
    node.recompute_schema()
}

/// Runs after DataFusion's own coercion.
pub(crate) fn lower_node(node: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let schema = input_schema(&node)?;
    rewrite_node(node, &schema, config, lowered)?.recompute_schema()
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
    let rewrite = |expr: Expr| step(expr, schema, config).map(Transformed::yes);
    Ok(plans::keeping_names(node, |expr| expr.transform_up(rewrite))?.data)
}
