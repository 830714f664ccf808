//! One of DataFusion's optimizer rules, run only through a function of ours.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

pub(crate) type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// Gets a node and DataFusion's rule.
type Guard = fn(LogicalPlan, &Rule, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

/// Puts `guard` around each rule of the kind of `builtin`.
pub(crate) fn guard(rules: &mut [Rule], builtin: &dyn OptimizerRule, guard: Guard) {
    for rule in rules
        .iter_mut()
        .filter(|rule| rule.name() == builtin.name())
    {
        *rule = Arc::new(GuardedRule {
            builtin: rule.clone(),
            guard,
        });
    }
}

#[derive(Debug)]
struct GuardedRule {
    builtin: Rule,
    guard: Guard,
}

impl OptimizerRule for GuardedRule {
    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.builtin.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        nearside_operators::check_cancelled()?;
        (self.guard)(plan, &self.builtin, config)
    }
}
