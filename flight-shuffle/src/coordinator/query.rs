//! Runs a query on the workers that answer, and again without one that is lost.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt, future};
use nearside_operators::{Plan, batch_of, output_stream};

use super::own_stage::with_own_operators;
use super::{Cluster, Planners, stages, subqueries};
use crate::{Code, Fault};

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// How many workers a query may lose and still be run again.
const MAX_LOSSES: usize = 3;

pub(super) struct ClusterQuery {
    pub(super) cluster: Arc<Cluster>,
    /// Its scans are planned, so every attempt reads the same versions of the same files.
    pub(super) logical: LogicalPlan,
    pub(super) session: SessionState,
    pub(super) planners: Planners,
    /// Runs in its place if it cannot be cut into stages.
    pub(super) local: Plan,
}

impl ClusterQuery {
    async fn run(self: Arc<Self>, context: Arc<TaskContext>) -> Result<Batches> {
        let mut values = HashMap::new();
        for subquery in subqueries::uncorrelated(&self.logical)? {
            let plan = (self.cluster)
                .plan(&subquery.subquery, &self.session, &self.planners)
                .await?;
            values.insert(
                subquery,
                subqueries::value_of(execute_stream(plan, context.clone())?).await?,
            );
        }
        let logical = subqueries::with_values(self.logical.clone(), &values)?;

        let mut losses = vec![];
        loop {
            let mut batches = self.attempt(&logical, &losses, &context).await?;
            let error = match batches.try_next().await {
                Ok(first) => {
                    let rest = batches.map_err(move |error| self.too_late(error));
                    return Ok(stream::iter(first.map(Ok)).chain(rest).boxed());
                }
                Err(error) => error,
            };
            match self.loss_in(&error) {
                Some(loss) if losses.len() < MAX_LOSSES => {
                    log::warn!("{loss}; running the query again without it");
                    losses.push(loss);
                }
                _ => return Err(error),
            }
        }
    }

    /// Yields no empty batch, so that the first one tells that rows have left.
    async fn attempt(
        &self,
        logical: &LogicalPlan,
        losses: &[Fault],
        context: &Arc<TaskContext>,
    ) -> Result<Batches> {
        let staged = stages::cut(
            &self.cluster,
            logical,
            &self.session,
            &self.planners,
            losses,
        );
        let staged = match staged.await? {
            Ok(staged) => staged,
            Err(obstacle) => {
                log::debug!("the query is not run on the workers: {obstacle}");
                return Ok(execute_stream(self.local.clone(), context.clone())?.boxed());
            }
        };
        let context = TaskContext::from(&staged.session).with_runtime(context.runtime_env());
        let plan = with_own_operators(staged.plan, self.planners.fast_paths)?;
        let mut batches = execute_stream(plan, Arc::new(context))?;
        let attempt = staged.attempt;
        let mut failure = async move { attempt.failure().await }.boxed().fuse();
        let watched = stream::poll_fn(move |waker| match failure.poll_unpin(waker) {
            Poll::Ready(fault) => Poll::Ready(Some(Err(fault.into()))),
            Poll::Pending => batches.poll_next_unpin(waker),
        });
        Ok(watched
            .try_filter(|batch| future::ready(batch.num_rows() > 0))
            .boxed())
    }

    fn loss_in(&self, error: &DataFusionError) -> Option<Fault> {
        let fault = Fault::within(error)?;
        self.cluster.members.note_loss(&fault.lost_worker()?, fault);
        Some(fault.clone())
    }

    fn too_late(&self, error: DataFusionError) -> DataFusionError {
        self.loss_in(&error).map_or(error, |loss| {
            let message = format!("{loss} after the first rows had been delivered, so the result is incomplete; run the query again");
            Fault::new(Code::Unavailable, message).into()
        })
    }
}

/// A whole query. Its stages are planned when it runs, for the workers that there are then.
pub(super) struct ClusterExec {
    query: Arc<ClusterQuery>,
    properties: Arc<PlanProperties>,
}

impl ClusterExec {
    pub(super) fn new(query: ClusterQuery) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(query.local.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            query: Arc::new(query),
            properties: Arc::new(properties),
        }
    }
}

impl fmt::Debug for ClusterExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        "ClusterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        // A subquery's value in its place can make a column non-nullable.
        let as_planned = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            batch_of(schema.clone(), columns, rows)
        };
        let batches = stream::once(self.query.clone().run(context)).try_flatten();
        Ok(output_stream(self.schema(), batches.map(as_planned)))
    }
}
