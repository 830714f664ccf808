//! Adds the planners, rules and functions to a session.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;

use crate::coercion::{coerce_node, lower_node};
use crate::relations::nested_keys::place_nulls;
use crate::rules::analyzer;
use crate::subqueries::UnnestSubqueries;
use crate::types::SqlTypes;
use crate::unbound::{Unbound, correct_joins};
use crate::{built_ins, functions, guards, numbers, time, window_keys};

/// Gives `session` our meaning of SQL. The embedder's own functions, planners and rules stay.
pub fn install(mut session: SessionStateBuilder) -> SessionStateBuilder {
    built_ins::register(&mut session);
    let options = session.config().get_or_insert_default().options_mut();
    // It moves a struct's field below an alias, and then takes the stored column for the computed one of its name.
    options.optimizer.enable_leaf_expression_pushdown = false;
    // It fails a query for `x IS TRUE` below an aggregate, which only the physical plan takes for nullable.
    options.execution.skip_physical_aggregate_schema_check = true;
    // An interleaved union fails once a later rule partitions its inputs differently.
    options.optimizer.prefer_existing_union = true;

    let embedders = session.type_planner().take();
    *session.type_planner() = Some(Arc::new(SqlTypes { embedders }));

    let rules = &mut session.analyzer().get_or_insert_default().rules;
    rules.insert(0, analyzer("nearside_unbound_queries", correct_joins));
    rules.insert(1, Arc::new(UnnestSubqueries));
    rules.insert(2, analyzer("nearside_coercion", coerce_node));
    rules.insert(3, analyzer("nearside_nested_keys", place_nulls));
    rules.push(analyzer("nearside_after_coercion", lower_node));

    session
        .expr_planners()
        .get_or_insert_default()
        .push(Arc::new(Unbound));
    session
        .relation_planners()
        .get_or_insert_default()
        .push(Arc::new(Unbound));

    numbers::install(&mut session);
    time::install(&mut session);
    functions::install(&mut session);
    let rules = &mut session.analyzer().get_or_insert_default().rules;
    rules.push(analyzer("nearside_window_keys", window_keys::compute_below));
    guards::install(&mut session.optimizer().get_or_insert_default().rules);
    session
}
