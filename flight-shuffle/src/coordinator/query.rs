//! Runs a query on the workers that answer, and goes on without one that is lost.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Poll;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion_distributed::DistributedExt;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use nearside_operators::Plan;

use super::attempt::Attempt;
use super::cluster_exec::ClusterExec;
use super::held::hold;
use super::own_stage::with_own_operators;
use super::recovery::{Recovery, restarted};
use super::stages::StagedQuery;
use super::{Cluster, Planners, stages, subqueries};
use crate::channel::Channels;
use crate::{Batches, Code, Fault};

/// How many workers a query may lose and still go on. It may be the query that kills them.
const MAX_LOSSES: usize = 5;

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
    pub(super) fn into_plan(self) -> Plan {
        let query = Arc::new(self);
        ClusterExec::plan(query.local.schema(), move |context| {
            query.clone().run(context).boxed()
        })
    }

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
            let (cluster, planners) = (&self.cluster, &self.planners);
            let staged = stages::cut(cluster, &logical, &self.session, planners, &losses);
            let staged = match staged.await? {
                Ok(staged) => staged,
                Err(obstacle) => {
                    log::debug!("the query is not run on the workers: {obstacle}");
                    return Ok(execute_stream(self.local.clone(), context)?.boxed());
                }
            };
            let rounds = self.rounds(&logical, staged, &mut losses, &context);
            if let Some(batches) = rounds.await? {
                return Ok(batches.map_err(move |error| self.too_late(error)).boxed());
            }
        }
    }

    /// Runs one plan, and goes on with it after each loss. `None` if the query must start anew.
    async fn rounds(
        &self,
        logical: &LogicalPlan,
        mut staged: StagedQuery,
        losses: &mut Vec<Fault>,
        context: &TaskContext,
    ) -> Result<Option<Batches>> {
        loop {
            let batches = self.start(&staged, context)?;
            let error = match hold(batches, self.planners.max_held_bytes, context).await {
                Ok(batches) => return Ok(Some(batches)),
                Err(error) => error,
            };
            let loss = match self.loss_in(&error) {
                Some(loss) if losses.len() < MAX_LOSSES => loss,
                // A spool may have overflowed. An error of the query's own will come again.
                None if !staged.attempt.is_first_round() => {
                    log::warn!("{}; running the query again", error.message());
                    return Ok(None);
                }
                _ => return Err(error),
            };
            losses.push(loss.clone());
            let Some(attempt) = self.next_round(logical, &staged, losses).await? else {
                log::warn!("{loss}; running the query again without it");
                return Ok(None);
            };
            log::warn!("{loss}; running its tasks on the other workers");
            let channels = Channels(attempt.clone());
            (staged.session.config_mut()).set_distributed_channel_resolver(channels);
            (staged.plan, staged.attempt) = (restarted(staged.plan)?, attempt);
        }
    }

    /// `None` unless the workers that are left have kept what they made, and it is still of use.
    async fn next_round(
        &self,
        logical: &LogicalPlan,
        staged: &StagedQuery,
        losses: &[Fault],
    ) -> Result<Option<Arc<Attempt>>> {
        let Some(recovery) = Recovery::of(logical, &staged.plan)? else {
            return Ok(None);
        };
        let survivors = (self.cluster.members).survivors(losses, self.planners.worker_timeout);
        let survivors = survivors.await.ok();
        Ok(survivors
            .filter(|survivors| survivors.iter().all(|worker| worker.has_spool))
            .map(|survivors| staged.attempt.next_round(&recovery, &survivors)))
    }

    fn start(&self, staged: &StagedQuery, context: &TaskContext) -> Result<Batches> {
        let context = TaskContext::from(&staged.session).with_runtime(context.runtime_env());
        let plan = with_own_operators(staged.plan.clone(), self.planners.fast_paths)?;
        let mut batches = execute_stream(plan, Arc::new(context))?;
        let attempt = staged.attempt.clone();
        let mut failure = async move { attempt.failure().await }.boxed().fuse();
        let watched = stream::poll_fn(move |waker| match failure.poll_unpin(waker) {
            Poll::Ready(fault) => Poll::Ready(Some(Err(fault.into()))),
            Poll::Pending => batches.poll_next_unpin(waker),
        });
        // The workers keep the query's tasks until this is dropped, which is now at its end.
        let once = stream::try_unfold(watched, async |mut watched| {
            let batch: Result<Option<RecordBatch>> = watched.try_next().await;
            batch.map(|batch| batch.map(|batch| (batch, watched)))
        });
        Ok(once.boxed())
    }

    fn loss_in(&self, error: &DataFusionError) -> Option<Fault> {
        let fault = Fault::within(error)?;
        self.cluster.members.note_loss(&fault.lost_worker()?, fault);
        Some(fault.clone())
    }

    fn too_late(&self, error: DataFusionError) -> DataFusionError {
        self.loss_in(&error).map_or(error, |loss| {
            let message = format!("{loss} after the first rows had been delivered, so the result is incomplete; run the query again, with a larger nearside.max_held_result_bytes if its result is to be held back");
            Fault::new(Code::Unavailable, message).into()
        })
    }
}
