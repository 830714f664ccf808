//! Keeps a condition such as `random() < 0.1` where it was written.
//!
//! It names no column, so DataFusion would push it below an aggregation or a window, which would
//! then count a sample of their rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

pub(super) fn guard(rules: &mut [Arc<dyn OptimizerRule + Send + Sync>]) {
    for rule in rules {
        if rule.name() == PushDownFilter::new().name() {
            *rule = Arc::new(Guarded(Arc::clone(rule)));
        }
    }
}

#[derive(Debug)]
struct Guarded(Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let (mut below, mut conditions) = (&plan, Vec::new());
        while let LogicalPlan::Filter(filter) = below {
            conditions.extend(split_conjunction(&filter.predicate));
            below = &filter.input;
        }
        if !conditions.iter().any(|condition| condition.is_volatile()) {
            return self.0.rewrite(plan, config);
        }
        // The other conditions get a filter of their own, which the rule visits next.
        let (volatile, stable): (Vec<Expr>, Vec<Expr>) =
            conditions.into_iter().cloned().partition(Expr::is_volatile);
        let mut split = below.clone();
        for predicate in [stable, volatile].into_iter().filter_map(conjunction) {
            split = LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(split))?);
        }
        let changed = split != plan;
        Ok(Transformed::new_transformed(split, changed))
    }
}
