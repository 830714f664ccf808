//! The functions that the engine, its workers and its storage nodes all have.
//!
//! A function travels between them by name, so it may travel only if it is one of these.

use std::sync::{Arc, LazyLock, OnceLock};

use datafusion::execution::{SessionStateBuilder, TaskContext};

static DECLARED: OnceLock<Arc<TaskContext>> = OnceLock::new();

/// Says which functions are built in. The crate that defines them lies above this one.
pub fn declare_built_ins(functions: impl FnOnce() -> Arc<TaskContext>) {
    DECLARED.get_or_init(functions);
}

/// A context with the built-in functions: DataFusion's own, unless others were declared.
pub fn built_ins() -> &'static Arc<TaskContext> {
    static BUILTIN: LazyLock<Arc<TaskContext>> = LazyLock::new(|| {
        SessionStateBuilder::new_with_default_features()
            .build()
            .task_ctx()
    });
    DECLARED.get().unwrap_or_else(|| &BUILTIN)
}
