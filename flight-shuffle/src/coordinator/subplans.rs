//! Runs some parts of a query ahead of it, each once, and sends their rows with its plan.
//!
//! These are its repeated subplans, which a tree of stages cannot share, and its small tables that
//! only the coordinator can be sure to reach.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{Result, TableReference};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};
use datafusion::physical_plan::execute_stream;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use nearside_operators::{Plan, SharedTable, as_subplan, compacted, row_bytes};

use super::cluster_exec::ClusterExec;
use super::planners::{Planners, Subplan};
use super::portability;
use crate::Batches;

/// The rows of all subplans pass through the coordinator, and then go in messages.
const MAX_HELD_BYTES: usize = 256 << 20;
const MAX_HELD_ROWS: f64 = 2e6;
/// One that must run once is tried up to this estimate, which is often too high.
const MAX_TRIED_ROWS: f64 = 20e6;

/// Plans a query that has no subplans left.
pub(super) type PlanPart =
    Box<dyn Fn(LogicalPlan) -> BoxFuture<'static, Result<Plan>> + Send + Sync>;

/// A query, and the subplans that it reads. Each reads only those before it.
pub(super) struct SplitQuery {
    pub(super) subplans: Vec<Subplan>,
    pub(super) rest: LogicalPlan,
}

impl SplitQuery {
    /// Fails with the reason if the query had better stay in this process.
    pub(super) async fn of(
        query: &LogicalPlan,
        session: &SessionState,
        planners: &Planners,
    ) -> Result<Result<Self, String>> {
        let Some(sharing) = &planners.sharing else {
            let (subplans, rest) = (vec![], query.clone());
            return Ok(Ok(Self { subplans, rest }));
        };
        let (rest, subplans) = sharing.split(query, session, MAX_HELD_ROWS).await?;
        if subplans.iter().any(|subplan| subplan.rows > MAX_TRIED_ROWS) {
            let reason = "a WITH query that must be computed once has too many rows to send";
            return Ok(Err(reason.to_owned()));
        }
        let mut split = Self { subplans, rest };
        for mut scan in small_tables(query, planners)? {
            scan.fetch = None;
            let (table, plan) = (scan.source.clone(), LogicalPlan::TableScan(scan));
            let rows = planners.local.create_physical_plan(&plan, session).await?;
            let number = split.subplans.len() + 1;
            let reader = provider_as_source(Arc::new(SharedTable::new(number, as_subplan(rows))));
            // Scans are compared without their sources, and these have lost their filters.
            let table_name = TableReference::bare(format!("shared_{number}_rows"));
            split.replace(&table, |scan| {
                let table_name = table_name.clone();
                reading(TableScan { table_name, ..scan }, &reader)
            })?;
            let subplan = Subplan {
                plan,
                reader,
                is_required: true,
                rows: 0.0,
            };
            split.subplans.insert(0, subplan);
        }
        Ok(Ok(split))
    }

    /// Replaces every scan of `source`.
    fn replace(
        &mut self,
        source: &Arc<dyn TableSource>,
        replacement: impl Fn(TableScan) -> LogicalPlan,
    ) -> Result<()> {
        let subplans = self.subplans.iter_mut().map(|subplan| &mut subplan.plan);
        for plan in subplans.chain([&mut self.rest]) {
            let replaced = std::mem::take(plan).transform_up_with_subqueries(|node| match node {
                LogicalPlan::TableScan(scan) if Arc::ptr_eq(&scan.source, source) => {
                    Ok(Transformed::yes(replacement(scan)))
                }
                other => Ok(Transformed::no(other)),
            });
            *plan = replaced?.data;
        }
        Ok(())
    }

    /// `local` runs in its place if a subplan that must run once turns out too large.
    pub(super) fn into_plan(self, plan_part: PlanPart, local: Plan) -> Plan {
        let query = Arc::new(RunnableQuery {
            split: self,
            plan_part,
            local,
        });
        ClusterExec::plan(query.local.schema(), move |context| {
            query.clone().run(context).boxed()
        })
    }
}

/// The distinct scans that the coordinator runs for the workers.
fn small_tables(query: &LogicalPlan, planners: &Planners) -> Result<Vec<TableScan>> {
    let mut scans: Vec<TableScan> = vec![];
    query.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && portability::listed_files(scan).is_some_and(|files| planners.reads_for_all(&files))
            && !scans.iter().any(|it| Arc::ptr_eq(&it.source, &scan.source))
        {
            scans.push(scan.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(scans)
}

/// Has the columns of `scan`, and takes their rows from `source`.
fn reading(scan: TableScan, source: &Arc<dyn TableSource>) -> LogicalPlan {
    LogicalPlan::TableScan(TableScan {
        source: source.clone(),
        projection: None,
        filters: vec![],
        fetch: None,
        ..scan
    })
}

struct RunnableQuery {
    split: SplitQuery,
    plan_part: PlanPart,
    local: Plan,
}

impl RunnableQuery {
    async fn run(self: Arc<Self>, context: Arc<TaskContext>) -> Result<Batches> {
        let memory = MemoryConsumer::new("rows for workers").register(context.memory_pool());
        let mut split = SplitQuery {
            subplans: self.split.subplans.clone(),
            rest: self.split.rest.clone(),
        };
        for number in 1..=split.subplans.len() {
            let subplan = split.subplans.remove(0);
            let plan = (self.plan_part)(subplan.plan.clone()).await?;
            let rows = held(execute_stream(plan.clone(), context.clone())?, &memory).await?;
            if let Some(rows) = rows {
                let rows = MemorySourceConfig::try_new_exec(&[rows], plan.schema(), None)?;
                let table = provider_as_source(Arc::new(SharedTable::new(number, rows)));
                split.replace(&subplan.reader, |scan| reading(scan, &table))?;
            } else if subplan.is_required {
                log::debug!("the query is not run on the workers: a subplan has too many rows");
                return Ok(execute_stream(self.local.clone(), context)?.boxed());
            } else {
                split.replace(&subplan.reader, |_| subplan.plan.clone())?;
            }
        }
        let batches = execute_stream((self.plan_part)(split.rest).await?, context)?;
        let batches = batches.inspect(move |_| {
            let _held = &memory;
        });
        Ok(batches.boxed())
    }
}

/// `None` if they do not fit.
async fn held(
    mut batches: SendableRecordBatchStream,
    memory: &MemoryReservation,
) -> Result<Option<Vec<RecordBatch>>> {
    let (before, mut rows) = (memory.size(), vec![]);
    while let Some(batch) = batches.try_next().await? {
        let batch = compacted(&batch)?;
        let bytes = row_bytes(&batch);
        // They are held here, and once more in the plans that are sent.
        if memory.size() / 2 + bytes > MAX_HELD_BYTES || memory.try_grow(2 * bytes).is_err() {
            memory.resize(before);
            return Ok(None);
        }
        rows.push(batch);
    }
    Ok(Some(rows))
}
