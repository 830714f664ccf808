//! The I/O of planning: file listings, footers and samples.
//!
//! ```text
//! before                           after
//!   TableScan: a LakeTable           TableScan: a PlannedScan, with its row groups and estimates
//! ```

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableSource};
use futures::future::{join, join_all, try_join_all};
use nearside_physical_plans::{Footers, LakeTable, PlannedScan, ScanEstimate};

use crate::early_filter::Candidate;
use crate::estimate::distinct_values;
use crate::parsed_tables::{find_in_cache, list_files};
use crate::{Options, Pushdown};

/// Puts a [`PlannedScan`] in the place of every table that our scan reads. Scans of one
/// Parquet location read the same versions of its files.
pub async fn plan_scans(
    plan: &LogicalPlan,
    session: &dyn Session,
    options: &Options,
    footers: Footers,
) -> Result<LogicalPlan> {
    let plan = find_in_cache(plan, session).await?;
    plan_scanned_tables(plan, session, options, footers).await
}

/// The same with all footers, and the tables of other formats only listed: a worker has a cache of
/// its own. [`plan_scans`] completes the result for this process.
pub async fn plan_scans_for_workers(
    plan: &LogicalPlan,
    session: &dyn Session,
    options: &Options,
) -> Result<LogicalPlan> {
    let plan = list_files(plan, session).await?;
    plan_scanned_tables(plan, session, options, Footers::Now).await
}

async fn plan_scanned_tables(
    plan: LogicalPlan,
    session: &dyn Session,
    options: &Options,
    footers: Footers,
) -> Result<LogicalPlan> {
    let survey = ScanSurvey::of(&plan)?;
    if survey.scans.is_empty() {
        return Ok(plan);
    }

    let listings = survey
        .by_location()
        .into_iter()
        .map(|(location, (table, scans))| async move {
            Result::<_>::Ok((location, table.open(session, &scans).await?))
        });
    let snapshots: HashMap<_, _> = try_join_all(listings).await?.into_iter().collect();

    let planned = survey.scans.iter().map(|(node, table)| {
        let snapshot = snapshots[&identity(table)].clone();
        async move {
            let columns = node.projection.as_ref();
            let scan = table.plan_scan(snapshot, columns, &node.filters, footers, session);
            let scan = scan.await?.with_options(options.for_scans());
            Result::<_>::Ok((node, Candidate::of(&scan), scan))
        }
    });
    let mut candidates = try_join_all(planned).await?;
    // The samples that matter most are first in the node's queue.
    candidates.sort_by_key(|(_, candidate, _)| Reverse(candidate.score));
    let survey = &survey;
    let decided = candidates
        .into_iter()
        .map(|(node, candidate, scan)| async move {
            let scan = decide(scan, candidate, survey, options).await;
            (node, provider_as_source(Arc::new(scan)))
        });
    let decided: Vec<(&TableScan, Arc<dyn TableSource>)> = join_all(decided).await;

    let replaced = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::TableScan(mut scan) = node else {
            return Ok(Transformed::no(node));
        };
        let Some((_, source)) = decided
            .iter()
            .find(|(other, _)| read_the_same(&scan, other))
        else {
            return Ok(Transformed::no(LogicalPlan::TableScan(scan)));
        };
        scan.source = source.clone();
        Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
    });
    Ok(replaced?.data)
}

/// For each location that `plan` reads, its distinct scans.
pub fn scans_by_location(plan: &LogicalPlan) -> Result<HashMap<String, Vec<TableScan>>> {
    let mut scans: HashMap<_, Vec<_>> = HashMap::new();
    for (scan, table) in ScanSurvey::of(plan)?.scans {
        let location = table.location().to_owned();
        scans.entry(location).or_default().push(scan);
    }
    Ok(scans)
}

/// A sample is advice: one that fails leaves a guess in its place.
async fn decide(
    mut scan: PlannedScan,
    candidate: Candidate,
    survey: &ScanSurvey,
    options: &Options,
) -> PlannedScan {
    let join_keys = (survey.has_join && options.join_order).then_some(&survey.keys);
    let ask_node = options.pushdown != Pushdown::Never;
    let sampling = options.sample_row_groups > 0 && scan.rows() > 0;
    let ratio = async {
        let wanted =
            candidate.has_filters && (join_keys.is_some() || candidate.is_worth_sampling(options));
        (sampling && wanted).then_some(())?;
        scan.sample_ratio(options.sample_row_groups, ask_node)
            .await
            .ok()
    };
    let table_rows = scan.table_rows() as f64;
    let fields = scan.fragment().output().fields().iter().enumerate();
    let distinct = fields.map(|(column, field)| {
        let (scan, is_key) = (
            &scan,
            join_keys.is_some_and(|keys| keys.contains(field.name())),
        );
        async move {
            let spread = match sampling && is_key {
                true => scan.sample_spread(column, ask_node).await.ok().flatten(),
                false => None,
            };
            // A log's bounds cost something to parse, and only joins and groups need them.
            let is_needed = survey.has_join || survey.keys.contains(field.name());
            let profile = is_needed.then(|| scan.profile(column)).flatten();
            distinct_values(table_rows, profile, spread)
        }
    });
    let (ratio, distinct) = join(ratio, join_all(distinct)).await;

    let decision = candidate.decide(ratio, options);
    let rows = scan.rows() as f64 * decision.ratio;
    scan.decide(
        decision.push,
        ScanEstimate {
            rows,
            table_rows,
            distinct,
        },
        decision.explanation,
    );
    scan
}

/// What a plan reads.
#[derive(Default)]
struct ScanSurvey {
    /// Its distinct scans of Parquet tables.
    scans: Vec<(TableScan, LakeTable)>,
    has_join: bool,
    /// The names of columns that are joined or grouped on. They only choose what to sample.
    keys: HashSet<String>,
}

impl ScanSurvey {
    fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut survey = Self::default();
        plan.apply_with_subqueries(|node| {
            match node {
                LogicalPlan::TableScan(scan) => {
                    let known = survey.scans.iter().any(|(other, _)| read_the_same(scan, other));
                    if let (false, Some(table)) = (known, scanned_table(scan)) {
                        survey.scans.push((scan.clone(), table));
                    }
                }
                LogicalPlan::Join(join) => {
                    survey.has_join = true;
                    survey.note_keys(join.on.iter().flat_map(|(left, right)| [left, right]));
                }
                LogicalPlan::Aggregate(aggregate) => survey.note_keys(&aggregate.group_expr),
                // A key may be joined under another name.
                LogicalPlan::Projection(projection) => {
                    let renames_key = |expr: &&Expr| matches!(expr, Expr::Alias(alias) if survey.keys.contains(&alias.name));
                    let renamed: Vec<&Expr> = projection.expr.iter().filter(renames_key).collect();
                    survey.note_keys(renamed);
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(survey)
    }

    /// One table of each location, and the filters of all its scans.
    fn by_location(&self) -> HashMap<Identity<'_>, (&LakeTable, Vec<&[Expr]>)> {
        let mut tables = HashMap::new();
        for (scan, table) in &self.scans {
            let (first, scans) = tables.entry(identity(table)).or_insert((table, vec![]));
            // Under other types a filter may mean something else.
            let filters: &[Expr] = if first.own_columns() == table.own_columns() {
                &scan.filters
            } else {
                &[]
            };
            scans.push(filters);
        }
        tables
    }

    fn note_keys<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        let columns = exprs.into_iter().flat_map(Expr::column_refs);
        self.keys.extend(columns.map(|column| column.name.clone()));
    }
}

/// A location, and the earlier state of the table there if that is what a query reads.
type Identity<'a> = (&'a str, Option<String>);

fn identity(table: &LakeTable) -> Identity<'_> {
    (table.location(), table.state())
}

pub(crate) fn scanned_table(scan: &TableScan) -> Option<LakeTable> {
    let table = source_as_provider(&scan.source).ok()?;
    let table = table.downcast_ref::<LakeTable>()?;
    table.is_scanned().then(|| table.clone())
}

fn read_the_same(a: &TableScan, b: &TableScan) -> bool {
    let same_table = || {
        let tables = scanned_table(a).zip(scanned_table(b));
        tables.is_some_and(|(a, b)| identity(&a) == identity(&b) && a.schema() == b.schema())
    };
    a.projection == b.projection && a.filters == b.filters && same_table()
}
