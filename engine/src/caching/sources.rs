//! A catalog's tables are reached with its credentials, which a session's locations say nothing about.

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use nearside_physical_plans::LakeTable;

use crate::time_travel::History;

/// Whether a table's location is a path or a URL. A catalog's table has a name there, with spaces.
pub(super) fn is_place(location: &str) -> bool {
    let scheme = location.split_once("://").map(|(scheme, _)| scheme);
    location.starts_with('/') || scheme.is_some_and(|scheme| !scheme.contains(' '))
}

fn lake_table(source: &dyn TableProvider) -> Option<&LakeTable> {
    match source.downcast_ref::<History>() {
        Some(history) => history.table.downcast_ref(),
        None => source.downcast_ref(),
    }
}

/// Fails if `plan` reads a table that another server with the same locations might be denied.
pub(super) fn check_shareable(plan: &LogicalPlan) -> Result<()> {
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(source) = source_as_provider(&scan.source)
            && let Some(table) = lake_table(source.as_ref())
            && !is_place(table.location())
        {
            return plan_err!(
                "a server cannot keep a result from {}, since servers without that catalog would see it; \
                 use CREATE TABLE ... AS",
                table.location()
            );
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}
