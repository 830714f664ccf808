//! Computes a repeated subplan once.
//!
//! ```text
//! WITH revenue AS (SELECT s, sum(x) AS total FROM sales GROUP BY s)
//! SELECT * FROM revenue WHERE total = (SELECT max(total) FROM revenue)
//!
//! before                          after
//!   Filter                          Filter
//!     Aggregate <- sales              SharedExec: subplan=#1
//!     max <- Aggregate <- sales       max <- SharedExec: subplan=#1
//! ```
//!
//! A shared result is held whole and takes no key filters from its readers.
//! So it pays only where an aggregate leaves far less than went into it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};
use nearside_operators::{SharedTable, as_subplan};
use nearside_physical_plans::{LakeTable, PlannedScan};

use crate::estimate::Estimate;
use crate::plan_tree::Plan;
use crate::{Materialize, Options};

type Planner = dyn QueryPlanner + Send + Sync;

const MAX_HELD_ROWS: f64 = 10e6;
const MIN_COST_PER_HELD_ROW: f64 = 4.0;

/// A subplan that has been taken out of a query.
pub struct Subplan {
    /// It may read the subplans that come before it.
    pub plan: LogicalPlan,
    /// What is scanned in its places.
    pub reader: Arc<dyn TableSource>,
    /// Whether a second run could give other rows.
    pub is_required: bool,
    /// An estimate.
    pub rows: f64,
}

/// The shared subplans of a whole query.
struct Sharing {
    subplans: Vec<Subplan>,
    numbered: usize,
    max_rows: f64,
}

/// The physical plan that `planner` makes of `plan`, with each shared subplan in it once.
pub async fn plan_sharing(
    plan: LogicalPlan,
    planner: &Planner,
    session: &dyn Session,
) -> Result<Plan> {
    let (plan, _) = share_subplans(plan, planner, session, MAX_HELD_ROWS).await?;
    planner.create_physical_plan(&plan, session).await
}

/// `plan` with readers in the place of its shared subplans, and those. One that is expected to
/// have over `max_rows` is shared only if it must be.
pub async fn share_subplans(
    plan: LogicalPlan,
    planner: &Planner,
    session: &dyn Session,
    max_rows: f64,
) -> Result<(LogicalPlan, Vec<Subplan>)> {
    let mut sharing = Sharing {
        subplans: vec![],
        numbered: 0,
        max_rows,
    };
    let mut plan = share_materialized(plan, planner, session, &mut sharing).await?;
    if Options::of(session.config_options()).common_subplans {
        plan = share(plan, planner, session, &mut sharing).await?;
    }
    Ok((plan, sharing.subplans))
}

async fn share(
    mut plan: LogicalPlan,
    planner: &Planner,
    session: &dyn Session,
    sharing: &mut Sharing,
) -> Result<LogicalPlan> {
    let mut declined = vec![];
    while let Some(repeated) = largest_repeat(&plan, &declined)? {
        let before = sharing.subplans.len();
        let body = Box::pin(share(repeated.plan.clone(), planner, session, sharing)).await?;
        let physical = planner.create_physical_plan(&body, session).await?;
        let Estimate { rows, cost, .. } = Estimate::of(&physical);
        if rows > sharing.max_rows || cost.total() < rows * MIN_COST_PER_HELD_ROW {
            sharing.subplans.truncate(before);
            declined.push(repeated);
            continue;
        }

        let reader = sharing.add(&body, physical, false);
        let replace = |node: LogicalPlan| match node == repeated.plan
            && tables_of(&node)?.as_ref() == Some(&repeated.tables)
        {
            true => Ok(Transformed::yes(reader.clone())),
            false => Ok(Transformed::no(node)),
        };
        plan = plan.transform_down_with_subqueries(replace)?.data;
    }
    Ok(plan)
}

/// Shares what must be computed once, whatever it costs.
async fn share_materialized(
    mut plan: LogicalPlan,
    planner: &Planner,
    session: &dyn Session,
    sharing: &mut Sharing,
) -> Result<LogicalPlan> {
    while let Some(innermost) = Materialize::innermost(&plan)? {
        let physical = planner
            .create_physical_plan(innermost.input(), session)
            .await?;
        let reader = sharing.add(innermost.input(), physical, true);
        let replace = |node: LogicalPlan| match Materialize::of(&node) {
            Some(copy) if copy.is_copy_of(&innermost) => Ok(Transformed::yes(reader.clone())),
            _ => Ok(Transformed::no(node)),
        };
        plan = plan.transform_down_with_subqueries(replace)?.data;
    }
    Ok(plan)
}

impl Sharing {
    /// Returns its reader.
    fn add(&mut self, logical: &LogicalPlan, physical: Plan, is_required: bool) -> LogicalPlan {
        self.numbered += 1;
        let rows = Estimate::of(&physical).rows;
        let table = SharedTable::new(self.numbered, as_subplan(physical));
        let reader = provider_as_source(Arc::new(table));
        self.subplans.push(Subplan {
            plan: logical.clone(),
            reader: reader.clone(),
            is_required,
            rows,
        });
        LogicalPlan::TableScan(TableScan {
            table_name: format!("shared_{}", self.numbered).into(),
            source: reader,
            projection: None,
            projected_schema: logical.schema().clone(),
            filters: vec![],
            fetch: None,
            statistics_requests: Default::default(),
        })
    }
}

/// A shared result has no order.
fn is_sorted(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Filter, Limit, Projection, Sort, SubqueryAlias};
    match plan {
        Filter(_) | Limit(_) | Projection(_) | SubqueryAlias(_) => is_sorted(plan.inputs()[0]),
        other => matches!(other, Sort(_)),
    }
}

/// Plans compare their tables by name only, so the tables' identities go with them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SubplanKey {
    plan: LogicalPlan,
    tables: Vec<usize>,
}

fn largest_repeat(plan: &LogicalPlan, declined: &[SubplanKey]) -> Result<Option<SubplanKey>> {
    let mut aggregates = 0;
    plan.apply_with_subqueries(|node| {
        aggregates += usize::from(matches!(node, LogicalPlan::Aggregate(_)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if aggregates < 2 {
        return Ok(None);
    }

    // Parents are met before their children, so the first that repeats is the largest.
    let mut seen: HashMap<SubplanKey, (usize, usize)> = HashMap::new();
    plan.apply_with_subqueries(|node| {
        if !matches!(node, LogicalPlan::Subquery(_))
            && !is_sorted(node)
            && let Some(tables) = tables_of(node)?
        {
            let order = seen.len();
            seen.entry(SubplanKey {
                plan: node.clone(),
                tables,
            })
            .or_insert((order, 0))
            .1 += 1;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let repeats = seen
        .into_iter()
        .filter(|(subplan, (_, count))| *count > 1 && !declined.contains(subplan));
    Ok(repeats
        .min_by_key(|(_, (order, _))| *order)
        .map(|(subplan, _)| subplan))
}

/// The tables under `plan`, if it has an aggregate and gives the same rows wherever it stands.
fn tables_of(plan: &LogicalPlan) -> Result<Option<Vec<usize>>> {
    let (mut tables, mut aggregates, mut repeatable) = (vec![], false, true);
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::TableScan(scan) => {
                let provider = source_as_provider(&scan.source);
                repeatable &= provider.is_ok_and(|it| {
                    it.is::<PlannedScan>() || it.is::<LakeTable>() || it.is::<SharedTable>()
                });
                tables.push(Arc::as_ptr(&scan.source).addr());
            }
            LogicalPlan::Aggregate(_) => aggregates = true,
            LogicalPlan::Extension(_) | LogicalPlan::RecursiveQuery(_) => repeatable = false,
            _ => {}
        }
        node.apply_expressions(|expr| {
            repeatable &= !expr.is_volatile() && !expr.contains_outer();
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(if repeatable {
            TreeNodeRecursion::Continue
        } else {
            TreeNodeRecursion::Stop
        })
    })?;
    Ok((aggregates && repeatable).then_some(tables))
}
