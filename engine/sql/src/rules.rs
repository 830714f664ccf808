//! Analyzer and optimizer rules that are one function of a node, applied from the leaves up.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, OptimizerConfig, OptimizerRule};
use nearside_operators::check_cancelled;

type Analyze = fn(LogicalPlan, &ConfigOptions) -> Result<LogicalPlan>;
type Optimize = fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>;

pub(crate) fn analyzer(name: &'static str, rewrite: Analyze) -> Arc<NodeRule<Analyze>> {
    Arc::new(NodeRule { name, rewrite })
}

pub(crate) fn optimizer(name: &'static str, rewrite: Optimize) -> Arc<NodeRule<Optimize>> {
    Arc::new(NodeRule { name, rewrite })
}

#[derive(Debug)]
pub(crate) struct NodeRule<F> {
    name: &'static str,
    rewrite: F,
}

impl AnalyzerRule for NodeRule<Analyze> {
    fn name(&self) -> &str {
        self.name
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |node| {
            check_cancelled()?;
            (self.rewrite)(node, config).map(Transformed::yes)
        };
        Ok(plan.transform_up_with_subqueries(rewrite)?.data)
    }
}

impl OptimizerRule for NodeRule<Optimize> {
    fn name(&self) -> &str {
        self.name
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        check_cancelled()?;
        (self.rewrite)(plan)
    }
}
