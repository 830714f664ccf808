//! The seam at which `datafusion-distributed` hands us its calls.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, DistributedCodec, ExecuteTaskRequest,
    GetWorkerInfoRequest, GetWorkerInfoResponse, SetPlanRequest, WorkerChannel,
    WorkerToCoordinatorMsg,
};
use datafusion_proto::physical_plan::ComposedPhysicalExtensionCodec;
use futures::stream::BoxStream;
use nearside_physical_plans::OperatorCodec;
use tonic::codegen::http::HeaderMap;
use url::Url;

use crate::Batches;
use crate::operators::ClusterCodec;
use crate::protocol::{TaskId, version};

pub(crate) fn plan_codec(operators: &Arc<OperatorCodec>) -> ComposedPhysicalExtensionCodec {
    ComposedPhysicalExtensionCodec::new(vec![
        Arc::new(DistributedCodec),
        operators.clone(),
        Arc::new(ClusterCodec),
    ])
}

/// What a coordinator, or a task on a worker, does with those calls.
pub(crate) trait Ends: Send + Sync {
    /// The task's plan already ends in the operator that makes these partitions.
    fn fetch(
        &self,
        producer: &Url,
        task: TaskId,
        partitions: Range<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Vec<Batches>>;

    /// Gives a worker a task, which lasts until `query` ends.
    fn assign(
        self: Arc<Self>,
        _task: SetPlanRequest,
        _query: BoxStream<'static, CoordinatorToWorkerMsg>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        not_impl_err!("only a coordinator hands out tasks")
    }
}

pub(crate) struct Channels(pub(crate) Arc<dyn Ends>);

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        Ok(Box::new(TaskChannel(self.0.clone(), url.clone())))
    }
}

struct TaskChannel(Arc<dyn Ends>, Url);

#[async_trait]
impl WorkerChannel for TaskChannel {
    async fn coordinator_channel(
        &mut self,
        _: HeaderMap,
        task: SetPlanRequest,
        query: BoxStream<'static, CoordinatorToWorkerMsg>,
        _: ExecutionPlanMetricsSet,
        _: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        self.0.clone().assign(task, query)
    }

    async fn execute_task(
        &mut self,
        _: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        _: &Arc<TaskContext>,
    ) -> Result<Vec<Batches>> {
        let partitions = request.target_partition_start..request.target_partition_end;
        (self.0).fetch(&self.1, request.task_key.into(), partitions, &metrics)
    }

    /// A worker answers no call of another version.
    async fn get_worker_info(&mut self, _: GetWorkerInfoRequest) -> Result<GetWorkerInfoResponse> {
        Ok(GetWorkerInfoResponse { version: version() })
    }
}
