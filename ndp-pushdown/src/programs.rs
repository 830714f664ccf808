//! What a storage node does with users' modules and tasks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arrow_flight::FlightData;
use bytes::Bytes;
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt, stream};
use nearside_columns::ChunkBatch;
use nearside_rpc::Metrics;
use nearside_sandbox::{Chain, Digest, Error, Module, Sandbox, Stage};
use object_store::ObjectStore;
use object_store::path::Path;
use tonic::Status;

use crate::protocol::{
    END_OF_BATCH, MAX_REQUEST_BYTES, TaskChain, TaskSpec, UNLOADED, store_status,
};
use crate::reply::{Reply, frames};
use crate::responders::{Responders, responders_within};

const SWEEPS_IN_THE_IDLE_TIME: u32 = 4;
const MIN_SWEEP_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(crate) struct NodePrograms {
    sandbox: Arc<Sandbox>,
    /// Those of fragments that call a module. They would keep it in memory, so each sweep forgets them.
    pub(crate) responders: Responders,
    received: AtomicU64,
}

impl NodePrograms {
    /// Until they are dropped, a task on the current runtime unloads their idle modules.
    pub(crate) fn start(sandbox: Sandbox) -> Arc<Self> {
        let pause = MIN_SWEEP_PAUSE.max(sandbox.idle_time() / SWEEPS_IN_THE_IDLE_TIME);
        let programs = Arc::new(Self {
            sandbox: Arc::new(sandbox),
            responders: responders_within(2 * MAX_REQUEST_BYTES),
            received: AtomicU64::new(0),
        });
        let weak = Arc::downgrade(&programs);
        tokio::spawn(async move {
            while weak.upgrade().map(|programs| programs.sweep()).is_some() {
                tokio::time::sleep(pause).await;
            }
        });
        programs
    }

    fn sweep(&self) {
        self.responders.clear();
        self.sandbox.unload_idle();
    }

    pub(crate) fn report(&self, metrics: &mut Metrics) {
        let (received, sandbox) = (self.received.load(Relaxed), &self.sandbox);
        metrics.counter(
            "node_modules_received",
            "Modules that engines have sent",
            received,
        );
        metrics.gauge(
            "node_modules_loaded",
            "Modules kept compiled",
            sandbox.loaded(),
        );
        metrics.gauge(
            "node_tasks_running",
            "Copies of tasks that are running",
            sandbox.running(),
        );
    }

    pub(crate) async fn load(self: Arc<Self>, bytes: Bytes) -> Result<(), Status> {
        self.received.fetch_add(1, Relaxed);
        self.sandbox.load(bytes).await.map(drop).map_err(status)
    }

    pub(crate) fn module(&self, digest: &[u8]) -> Result<Arc<Module>, Status> {
        let digest = Digest::try_from(digest).ok();
        let module = digest.and_then(|digest| self.sandbox.get(&digest));
        module.ok_or_else(|| Status::new(UNLOADED, "the module is not loaded"))
    }

    pub(crate) async fn run(
        &self,
        tasks: &TaskChain,
        store: Arc<dyn ObjectStore>,
        path: &Path,
    ) -> Result<Reply, Status> {
        let stages = tasks.chain.iter().map(|task| self.stage(task));
        let chain = Chain::new(stages.collect::<Result<_, _>>()?).map_err(status)?;
        let batches = chain.run(store, path).await.map_err(status)?;
        let messages = batches.map(|batch| {
            let batch = batch.map_err(status)?;
            let encoded = ChunkBatch::encode(&batch.schema(), &[batch]);
            let encoded = encoded.map_err(|error| Status::internal(error.to_string()))?;
            let end = FlightData::new().with_app_metadata(END_OF_BATCH);
            Ok::<_, Status>(frames(encoded.to_bytes()).chain(stream::iter([Ok(end)])))
        });
        Ok(messages.try_flatten().boxed())
    }

    fn stage(&self, task: &TaskSpec) -> Result<Stage, Status> {
        let arguments = task.arguments.iter();
        let arguments = arguments.map(|value| ScalarValue::try_from(value).ok()?.to_array().ok());
        let arguments: Option<Vec<_>> = arguments.collect();
        let arguments =
            arguments.ok_or_else(|| Status::invalid_argument("an argument is malformed"))?;
        let module = self.module(&task.module)?;
        Stage::new(module, Some(&task.name), &arguments, task.copies as usize).map_err(status)
    }
}

fn status(error: Error) -> Status {
    match error {
        Error::Store(error) => store_status(&error),
        other => Status::invalid_argument(other.to_string()),
    }
}
