//! The engine's side of a storage node.

use std::convert::Infallible;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{Action, FlightData, Ticket};
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_err};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use nearside_physical_plans::{DataFile, EncodedFragment, NearData, NodeRequest};
use nearside_rpc::{Channel, Security};
use nearside_sandbox::{Digest, Module};
use nearside_stores::{Traffic, io_runtime};
use object_store::path::Path;
use parking_lot::Mutex;
use prost::Message;
use quick_cache::sync::Cache;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};

use crate::link::LinkMeter;
use crate::protocol::{
    BUSY, LOAD, MAX_REQUEST_BYTES, NodeOperation, PREPARE, PartitionValue, Request, Run, UNLOADED,
    UNPREPARED, VERSION, store_error,
};

/// Received and not yet taken, for each reply.
const FRAMES_AHEAD: usize = 16;
/// A node that cannot be used is left alone for this long, so that each scan does not wait for it.
const REST: Duration = Duration::from_secs(30);
/// A smaller fragment goes in every ticket, which saves a round trip.
const MAX_INLINE_BYTES: usize = 8 << 10;

/// A connection to one storage node. It is made when first used, and again after it breaks.
#[derive(Debug)]
pub struct Client {
    address: String,
    flight: FlightServiceClient<Channel>,
    traffic: Arc<Traffic>,
    prepared: Cache<u128, Arc<OnceCell<()>>>,
    /// When each module was last sent.
    loaded: Cache<Digest, Arc<tokio::sync::Mutex<Option<Instant>>>>,
    link: Arc<LinkMeter>,
    io: Handle,
    failed_at: Mutex<Option<Instant>>,
}

impl Client {
    /// Requests, and the bytes that replies carry, are counted in `traffic`.
    pub fn new(address: &str, security: &Security, traffic: Arc<Traffic>) -> Result<Arc<Self>> {
        let io = io_runtime()?.clone();
        let channel = nearside_rpc::connect(address, security, &io)
            .map_err(|error| DataFusionError::Configuration(error.to_string()))?;
        Ok(Arc::new(Self {
            address: address.to_owned(),
            flight: FlightServiceClient::new(channel),
            traffic,
            prepared: Cache::new(1024),
            loaded: Cache::new(1024),
            link: Arc::default(),
            io,
            failed_at: Mutex::default(),
        }))
    }

    pub(crate) fn url_of(&self, path: &Path) -> String {
        format!("ndp://{}/{path}", self.address)
    }

    /// The reply is received on the network threads, where queries cannot delay its timing.
    /// Dropping it cancels the call.
    pub(crate) fn request(
        &self,
        path: &Path,
        operation: NodeOperation,
    ) -> BoxStream<'static, Result<FlightData, Status>> {
        let request = Request {
            version: VERSION,
            path: path.to_string(),
            operation: Some(operation),
        };
        self.traffic.record(1, 0);
        let (mut flight, link, traffic) =
            (self.flight.clone(), self.link.clone(), self.traffic.clone());
        let (sender, receiver) = mpsc::channel(FRAMES_AHEAD);
        let receive = async move {
            let mut reply = flight
                .do_get(Ticket::new(request.encode_to_vec()))
                .await?
                .into_inner();
            let arrival = link.arrival(Instant::now());
            while let Some(data) = reply.message().await? {
                // As for any store, the answer to a listing or a version check is not data.
                traffic.record(0, data.data_body.len() as u64);
                arrival.add(data.data_body.len(), Instant::now());
                if sender.send(Ok(data)).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        let _entered = self.io.enter();
        let task = SpawnedTask::spawn(receive);
        let failure = async {
            let abrupt = |_| Err(Status::internal("the call ended abruptly"));
            task.join().await.unwrap_or_else(abrupt).err().map(Err)
        };
        let failure = stream::once(failure).filter_map(std::future::ready);
        ReceiverStream::new(receiver).chain(failure).boxed()
    }

    fn is_resting(&self) -> bool {
        self.failed_at.lock().is_some_and(|at| at.elapsed() < REST)
    }

    /// These failures are the node's or the link's, not one query's.
    fn note_failure(&self, status: &Status) {
        let is_lasting = [
            Code::Unavailable,
            Code::Unauthenticated,
            Code::Unimplemented,
        ]
        .contains(&status.code());
        let mut failed_at = self.failed_at.lock();
        if is_lasting && failed_at.is_none_or(|at| at.elapsed() >= REST) {
            *failed_at = Some(Instant::now());
            log::warn!(
                "nothing is pushed to {} for now: {}",
                self.address,
                status.message()
            );
        }
    }

    /// Sends `modules` only if `request` finds that the node lacks one, and then asks again.
    pub(crate) async fn with_modules<T, F: Future<Output = Result<T, Status>>>(
        &self,
        modules: &[Arc<Module>],
        request: impl Fn() -> F,
    ) -> Result<T, Status> {
        let asked = Instant::now();
        match request().await {
            Err(status) if status.code() == UNLOADED => {}
            reply => return reply,
        }
        for module in modules {
            // Many requests find it missing at once, and one sends it.
            let sent = shared(&self.loaded, module.digest());
            let mut sent = sent.lock().await;
            if sent.is_none_or(|sent| sent < asked) {
                self.act(LOAD, module.bytes()).await?;
                *sent = Some(Instant::now());
            }
        }
        request().await
    }

    async fn prepare(&self, fragment: &EncodedFragment) -> Result<(), Status> {
        self.act(PREPARE, fragment.bytes()).await
    }

    async fn act(&self, action: &str, body: &Bytes) -> Result<(), Status> {
        self.traffic.record(1, 0);
        let action = Action::new(action, body.clone());
        let reply = self.flight.clone().do_action(action).await?;
        reply.into_inner().try_for_each(|_| async { Ok(()) }).await
    }

    async fn run(
        &self,
        path: &Path,
        fragment: &EncodedFragment,
        mut run: Run,
    ) -> Result<Vec<FlightData>, Status> {
        if fragment.bytes().len() <= MAX_INLINE_BYTES {
            run.fragment = fragment.bytes().clone();
        } else {
            run.digest = Bytes::copy_from_slice(&fragment.digest().to_le_bytes());
            let once = shared(&self.prepared, &fragment.digest());
            once.get_or_try_init(|| self.prepare(fragment)).await?;
        }
        let ask = || {
            self.request(path, NodeOperation::Run(run.clone()))
                .try_collect()
        };
        match ask().await {
            Err(status) if status.code() == UNPREPARED => {
                self.prepare(fragment).await?;
                ask().await
            }
            reply => reply,
        }
    }
}

/// The value of `key`, or a new one that all callers then share.
fn shared<K: Clone + Eq + Hash, V: Clone + Default>(cache: &Cache<K, V>, key: &K) -> V {
    let Ok(value) = cache.get_or_insert_with(key, || Ok::<_, Infallible>(V::default()));
    value
}

/// A node whose root is a prefix of the engine's store.
#[derive(Debug)]
pub struct PrefixNode {
    pub(crate) client: Arc<Client>,
    prefix: Path,
}

impl PrefixNode {
    /// The engine's `prefix/x` is the node's `x`.
    pub fn new(client: Arc<Client>, prefix: Path) -> Self {
        Self { client, prefix }
    }

    pub(crate) fn path_there(&self, path: &Path) -> Result<Path> {
        match path.prefix_match(&self.prefix) {
            Some(rest) => Ok(Path::from_iter(rest)),
            None => exec_err!("{path} is not under the storage node's root"),
        }
    }
}

#[async_trait]
impl NearData for PrefixNode {
    async fn ask(
        &self,
        fragment: &EncodedFragment,
        file: &DataFile,
        partition: &[(String, Option<String>)],
        overlay: Bytes,
        row_group: usize,
        question: NodeRequest,
    ) -> Result<Vec<Bytes>> {
        if self.client.is_resting() {
            return exec_err!("the storage node has just failed");
        }
        let meta = file.meta();
        let path = self.path_there(&meta.location)?;
        if fragment.bytes().len() + MAX_INLINE_BYTES > MAX_REQUEST_BYTES {
            return exec_err!("the scan's key filters are too large to send");
        }
        let partition = partition.iter().cloned();
        let run = Run {
            e_tag: meta.e_tag.clone(),
            size: meta.size,
            row_group: row_group as u64,
            partition: partition
                .map(|(name, value)| PartitionValue { name, value })
                .collect(),
            overlay,
            question,
            ..Run::default()
        };
        let request = || self.client.run(&path, fragment, run.clone());
        match self.client.with_modules(fragment.modules(), request).await {
            Ok(reply) => Ok(reply.into_iter().map(|data| data.data_body).collect()),
            Err(status) if status.code() == BUSY => Err(DataFusionError::ResourcesExhausted(
                status.message().to_owned(),
            )),
            Err(status) => {
                self.client.note_failure(&status);
                Err(store_error(&status, self.client.url_of(&path)).into())
            }
        }
    }

    fn link_rate(&self) -> Option<f64> {
        self.client.link.rate()
    }

    fn place(&self) -> nearside_physical_plans::NodePlace {
        nearside_physical_plans::NodePlace {
            address: self.client.address.clone(),
            prefix: self.prefix.to_string(),
        }
    }
}
