//! The process that runs tasks, as an Arrow Flight service.

mod inputs;
mod leases;
mod metrics;
mod registry;
mod run;
mod tasks;

use std::fmt::Debug;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_flight::FlightData;
use axum::routing::post;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use nearside_physical_plans::ScanHost;
use nearside_rpc::Metrics;
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::Handle;
use tokio::sync::mpsc::unbounded_channel;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::codegen::BoxFuture;
use tonic::server::{Grpc, StreamingService};
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

use self::leases::Leases;
pub(crate) use self::metrics::metrics_of;
use self::registry::TaskRegistry;
use crate::exchange::{Answers, Inbound};
use crate::protocol::{
    CallPurpose, Greeting, MAX_MESSAGE_BYTES, Metadata, Versioned, WorkerCall, version,
};
use crate::{Code, Exchange, Fault, Usage};

const DO_EXCHANGE: &str = "/arrow.flight.protocol.FlightService/DoExchange";

/// What a worker needs of the program that it is in.
pub trait WorkerHost: ScanHost {
    /// What its scans have read so far.
    fn usage(&self) -> Usage;

    /// `error` as the coordinator's user is to see it.
    fn describe(&self, error: DataFusionError) -> Fault;
}

/// Runs the tasks that coordinators send, and serves their output.
#[derive(Debug)]
pub struct Worker {
    host: Arc<dyn WorkerHost>,
    exchange: Arc<Exchange>,
    runtime: Arc<RuntimeEnv>,
    compute: Handle,
    greeting: Greeting,
    tasks: Arc<TaskRegistry>,
    leases: Leases,
    resumed: AtomicU64,
    reported: Mutex<Usage>,
    closing: CancellationToken,
}

impl Worker {
    /// Tasks run on the current Tokio runtime. Row groups are placed by `name`, or else by
    /// the address at which a coordinator finds the worker.
    pub fn new(
        host: Arc<dyn WorkerHost>,
        exchange: Arc<Exchange>,
        runtime: Arc<RuntimeEnv>,
        name: Option<String>,
    ) -> Arc<Self> {
        let (has_spool, threads) = (exchange.has_spool(), host.threads());
        Arc::new(Self {
            host,
            exchange,
            runtime,
            compute: Handle::current(),
            greeting: Greeting {
                instance: uuid::Uuid::new_v4().as_u64_pair().1,
                name,
                threads: threads as u32,
                has_spool,
            },
            tasks: Arc::default(),
            leases: Leases::default(),
            resumed: AtomicU64::new(0),
            reported: Mutex::default(),
            closing: CancellationToken::new(),
        })
    }

    /// What a server needs to serve this worker.
    pub fn routes(self: &Arc<Self>) -> Routes {
        let (calls, worker) = (Calls(self.clone()), self.clone());
        let do_exchange = post(async move |request: axum::extract::Request| {
            let mut grpc =
                Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_MESSAGE_BYTES);
            grpc.streaming(calls, request).await
        });
        let router = Routes::default()
            .into_axum_router()
            .route(DO_EXCHANGE, do_exchange);
        router
            .merge(nearside_rpc::metrics_route(move |metrics| {
                worker.report(metrics)
            }))
            .into()
    }

    /// Turns new queries away, and returns when it has no task.
    pub async fn drain(&self) {
        self.closing.cancel();
        self.tasks.none_left().await;
    }

    fn usage(&self) -> Usage {
        Usage {
            shuffle_bytes: self.exchange.received_bytes(),
            ..self.host.usage()
        }
    }

    fn report(&self, metrics: &mut Metrics) {
        let usage = self.usage();
        metrics.gauge(
            "worker_tasks",
            "Tasks that have not ended",
            self.tasks.count(),
        );
        metrics.counter(
            "worker_resumed_tasks",
            "Tasks whose work was used again after another worker was lost",
            self.resumed.load(Relaxed),
        );
        metrics.gauge(
            "memory_reserved_bytes",
            "Memory that operators hold",
            self.runtime.memory_pool.reserved(),
        );
        metrics.counter(
            "storage_bytes",
            "Bytes read from stores and nodes",
            usage.storage_bytes,
        );
        metrics.counter(
            "cache_bytes",
            "Bytes that the cache served",
            usage.cache_bytes,
        );
        self.exchange.report(metrics);
    }

    async fn answer(
        self: &Arc<Self>,
        purpose: CallPurpose,
        inbound: Inbound,
        answers: Answers,
    ) -> Result<()> {
        match purpose {
            CallPurpose::Hello(()) if self.closing.is_cancelled() => {
                answers.unavailable("it is shutting down")
            }
            CallPurpose::Hello(()) => answers.send(self.greeting.to_flight()),
            CallPurpose::Task(assignment) => self.run_task(*assignment, inbound, answers).await?,
            CallPurpose::Fetch(fetch) => self.serve_fetch(fetch, inbound, answers).await?,
            CallPurpose::Watch(watch) => self.beat(watch, inbound, answers).await,
            // A link would otherwise hold up the server's shutdown.
            CallPurpose::Link(offer) => tokio::select! {
                served = self.exchange.serve_link(offer, inbound, answers) => served?,
                () = self.closing.cancelled().then(|()| self.tasks.none_left()) => {}
            },
        }
        Ok(())
    }

    async fn accept(
        self: Arc<Self>,
        mut messages: Streaming<FlightData>,
    ) -> Result<BoxStream<'static, Result<FlightData, Status>>, Status> {
        let command = messages
            .message()
            .await?
            .and_then(|first| first.flight_descriptor)
            .unwrap_or_default()
            .cmd;
        let theirs = Versioned::decode(command.clone())
            .unwrap_or_default()
            .version;
        if theirs != version() {
            let message = format!(
                "the worker speaks cluster protocol {} and its caller {theirs:?}; run one release on all",
                version()
            );
            return Err(Fault::new(Code::InvalidArgument, message).into());
        }
        let purpose = WorkerCall::decode(command)
            .ok()
            .and_then(|call| call.purpose);
        let purpose = purpose.ok_or_else(|| Fault::malformed("a call to a worker"))?;

        let (sender, receiver) = unbounded_channel();
        // A greeting or a heartbeat must not wait behind a query.
        let runtime = match purpose {
            CallPurpose::Hello(()) | CallPurpose::Link(_) | CallPurpose::Watch(_) => {
                Handle::current()
            }
            _ => self.compute.clone(),
        };
        let _entered = runtime.enter();
        let task = SpawnedTask::spawn(async move {
            let answering = self.answer(purpose, Inbound(messages), Answers(sender.clone()));
            let answered = AssertUnwindSafe(answering).catch_unwind().await;
            if let Err(error) =
                answered.unwrap_or_else(|_| internal_err!("a worker's task panicked"))
            {
                let fault = Fault::within(&error)
                    .cloned()
                    .unwrap_or_else(|| self.host.describe(error));
                let _ = sender.send(Err(fault.into()));
            }
        });
        let answers = UnboundedReceiverStream::new(receiver);
        Ok(answers
            .inspect(move |_| {
                let _kept = &task;
            })
            .boxed())
    }
}

#[derive(Clone)]
struct Calls(Arc<Worker>);

impl StreamingService<FlightData> for Calls {
    type Response = FlightData;
    type ResponseStream = BoxStream<'static, Result<FlightData, Status>>;
    type Future = BoxFuture<Response<Self::ResponseStream>, Status>;

    fn call(&mut self, request: Request<Streaming<FlightData>>) -> Self::Future {
        let accepting = self.0.clone().accept(request.into_inner());
        Box::pin(async move { accepting.await.map(Response::new) })
    }
}
