//! The functions that every session, worker and storage node has.

use std::sync::{Arc, LazyLock};

use datafusion::common::Result;
use datafusion::execution::{FunctionRegistry, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::Expr;

use crate::registry::Functions;
use crate::{fields, functions, numbers, only_value, time};

pub(crate) fn register(session: &mut SessionStateBuilder) {
    let mut ours = Functions::default();
    ours.scalar
        .extend([fields::get_field(), only_value::function()]);
    numbers::register(&mut ours);
    time::register(&mut ours);
    functions::register(&mut ours);
    ours.register(session);
}

/// A context with the functions that every session, worker and storage node has.
pub fn built_ins() -> Arc<TaskContext> {
    static CONTEXT: LazyLock<Arc<TaskContext>> = LazyLock::new(|| {
        let mut session = SessionStateBuilder::new_with_default_features();
        register(&mut session);
        session.build().task_ctx()
    });
    CONTEXT.clone()
}

/// A call that a rewrite makes. It must not reach an embedder's function of that name.
pub(crate) fn scalar(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    Ok(built_ins().udf(name)?.call(arguments))
}

pub(crate) fn aggregate(name: &str, argument: Expr) -> Result<Expr> {
    Ok(built_ins().udaf(name)?.call(vec![argument]))
}

pub(crate) fn window(name: &str) -> Result<Expr> {
    Ok(built_ins().udwf(name)?.call(vec![]))
}
