//! Gives each call of a table function a name of its own.
//!
//! DataFusion compares scans by name and columns, and runs equal subqueries once. So this gave 2, 2:
//!
//! ```text
//! SELECT (SELECT count(*) FROM range(2)), (SELECT count(*) FROM range(3))
//!
//! before                  after
//!   TableScan: range()      TableScan: range()
//!   TableScan: range()      SubqueryAlias: range()
//!                             TableScan: range() 2
//! ```

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, TableReference};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableSource, UNNAMED_TABLE};
use datafusion::optimizer::AnalyzerRule;

#[derive(Debug)]
pub(crate) struct NameFunctionScans;

impl AnalyzerRule for NameFunctionScans {
    fn name(&self) -> &str {
        "name_function_scans"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut sources: Vec<Arc<dyn TableSource>> = vec![];
        let named = plan.transform_up_with_subqueries(|node| {
            let scan = match node {
                LogicalPlan::TableScan(scan) if is_shared(&scan.table_name) => scan,
                other => return Ok(Transformed::no(other)),
            };
            let known = sources
                .iter()
                .position(|known| Arc::ptr_eq(known, &scan.source));
            let number = known.unwrap_or_else(|| {
                sources.push(scan.source.clone());
                sources.len() - 1
            });
            // An optimized plan's filters name the scan.
            if number == 0 || !scan.filters.is_empty() {
                return Ok(Transformed::no(LogicalPlan::TableScan(scan)));
            }
            let own = TableReference::bare(format!("{} {}", scan.table_name.table(), number + 1));
            let renamed = LogicalPlanBuilder::scan_with_filters_fetch(
                own,
                scan.source,
                scan.projection,
                vec![],
                scan.fetch,
            )?;
            Ok(Transformed::yes(renamed.alias(scan.table_name)?.build()?))
        });
        Ok(named?.data)
    }
}

/// A `DataFrame` that is made from a provider has no name either.
fn is_shared(name: &TableReference) -> bool {
    name.table().ends_with("()") || name.table() == UNNAMED_TABLE
}
