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
    let scans = scans_of(plan, LakeTable::caches_parsed_files)?;
    let mut lookups = vec![];
    for (scan, table) in &scans {
        lookups.push(table.for_scan(session, scan.projection.as_ref(), &scan.filters));
    }
    with_tables(plan, &scans, try_join_all(lookups).await?)
}

/// Fixes the files of each such table, so that every attempt at the query reads the same.
pub(crate) async fn list_files(plan: &LogicalPlan, session: &dyn Session) -> Result<LogicalPlan> {
    let scans = scans_of(plan, |table| !table.is_scanned())?;
    let mut listings = vec![];
    for (scan, table) in &scans {
        listings.push(table.listed(session, &scan.filters));
    }
    with_tables(plan, &scans, try_join_all(listings).await?)
}

/// The distinct scans of the tables that are wanted.
fn scans_of(
    plan: &LogicalPlan,
    is_wanted: fn(&LakeTable) -> bool,
) -> Result<Vec<(TableScan, LakeTable)>> {
    let mut scans: Vec<(TableScan, LakeTable)> = vec![];
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(source) = source_as_provider(&scan.source)
            && let Some(table) = source.downcast_ref::<LakeTable>()
            && is_wanted(table)
            && !scans.iter().any(|(other, _)| read_the_same(scan, other))
        {
            scans.push((scan.clone(), table.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(scans)
}

/// `plan` with one of `tables` for each of `scans`.
fn with_tables(
    plan: &LogicalPlan,
    scans: &[(TableScan, LakeTable)],
    tables: Vec<LakeTable>,
) -> Result<LogicalPlan> {
    if scans.is_empty() {
        return Ok(plan.clone());
    }
    let found: Vec<_> = tables
        .into_iter()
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
