//! One try at a query: hands its tasks to the workers, and passes key filters between them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, MaybeEncoded, SetPlanRequest, TaskMetrics,
    WorkerToCoordinatorMsg,
};
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use futures::stream::{self, BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use nearside_physical_plans::OperatorCodec;
use tokio::sync::watch;
use url::Url;

use super::Cluster;
use crate::channel::{Channels, Ends, plan_codec};
use crate::protocol::{Assignment, CallPurpose, Control, Setting, TaskId, TaskReport};
use crate::worker::metrics_of;
use crate::{Code, Fault, Planners, settings};

/// The rows are complete by then, so a worker that takes longer costs only its counters.
const REPORT_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Attempt {
    cluster: Arc<Cluster>,
    settings: Vec<Setting>,
    wants_metrics: bool,
    gzip: bool,
    fast_paths: bool,
    failure: watch::Sender<Option<Fault>>,
}

impl Attempt {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        options: &ConfigOptions,
        wants_metrics: bool,
        planners: Option<&Planners>,
    ) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            settings: settings::changed(options),
            wants_metrics,
            gzip: planners.is_some_and(|planners| planners.gzip),
            fast_paths: planners.is_some_and(|planners| planners.fast_paths),
            failure: watch::Sender::new(None),
        })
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

    async fn supervise(
        &self,
        task: SetPlanRequest,
        query: impl Future<Output = ()>,
    ) -> Result<TaskReport> {
        let operators = Arc::new(OperatorCodec::default());
        let plan = match task.plan {
            MaybeEncoded::Encoded(bytes) => bytes.into(),
            MaybeEncoded::Decoded(plan) => {
                physical_plan_to_bytes_with_extension_codec(plan, &plan_codec(&operators))?
            }
        };
        let assignment = Assignment {
            task: task.task_key.into(),
            task_count: task.task_count as u32,
            plan,
            settings: self.settings.clone(),
            worker: task.target_worker_url.to_string(),
            wants_metrics: self.wants_metrics,
            gzip: self.gzip,
            fast_paths: self.fast_paths,
        };
        let mut query_end = std::pin::pin!(query);
        let calling = self
            .cluster
            .exchange
            .peers
            .call(&task.target_worker_url, CallPurpose::Task(assignment));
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
                    let keys = control?.keys.unwrap_or_default();
                    let slot = collected.get(&(keys.slot as usize)).ok_or_else(|| Fault::malformed("a key filter"))?;
                    slot.add_part(keys.bytes.as_deref(), task.task_count)?;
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
    ) -> Vec<BoxStream<'static, Result<RecordBatch>>> {
        self.cluster
            .exchange
            .receive(producer.clone(), task, partitions, self.gzip, metrics)
    }

    fn assign(
        self: Arc<Self>,
        task: SetPlanRequest,
        query: BoxStream<'static, CoordinatorToWorkerMsg>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let supervising = async move {
            let report = self
                .supervise(task, query.count().map(drop))
                .await
                .inspect_err(|error| {
                    let fault = Fault::within(error).cloned();
                    let fault =
                        fault.unwrap_or_else(|| Fault::new(Code::Internal, error.message()));
                    self.failure
                        .send_modify(|first| _ = first.get_or_insert(fault));
                })?;
            let mut reported = self.cluster.reported.lock();
            *reported = reported.combine(report.usage, u64::saturating_add);
            Ok(WorkerToCoordinatorMsg::TaskMetrics(TaskMetrics {
                pre_order_plan_metrics: report.operators.into_iter().map(metrics_of).collect(),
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
