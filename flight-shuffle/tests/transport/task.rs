//! A worker with no store, and one task on it, through any transport. The benchmark uses it too.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion_distributed::{
    ChannelResolver, ExecuteTaskRequest, MaybeEncoded, ProducerHead, SetPlanRequest, TaskKey,
};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use nearside_flight_shuffle::{Code, Exchange, Fault, Usage, Worker, WorkerHost};
use nearside_physical_plans::{NearData, NodePlace, ScanContext, ScanHost, Store};
use nearside_rpc::{Security, Server};
use tokio::task::JoinSet;
use url::Url;

#[derive(Debug)]
struct NoStores;

impl ScanHost for NoStores {
    fn context(&self) -> Arc<ScanContext> {
        Arc::new(ScanContext::new(None))
    }

    fn threads(&self) -> usize {
        2
    }

    fn store(&self, url: &ObjectStoreUrl) -> Result<Arc<Store>> {
        not_impl_err!("{url}")
    }

    fn node(&self, place: &NodePlace) -> Result<Arc<dyn NearData>> {
        not_impl_err!("{place:?}")
    }
}

impl WorkerHost for NoStores {
    fn usage(&self) -> Usage {
        Usage::default()
    }

    fn describe(&self, error: DataFusionError) -> Fault {
        Fault::new(Code::Unknown, error.to_string())
    }
}

pub(crate) fn security() -> Security {
    Security::default().with_insecure(true)
}

pub(crate) async fn start_worker(host: &str, exchange: Arc<Exchange>) -> (Server, Url) {
    start_worker_with(host, exchange, security()).await
}

pub(crate) async fn start_worker_with(
    host: &str,
    exchange: Arc<Exchange>,
    security: Security,
) -> (Server, Url) {
    let routes = Worker::new(Arc::new(NoStores), exchange, Arc::default(), None).routes();
    let address = format!("{host}:0");
    let starting = async move { Server::start(&address, &security, routes).await };
    let server = nearside_stores::io_runtime()
        .unwrap()
        .spawn(starting)
        .await
        .unwrap()
        .unwrap();
    let url = format!("grpc://{}/{host}", server.address())
        .parse()
        .unwrap();
    (server, url)
}

/// It ends when dropped.
pub(crate) struct Task {
    pub(crate) partitions: Vec<BoxStream<'static, Result<RecordBatch>>>,
    _control: JoinSet<usize>,
}

impl Task {
    pub(crate) async fn start(
        channels: &(dyn ChannelResolver + Send + Sync),
        worker: &Url,
        plan: Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
        headers: tonic::codegen::http::HeaderMap,
    ) -> Self {
        let task_key = TaskKey {
            query_id: uuid::Uuid::new_v4(),
            stage_id: 1,
            task_number: 0,
        };
        let fetch = ExecuteTaskRequest {
            task_key,
            target_partition_start: 0,
            target_partition_end: plan.output_partitioning().partition_count(),
            producer_head: ProducerHead::None,
        };
        let assignment = SetPlanRequest {
            task_key,
            task_count: 1,
            plan: MaybeEncoded::Decoded(plan),
            work_unit_feed_declarations: vec![],
            target_worker_url: worker.clone(),
            query_start_time_ns: 0,
        };
        let mut channel = channels.get_worker_client_for_url(worker).await.unwrap();
        let query = stream::pending().boxed();
        let replies =
            channel.coordinator_channel(headers, assignment, query, Default::default(), context);
        let mut control = JoinSet::new();
        control.spawn(replies.await.unwrap().count());
        let partitions =
            channel.execute_task(Default::default(), fetch, Default::default(), context);
        Self {
            partitions: partitions.await.unwrap(),
            _control: control,
        }
    }
}
