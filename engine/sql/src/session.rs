//! Adds the planners, rules and functions to a session.

use std::sync::Arc;

use datafusion::execution::{SessionStateBuilder, TaskContext};

use crate::coercion::{AfterCoercion, Coercion};
use crate::registry::Functions;
use crate::types::Types;
use crate::{functions, numbers, time};

/// Gives `session` our meaning of SQL. The embedder's own functions, planners and rules stay.
pub fn install(mut session: SessionStateBuilder) -> SessionStateBuilder {
    let mut ours = Functions::default();
    numbers::register(&mut ours);
    time::register(&mut ours);
    functions::register(&mut ours);
    ours.register(&mut session);

    let embedders = session.type_planner().take();
    *session.type_planner() = Some(Arc::new(Types { embedders }));

    let rules = &mut session.analyzer().get_or_insert_default().rules;
    rules.insert(0, Arc::new(Coercion));
    rules.push(Arc::new(AfterCoercion));

    numbers::install(&mut session);
    time::install(&mut session);
    functions::install(&mut session);
    session
}

/// A context with the functions that every session, worker and storage node has.
pub fn built_ins() -> Arc<TaskContext> {
    install(SessionStateBuilder::new_with_default_features())
        .build()
        .task_ctx()
}
