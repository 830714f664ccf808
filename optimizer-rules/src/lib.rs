//! Nearside's planning decisions.
//!
//! DataFusion's rules are synchronous, so they cannot sample. The query planner
//! gathers footers and samples first, and decides what is pushed to a storage
//! node. Each scan carries its estimates into the physical plan, where columns
//! are numbered rather than named, and there pure rules order the joins and
//! place the key filters.
//!
//! This crate is a part of `nearside`, which is the supported interface.

mod barriers;
mod build_strings;
mod common_subplans;
mod distinct;
mod early_filter;
mod estimate;
mod fast_paths;
mod function_scans;
mod gather;
mod join_order;
mod key_filters;
mod limit_fences;
mod limiting_score;
mod materialize;
mod name_guard;
mod options;
mod planner;
mod reduce_at_node;
mod show_estimates;
mod spilling_joins;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;

pub use gather::{filters_by_location, plan_scans};
pub use materialize::Materialize;
pub use options::{Options, Pushdown};
pub use spilling_joins::most_input_bytes;

/// Adds the planner, the physical rules and the `nearside.*` options to a session.
pub fn install(mut session: SessionStateBuilder, pushdown: Pushdown) -> SessionStateBuilder {
    let config = session.config().get_or_insert_default().options_mut();
    config.extensions.insert(options::Prefixed(Options {
        pushdown,
        ..Options::default()
    }));
    // Our scan takes key filters instead. These follow columns by name and mishandle NULL keys.
    config.optimizer.enable_join_dynamic_filter_pushdown = false;

    let rules = &mut session.physical_optimizers().get_or_insert_default().rules;
    for rule in rules
        .iter_mut()
        .filter(|rule| rule.name().starts_with("FilterPushdown"))
    {
        *rule = Arc::new(name_guard::UnlessNamesRepeat(rule.clone()));
    }
    // After DataFusion has chosen build sides and moved filters, so that our
    // choices stand, and before the repartitioning that depends on them.
    let requirements = rules
        .iter()
        .position(|rule| rule.name() == "EnsureRequirements");
    rules.insert(requirements.unwrap_or(0), Arc::new(limit_fences::AddFences));
    rules.push(Arc::new(limit_fences::RemoveFences));
    rules.insert(
        requirements.unwrap_or(0),
        Arc::new(spilling_joins::SpillingJoins),
    );
    rules.insert(requirements.unwrap_or(0), Arc::new(barriers::Barriers));
    rules.insert(requirements.unwrap_or(0), Arc::new(join_order::JoinOrder));
    rules.push(Arc::new(build_strings::BuildStrings));
    rules.push(Arc::new(key_filters::KeyFilters));
    rules.push(Arc::new(reduce_at_node::ReduceAtNode));
    rules.push(Arc::new(fast_paths::FastPaths));

    let inner = session.query_planner().take();
    session
        .with_analyzer_rule(Arc::new(function_scans::NameFunctionScans))
        .with_query_planner(Arc::new(planner::Planner { inner }))
}
