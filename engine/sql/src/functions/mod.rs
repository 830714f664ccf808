//! Text, patterns, lists, conditionals, window functions and aggregates that are not arithmetic.

mod aggregates;
mod buffered;
mod comparisons;
mod conditionals;
mod kernel;
mod lists;
mod offsets;
mod patterns;
mod regexp;
mod simplifier;
mod text;
mod windows;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::execution::{SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::{Expr, ScalarUDF};
use datafusion::sql::sqlparser::ast;

use self::kernel::Kernel;
use crate::registry::Functions;

fn kernels() -> impl Iterator<Item = &'static Kernel> {
    let modules = [
        comparisons::KERNELS,
        lists::KERNELS,
        regexp::KERNELS,
        text::KERNELS,
    ];
    modules.into_iter().flatten().copied()
}

pub(crate) fn register(functions: &mut Functions) {
    functions.scalar.extend(kernels().map(Kernel::udf));
    functions.window.extend(offsets::functions());
    functions.aggregate.extend(aggregates::functions());
}

pub(crate) fn install(session: &mut SessionStateBuilder) {
    let planners = session.expr_planners().get_or_insert_default();
    planners.insert(0, Arc::new(lists::ListPlanner));
    let rules = &mut session.optimizer().get_or_insert_default().rules;
    simplifier::guard(rules);
}

/// Rewrites or refuses one node of the syntax tree, before its operands are bound.
pub(crate) fn syntax(expr: &mut ast::Expr) -> Result<()> {
    comparisons::quantified(expr)?;
    text::cast(expr)
}

pub(crate) fn before_coercion(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    replaced(expr)
        .transform_data(|expr| text::rewrite(expr, schema))?
        .transform_data(regexp::rewrite)?
        .transform_data(lists::rewrite)?
        .transform_data(|expr| comparisons::rewrite(expr, schema))?
        .transform_data(aggregates::without_idle_clauses)?
        .transform_data(|expr| windows::rewrite(expr, schema))
}

pub(crate) fn after_coercion(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    conditionals::lazy(expr, schema)?
        .transform_data(aggregates::ordered)?
        .transform_data(|expr| Ok(offsets::by_row(expr)))
}

/// A data frame holds DataFusion's function itself, where SQL would have found ours by its name.
fn replaced(expr: Expr) -> Transformed<Expr> {
    static OURS: LazyLock<HashMap<Arc<ScalarUDF>, Arc<ScalarUDF>>> = LazyLock::new(|| {
        let builtin = SessionStateDefaults::default_scalar_functions().into_iter();
        let pairs = builtin.filter_map(|builtin| {
            let ours = kernels().find(|kernel| kernel.name == builtin.name())?;
            Some((builtin, ours.udf()))
        });
        pairs.collect()
    });
    match expr {
        Expr::ScalarFunction(mut call) if OURS.contains_key(&call.func) => {
            call.func = Arc::clone(&OURS[&call.func]);
            Transformed::yes(Expr::ScalarFunction(call))
        }
        expr => Transformed::no(expr),
    }
}
