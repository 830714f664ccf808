//! Every physical rule of ours, in the order in which they run.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, config_datafusion_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::limit_pushdown_past_window::LimitPushPastWindows;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_optimizer::topk_aggregation::TopKAggregation;

use crate::barriers::place_barriers;
use crate::build_strings::compact_build_strings;
use crate::fast_paths::add_fast_paths;
use crate::filter_guard::misleads_filter_pushdown;
use crate::function_scans::NameFunctionScans;
use crate::join_order::order_joins;
use crate::key_filters::place_key_filters;
use crate::limit_fences::{add_fences, remove_fences};
use crate::limit_guards::{misleads_top_k, misleads_window_limit};
use crate::options::Options;
use crate::plan_tree::Plan;
use crate::projection_guard::misleads_projection_pushdown;
use crate::range_joins::move_ranges_into_joins;
use crate::reduce_at_node::reduce_at_node;
use crate::top_k_scans::bound_scans;
use crate::whole_partitions::use_whole_partitions;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
type Rewrite = fn(Plan, &ConfigOptions) -> Result<Plan>;
type Test = fn(&Plan) -> Result<bool>;

/// Adds the rules and the `nearside.*` options to a session.
pub fn install(mut session: SessionStateBuilder, options: Options) -> Result<SessionStateBuilder> {
    let config = session.config().get_or_insert_default().options_mut();
    options.store_in(config);
    // Our scan takes key filters instead. These follow columns by name and mishandle NULL keys.
    config.optimizer.enable_join_dynamic_filter_pushdown = false;

    let rules = &mut session.physical_optimizers().get_or_insert_default().rules;
    *rules = around(rules.drain(..).map(guarded).collect())?;
    Ok(session.with_analyzer_rule(Arc::new(NameFunctionScans)))
}

fn around(mut rules: Vec<Rule>) -> Result<Vec<Rule>> {
    // After DataFusion has chosen build sides and moved filters, so that our choices stand,
    // and before it places the repartitions and sorts that depend on them.
    let early = [
        named("nearside_join_order", order_joins),
        named("nearside_barriers", place_barriers),
        named("nearside_add_limit_fences", add_fences),
    ];
    // On the plan that will run.
    let last = [
        named("nearside_whole_partitions", use_whole_partitions),
        named("nearside_remove_limit_fences", remove_fences),
        named("nearside_range_joins", move_ranges_into_joins),
        named("nearside_top_k_scans", bound_scans),
        named("nearside_build_strings", compact_build_strings),
        named("nearside_key_filters", place_key_filters),
        named("nearside_reduce_at_node", reduce_at_node),
        named("nearside_fast_paths", add_fast_paths),
    ];
    let requirements = EnsureRequirements::new();
    let place = rules.iter().position(|it| it.name() == requirements.name());
    let place = place.ok_or_else(|| {
        config_datafusion_err!("Nearside needs DataFusion's rule {}", requirements.name())
    })?;
    rules.splice(place..place, early);
    rules.extend(last);
    Ok(rules)
}

/// `rewrite` as a rule, which `EXPLAIN VERBOSE` shows under `name`.
pub(crate) fn named(name: &'static str, rewrite: Rewrite) -> Rule {
    Arc::new(Named { name, rewrite })
}

#[derive(Debug)]
struct Named {
    name: &'static str,
    rewrite: Rewrite,
}

impl PhysicalOptimizerRule for Named {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        (self.rewrite)(plan, config)
    }

    fn name(&self) -> &str {
        self.name
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// DataFusion's rules that are left out of the plans that they would get wrong.
fn guards() -> [(Rule, Test); 5] {
    let late_filters = FilterPushdown::new_post_optimization();
    let projections = ProjectionPushdown::new();
    [
        (Arc::new(FilterPushdown::new()), misleads_filter_pushdown),
        (Arc::new(late_filters), misleads_filter_pushdown),
        (Arc::new(projections), misleads_projection_pushdown),
        (Arc::new(TopKAggregation::new()), misleads_top_k),
        (Arc::new(LimitPushPastWindows::new()), misleads_window_limit),
    ]
}

fn guarded(rule: Rule) -> Rule {
    let mut guards = guards().into_iter();
    match guards.find(|(kind, _)| kind.name() == rule.name()) {
        Some((_, is_wrong_for)) => Arc::new(Guarded { rule, is_wrong_for }),
        None => rule,
    }
}

#[derive(Debug)]
struct Guarded {
    rule: Rule,
    is_wrong_for: Test,
}

impl PhysicalOptimizerRule for Guarded {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        match (self.is_wrong_for)(&plan)? {
            true => Ok(plan),
            false => self.rule.optimize(plan, config),
        }
    }

    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        self.rule.schema_check()
    }
}

#[cfg(test)]
mod tests {
    use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

    use super::*;

    #[test]
    fn each_guarded_rule_is_one_of_the_defaults() {
        let defaults = PhysicalOptimizer::new().rules;
        for (kind, _) in guards() {
            let is_there = defaults.iter().any(|rule| rule.name() == kind.name());
            assert!(is_there, "{}", kind.name());
        }
    }

    #[test]
    fn a_list_without_a_place_for_our_rules_is_refused() {
        assert!(around(PhysicalOptimizer::new().rules).is_ok());
        let refusal = around(vec![]).unwrap_err().to_string();
        assert!(refusal.contains("EnsureRequirements"), "{refusal}");
    }
}
