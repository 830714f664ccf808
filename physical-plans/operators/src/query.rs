//! Tells a plan's operators when its last stream is gone.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::fast_path::FastPath;
use crate::{FastPathExec, Plan, SharedExec, output_stream};

/// `plan` as a whole query. When each of its partitions has ended or been dropped, its operators
/// let go of their tasks, memory and files, although the plan lives on.
pub fn as_query(plan: Plan) -> Result<Plan> {
    let has_state = plan.exists(|node| Ok(ours(node).is_some() || node.is::<SharedExec>()))?;
    Ok(match has_state {
        true => FastPathExec::around(plan, Arc::new(Query::default())),
        false => plan,
    })
}

/// Undoes [`as_query`], for a plan that becomes a part of another.
pub fn as_subplan(plan: Plan) -> Plan {
    let query = ours(&plan).filter(|it| (it.fast_path() as &dyn Any).is::<Query>());
    query.map_or(&plan, FastPathExec::builtin).clone()
}

/// The usual downcast looks through it.
fn ours(plan: &Plan) -> Option<&FastPathExec> {
    (plan.as_ref() as &dyn Any).downcast_ref()
}

fn set_running(plan: &Plan, is_running: bool) {
    if let Some(operator) = ours(plan) {
        operator.fast_path().set_running(is_running);
        return set_running(operator.builtin(), is_running);
    }
    if let Some(shared) = plan.downcast_ref::<SharedExec>() {
        shared.set_running(is_running);
        return set_running(shared.subplan(), is_running);
    }
    for input in plan.children() {
        set_running(input, is_running);
    }
}

#[derive(Debug, Default)]
struct Query(Arc<Mutex<Streams>>);

#[derive(Debug, Default)]
struct Streams {
    alive: usize,
    /// The partitions that have yet to start.
    awaited: Vec<usize>,
}

impl Streams {
    fn is_idle(&self) -> bool {
        self.alive == 0 && self.awaited.is_empty()
    }
}

struct Running(Plan, Arc<Mutex<Streams>>);

impl Drop for Running {
    fn drop(&mut self) {
        let mut streams = self.1.lock();
        streams.alive -= 1;
        if streams.is_idle() {
            set_running(&self.0, false);
        }
    }
}

impl FastPath for Query {
    fn renewed(&self) -> Option<Arc<dyn FastPath>> {
        Some(Arc::new(Self::default()))
    }

    fn execute(
        &self,
        builtin: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let mut streams = self.0.lock();
        if streams.is_idle() {
            streams.awaited = (0..builtin.output_partitioning().partition_count()).collect();
            set_running(builtin, true);
        }
        streams.awaited.retain(|&awaited| awaited != partition);
        streams.alive += 1;
        drop(streams);
        let running = Running(builtin.clone(), self.0.clone());
        let state = (builtin.execute(partition, context)?, running);
        let batches = stream::unfold(state, async |mut state| {
            Some((state.0.next().await?, state))
        });
        Ok(output_stream(builtin.schema(), batches.fuse()))
    }
}

#[cfg(test)]
mod tests {
    use datafusion::catalog::TableProvider;
    use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
    use datafusion::physical_plan::collect;
    use datafusion::prelude::{SessionConfig, SessionContext};
    use futures::FutureExt;

    use super::*;
    use crate::SharedTable;
    use crate::test_plans::{held, ids, refusing, source, spilled_rows, table};

    fn session() -> SessionContext {
        SessionContext::new_with_config(SessionConfig::new().with_target_partitions(3))
    }

    async fn planned(sql: &str) -> Plan {
        let query = session().sql(sql).await.unwrap();
        let plan = query.create_physical_plan().await.unwrap();
        let plan = crate::rewrite_up(plan, |node| Ok(FastPathExec::essential(node)));
        as_query(plan.unwrap()).unwrap()
    }

    #[tokio::test]
    async fn shared_rows_spill_in_part_and_go_when_the_query_ends() {
        let shared = SharedTable::new(1, source(&table(2000), 2));
        let reader = shared
            .scan(&session().state(), None, &[], None)
            .await
            .unwrap();
        let plan = as_query(Arc::new(CoalescePartitionsExec::new(reader.clone()))).unwrap();
        let context = refusing(1.0);
        for runs in 1..=2 {
            let mut ids = ids(&collect(plan.clone(), context.clone()).await.unwrap());
            ids.sort_unstable();
            assert!(ids.into_iter().eq(0..2000));
            assert!((1..2000).contains(&(spilled_rows(&reader) / runs)));
            assert_eq!(held(&context).await, (0, 0));
        }
    }

    #[tokio::test]
    async fn a_cancel_ends_the_work_of_a_plan_that_lives_on() {
        let sorted =
            "SELECT value FROM range(1000000000000) WHERE value % 2 = 0 ORDER BY -value % 7";
        for sql in [
            sorted,
            &format!("SELECT ({sorted} LIMIT 1 OFFSET 999999) + value FROM range(2)"),
        ] {
            let (plan, context) = (planned(sql).await, refusing(0.0));
            let partitions = 0..plan.output_partitioning().partition_count();
            let streams = partitions.map(|at| plan.execute(at, context.clone()).unwrap());
            let mut rows = stream::select_all(streams);
            while context.memory_pool().reserved() == 0 {
                assert!(rows.next().now_or_never().is_none());
                tokio::task::yield_now().await;
            }
            drop(rows);
            assert_eq!(held(&context).await, (0, 0), "{sql}");
        }
    }

    #[tokio::test]
    async fn a_recursive_query_spills_its_work_table() {
        let sql = "WITH RECURSIVE r(id, pad, depth) AS (SELECT value, -value, 0 FROM range(10000) \
            UNION ALL SELECT id + 10000, id, depth + 1 FROM r WHERE depth < 2) SELECT id FROM r";
        let (plan, context) = (planned(sql).await, refusing(1.0));
        let mut ids = ids(&collect(plan.clone(), context.clone()).await.unwrap());
        ids.sort_unstable();
        assert!(ids.into_iter().eq(0..30000));
        let spills =
            |node: &Plan| Ok(node.name() == "RecursiveQueryExec" && spilled_rows(node) > 0);
        assert!(plan.exists(spills).unwrap());
        assert_eq!(held(&context).await, (0, 0));
    }
}
