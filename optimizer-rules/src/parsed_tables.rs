//! Hands a table of CSV, JSON, Arrow, ORC or Avro to our scan, if the cache has what a query needs.
//!
//! ```text
//! before                             after
//!   TableScan: files to be parsed      TableScan: a table of their cached columns
//! ```

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{LogicalPlan, TableScan};
use futures::future::try_join_all;
use nearside_physical_plans::LakeTable;

pub(crate) async fn find_in_cache(
    plan: &LogicalPlan,
    session: &dyn Session,
) -> Result<LogicalPlan> {
    let mut scans: Vec<(TableScan, LakeTable)> = vec![];
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(source) = source_as_provider(&scan.source)
            && let Some(table) = source.downcast_ref::<LakeTable>()
            && table.caches_parsed_files()
            && !scans.iter().any(|(other, _)| read_the_same(scan, other))
        {
            scans.push((scan.clone(), table.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if scans.is_empty() {
        return Ok(plan.clone());
    }

    let mut lookups = vec![];
    for (scan, table) in &scans {
        lookups.push(table.for_scan(session, scan.projection.as_ref(), &scan.filters));
    }
    let found = try_join_all(lookups).await?.into_iter();
    let found: Vec<_> = found
        .map(|table| provider_as_source(Arc::new(table)))
        .collect();

    let replaced = plan.clone().transform_up_with_subqueries(|node| {
        let LogicalPlan::TableScan(mut scan) = node else {
            return Ok(Transformed::no(node));
        };
        let mut known = scans.iter();
        let Some(number) = known.position(|(other, _)| read_the_same(&scan, other)) else {
            return Ok(Transformed::no(LogicalPlan::TableScan(scan)));
        };
        scan.source = found[number].clone();
        Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
    });
    Ok(replaced?.data)
}

/// Two tables of one location may parse it differently.
fn read_the_same(a: &TableScan, b: &TableScan) -> bool {
    let table = |scan: &TableScan| source_as_provider(&scan.source).ok();
    let same_table = || (table(a).zip(table(b))).is_some_and(|(a, b)| Arc::ptr_eq(&a, &b));
    a.projection == b.projection && a.filters == b.filters && same_table()
}
