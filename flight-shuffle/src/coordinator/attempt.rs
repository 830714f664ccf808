//! One round of a plan: hands its tasks to the workers, and passes key filters between them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, MaybeEncoded, SetPlanRequest, TaskMetrics,
    WorkerToCoordinatorMsg,
};
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use futures::future::{self, try_join_all};
use futures::stream::{self, BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use nearside_operators::{Plan, rewrite_up};
use nearside_physical_plans::OperatorCodec;
use tokio::sync::watch;
use url::Url;

use super::Cluster;
use super::heartbeats::Heartbeats;
use super::key_parts::KeyParts;
use super::members::Member;
use super::recovery::{Recovery, piece_of};
use crate::channel::{Channels, Ends, plan_codec};
use crate::protocol::{Assignment, CallPurpose, Control, Detour, Setting, TaskId, TaskReport};
use crate::worker::metrics_of;
use crate::{Batches, Code, Fault, Planners, settings};

/// The rows are complete by then, so a worker that takes longer costs only its counters.
const REPORT_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Attempt {
    cluster: Arc<Cluster>,
    settings: Vec<Setting>,
    wants_metrics: bool,
    gzip: bool,
    fast_paths: bool,
    heartbeats: Option<Arc<Heartbeats>>,
    detour: Detour,
    resumable: HashSet<u32>,
    keys: KeyParts,
    failure: watch::Sender<Option<Fault>>,
}

impl Attempt {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        options: &ConfigOptions,
        wants_metrics: bool,
        planners: Option<&Planners>,
    ) -> Arc<Self> {
        let listen = |it: &Planners| Heartbeats::new(cluster.exchange.clone(), it.worker_timeout);
        Arc::new(Self {
            heartbeats: planners.map(listen),
            detour: Detour::default(),
            resumable: HashSet::new(),
            keys: KeyParts::default(),
            cluster,
            settings: settings::changed(options),
            wants_metrics,
            gzip: planners.is_some_and(|planners| planners.gzip),
            fast_paths: planners.is_some_and(|planners| planners.fast_paths),
            failure: watch::Sender::new(None),
        })
    }

    /// The same plan's next round, in which `survivors` stand in for the other workers.
    pub(super) fn next_round(&self, recovery: &Recovery, survivors: &[Member]) -> Arc<Self> {
        let detour = recovery.detour(&self.detour, survivors);
        if let Some(heartbeats) = &self.heartbeats {
            heartbeats.keep_only(&detour.survivors);
        }
        Arc::new(Self {
            cluster: self.cluster.clone(),
            settings: self.settings.clone(),
            heartbeats: self.heartbeats.clone(),
            detour,
            resumable: recovery.resumable.clone(),
            keys: KeyParts::default(),
            failure: watch::Sender::new(None),
            ..*self
        })
    }

    pub(super) fn is_first_round(&self) -> bool {
        self.detour.round == 0
    }

    /// Completes if a task fails before the query has ended. Other tasks may be waiting for its keys.
    pub(super) async fn failure(&self) -> Fault {
        let mut failure = self.failure.subscribe();
        let failed = failure.wait_for(Option::is_some).await;
        failed
            .ok()
            .and_then(|fault| fault.clone())
            .unwrap_or_default()
    }

    /// Runs a task, or all its pieces, until `query` ends.
    async fn run(
        &self,
        task: SetPlanRequest,
        query: impl Future<Output = ()>,
    ) -> Result<Vec<TaskReport>> {
        let MaybeEncoded::Decoded(plan) = &task.plan else {
            return internal_err!("a task's plan came encoded");
        };
        let (query, count) = (query.shared(), task.task_count);
        let places = (self.detour).places(&task.target_worker_url, task.task_key.into())?;
        let pieces = places.into_iter().map(|(worker, id)| {
            let silence = match &self.heartbeats {
                Some(heartbeats) => heartbeats.silence_of(&worker, &id.query).left_future(),
                None => future::pending().right_future(),
            };
            let supervising = self.supervise(plan.clone(), count, worker, id, query.clone());
            let query = query.clone();
            async move {
                tokio::select! {
                    biased;
                    report = supervising => report,
                    fault = silence => match query.now_or_never() {
                        Some(()) => Ok(TaskReport::default()),
                        None => Err(fault.into()),
                    },
                }
            }
        });
        try_join_all(pieces).await
    }

    async fn supervise(
        &self,
        mut plan: Plan,
        task_count: usize,
        worker: Url,
        task: TaskId,
        query: impl Future<Output = ()>,
    ) -> Result<TaskReport> {
        let pieces = task.pieces.max(1) as usize;
        if pieces > 1 {
            plan = rewrite_up(plan, |node| Ok(piece_of(node, task.piece as usize, pieces)))?;
        }
        // A task that is whole brings as much of a key filter as all the pieces of another.
        let shares_of_task = self.detour.pieces_of(task.stage) as usize;
        let (shares, all_shares) = (shares_of_task / pieces, shares_of_task * task_count);
        let operators = Arc::new(OperatorCodec::default());
        let assignment = Assignment {
            may_resume: self.resumable.contains(&task.stage),
            task,
            task_count: task_count as u32,
            plan: physical_plan_to_bytes_with_extension_codec(plan, &plan_codec(&operators))?,
            settings: self.settings.clone(),
            worker: worker.to_string(),
            wants_metrics: self.wants_metrics,
            gzip: self.gzip,
            fast_paths: self.fast_paths,
            keeps_output: self.heartbeats.is_some() && !self.wants_metrics,
            detour: self.detour.clone(),
        };
        let mut query_end = std::pin::pin!(query);
        let purpose = CallPurpose::Task(Box::new(assignment));
        let calling = self.cluster.exchange.peers.call(&worker, purpose);
        let (requests, mut replies) = tokio::select! {
            call = calling => call?,
            () = &mut query_end => return Ok(TaskReport::default()),
        };

        let (collected, awaited) = (operators.collected(), operators.awaited().into_iter());
        let mut filters: FuturesUnordered<_> = awaited
            .map(|(number, slot)| async move { Control::keys(number, slot.encoded().await) })
            .collect();
        loop {
            tokio::select! {
                biased;
                () = &mut query_end => break,
                Some(filter) = filters.next() => requests.send(&filter),
                control = replies.next_as::<Control>() => {
                    let Control { keys, loss, .. } = control?;
                    if let Some(loss) = loss {
                        return Err(loss.into());
                    }
                    let keys = keys.unwrap_or_default();
                    let slot = collected.get(&(keys.slot as usize)).ok_or_else(|| Fault::malformed("a key filter"))?;
                    self.keys.add(slot, keys.bytes, shares, all_shares)?;
                }
            }
        }

        requests.send(&Control {
            finish: true,
            ..Control::default()
        });
        let report = async {
            loop {
                if let Some(report) = replies.next_as::<Control>().await.ok()?.report {
                    return Some(report);
                }
            }
        };
        Ok(tokio::time::timeout(REPORT_WAIT, report)
            .await
            .ok()
            .flatten()
            .unwrap_or_default())
    }
}

impl Ends for Attempt {
    fn fetch(
        &self,
        producer: &Url,
        task: TaskId,
        partitions: Range<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Vec<Batches>> {
        self.detour.gather(producer, task, |worker, task| {
            let exchange = &self.cluster.exchange;
            exchange.receive(worker, task, partitions.clone(), self.gzip, metrics)
        })
    }

    fn assign(
        self: Arc<Self>,
        task: SetPlanRequest,
        query: BoxStream<'static, CoordinatorToWorkerMsg>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let supervising = async move {
            let reports = self
                .run(task, query.count().map(drop))
                .await
                .inspect_err(|error| {
                    let fault = Fault::within(error).cloned();
                    let fault =
                        fault.unwrap_or_else(|| Fault::new(Code::Internal, error.message()));
                    self.failure
                        .send_modify(|first| _ = first.get_or_insert(fault));
                })?;
            let mut reported = self.cluster.reported.lock();
            for report in &reports {
                *reported = reported.combine(report.usage, u64::saturating_add);
            }
            let operators = reports.into_iter().flat_map(|report| report.operators);
            Ok(WorkerToCoordinatorMsg::TaskMetrics(TaskMetrics {
                pre_order_plan_metrics: operators.map(metrics_of).collect(),
                task_metrics: MetricsSet::new(),
            }))
        };
        Ok(stream::once(supervising).boxed())
    }
}

impl Cluster {
    /// The transport alone, for a plan that is already cut into stages.
    pub fn channels(self: &Arc<Self>) -> Arc<dyn ChannelResolver + Send + Sync> {
        Arc::new(Channels(Attempt::new(
            self.clone(),
            &ConfigOptions::new(),
            false,
            None,
        )))
    }
}
