//! One of DataFusion's optimizer rules, run only through a function of ours.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

pub(crate) type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// Gets a node and the stock rule.
type Guard = fn(LogicalPlan, &Rule, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

/// Puts `guard` around each rule of the kind of `stock`.
pub(crate) fn guard(rules: &mut [Rule], stock: &dyn OptimizerRule, guard: Guard) {
    for rule in rules.iter_mut().filter(|rule| rule.name() == stock.name()) {
        *rule = Arc::new(GuardedRule {
            stock: rule.clone(),
            guard,
        });
    }
}

#[derive(Debug)]
struct GuardedRule {
    stock: Rule,
    guard: Guard,
}

impl OptimizerRule for GuardedRule {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.stock.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        (self.guard)(plan, &self.stock, config)
    }
}
