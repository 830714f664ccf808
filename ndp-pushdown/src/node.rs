//! What a storage node does with a request.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_flight::FlightData;
use bytes::Bytes;
use datafusion::common::DataFusionError;
use futures::stream::{self, TryChunksError};
use futures::{StreamExt, TryStreamExt};
use nearside_operators::spawn_job;
use nearside_physical_plans::{
    EncodedFragment, Responder, RowGroup, ScanContext, Store, TableFile,
};
use nearside_rpc::Metrics;
use nearside_sandbox::Sandbox;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta};
use prost::Message;
use tokio::runtime::Handle;
use tonic::Status;

use crate::admission::Admission;
use crate::programs::NodePrograms;
use crate::protocol::{
    BUSY, FoundObject, Get, ListingPage, MAX_REQUEST_BYTES, NodeOperation, Request, Run, UNLOADED,
    UNPREPARED, VERSION, store_status,
};
use crate::reply::{Reply, frames};
use crate::responders::{Responders, responders_within};

const ENTRIES_PER_MESSAGE: usize = 500;

/// Serves the objects of one store, and runs fragments on them.
#[derive(Debug)]
pub struct Node {
    root: Arc<Store>,
    location: String,
    context: Arc<ScanContext>,
    responders: Responders,
    programs: Option<Arc<NodePrograms>>,
    admission: Admission,
    compute: Handle,
    counts: NodeCounters,
}

#[derive(Debug, Default)]
struct NodeCounters {
    requests: AtomicU64,
    answered: AtomicU64,
    answer_bytes: AtomicU64,
    handed_back: AtomicU64,
    failed: AtomicU64,
}

impl Node {
    /// `root` must reach nothing but what is to be served. The node's cache
    /// lists its chunks under `location`. Fragments run on `compute`, within about `memory_bytes`.
    pub fn new(
        root: Store,
        location: String,
        context: Arc<ScanContext>,
        compute: Handle,
        memory_bytes: u64,
    ) -> Self {
        let threads = compute.metrics().num_workers();
        Self {
            admission: Admission::new(threads, memory_bytes, root.is_remote()),
            root: Arc::new(root),
            location,
            context,
            responders: responders_within(4 * MAX_REQUEST_BYTES),
            programs: None,
            compute,
            counts: NodeCounters::default(),
        }
    }

    /// The same, running the modules that engines send. Call it on a Tokio runtime.
    pub fn with_programs(mut self, sandbox: Sandbox) -> Self {
        self.programs = Some(NodePrograms::start(sandbox));
        self
    }

    pub(crate) fn programs(&self) -> Result<&Arc<NodePrograms>, Status> {
        self.programs.as_ref().ok_or_else(|| {
            Status::permission_denied(
                "the node runs no programs; start it with --allow-programs, or SET nearside.pushdown = 'never'",
            )
        })
    }

    pub(crate) fn report(&self, metrics: &mut Metrics) {
        if let Some(programs) = &self.programs {
            programs.report(metrics);
        }
        let counts = &self.counts;
        for (name, help, count) in [
            (
                "node_requests",
                "Reads, listings and row groups asked for",
                &counts.requests,
            ),
            (
                "node_row_groups_answered",
                "Row groups answered",
                &counts.answered,
            ),
            (
                "node_answer_bytes",
                "Bytes of those answers",
                &counts.answer_bytes,
            ),
            (
                "node_row_groups_handed_back",
                "Row groups declined for want of room",
                &counts.handed_back,
            ),
            (
                "node_row_groups_failed",
                "Row groups that ended in an error",
                &counts.failed,
            ),
        ] {
            metrics.counter(name, help, count.load(Relaxed));
        }
        metrics.gauge(
            "node_row_groups_in_hand",
            "Row groups running or waiting",
            self.admission.in_hand(),
        );
        metrics.counter(
            "cache_bytes",
            "Bytes that the cache served",
            self.context.cache_bytes(),
        );
        metrics.counters(self.context.engine().counters());
    }

    pub(crate) async fn answer(self: Arc<Self>, ticket: Bytes) -> Result<Reply, Status> {
        self.counts.requests.fetch_add(1, Relaxed);
        let request = Request::decode(ticket)
            .map_err(|_| Status::invalid_argument("the ticket is not Nearside's"))?;
        if request.version != VERSION {
            let theirs = request.version;
            return Err(Status::unimplemented(format!(
                "the engine speaks protocol version {theirs} and the node {VERSION}; run one release on both"
            )));
        }
        // This refuses `..` and empty segments.
        let path = Path::parse(&request.path)
            .map_err(|_| Status::invalid_argument("the path is not valid"))?;
        match request.operation {
            Some(NodeOperation::Get(get)) => self.get(&path, get).await,
            Some(NodeOperation::List(list)) if list.one_level => self.list_one_level(&path).await,
            Some(NodeOperation::List(_)) => Ok(self.list(&path)),
            Some(NodeOperation::Run(run)) => {
                let node = self.clone();
                let reply = self
                    .on_compute(async move { node.run(path, run).await })
                    .await;
                match &reply {
                    Ok(_) => self.counts.answered.fetch_add(1, Relaxed),
                    Err(status) if status.code() == BUSY => {
                        self.counts.handed_back.fetch_add(1, Relaxed)
                    }
                    Err(status) if [UNPREPARED, UNLOADED].contains(&status.code()) => 0,
                    Err(status) => {
                        log::warn!(
                            "a row group of {} failed: {}",
                            request.path,
                            status.message()
                        );
                        self.counts.failed.fetch_add(1, Relaxed)
                    }
                };
                reply
            }
            Some(NodeOperation::Tasks(tasks)) => {
                let objects = self.root.objects().clone();
                self.programs()?.run(&tasks, objects, &path).await
            }
            None => Err(Status::invalid_argument(
                "the request has no operation that this node knows",
            )),
        }
    }

    /// Keeps the network threads free. Dropping the future, as a cancelled call does, stops the work.
    pub(crate) async fn on_compute<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Status>> + Send + 'static,
    ) -> Result<T, Status> {
        let task = {
            let _entered = self.compute.enter();
            spawn_job(work)
        };
        task.await
            .map_err(|_| Status::internal("the node's work on the request ended abruptly"))?
    }

    async fn get(&self, path: &Path, get: Get) -> Result<Reply, Status> {
        let options = GetOptions {
            range: get.range(),
            if_match: get.if_match,
            head: get.head,
            ..Default::default()
        };
        let result = self
            .root
            .objects()
            .get_opts(path, options)
            .await
            .map_err(|error| store_status(&error))?;
        let found = FoundObject {
            object: result.meta.clone().into(),
            start: result.range.start,
            end: result.range.end,
        };
        let header = stream::iter([Ok(message(&found))]);
        if get.head {
            return Ok(header.boxed());
        }
        let body = result.into_stream().map_err(|error| store_status(&error));
        Ok(header.chain(body.map_ok(frames).try_flatten()).boxed())
    }

    fn list(&self, path: &Path) -> Reply {
        let objects = self.root.objects().list(Some(path));
        let pages = objects
            .try_chunks(ENTRIES_PER_MESSAGE)
            .map_ok(|objects| page(objects, &[]));
        pages
            .map_err(|TryChunksError(_, error)| store_status(&error))
            .boxed()
    }

    async fn list_one_level(&self, path: &Path) -> Result<Reply, Status> {
        let listed = self.root.objects().list_with_delimiter(Some(path)).await;
        let listed = listed.map_err(|error| store_status(&error))?;
        let objects = listed.objects.chunks(ENTRIES_PER_MESSAGE);
        let folders = listed.common_prefixes.chunks(ENTRIES_PER_MESSAGE);
        let pages: Vec<_> = (objects.map(|objects| page(objects.to_vec(), &[])))
            .chain(folders.map(|folders| page(vec![], folders)))
            .map(Ok)
            .collect();
        Ok(stream::iter(pages).boxed())
    }

    pub(crate) fn prepare(&self, fragment: Bytes) -> Result<Arc<Responder>, Status> {
        let fragment = EncodedFragment::new(fragment);
        let digest = Bytes::copy_from_slice(&fragment.digest().to_le_bytes());
        if let Some(responder) = self.prepared(&digest) {
            return Ok(responder);
        }
        let (mut modules, mut responders) = (vec![], &self.responders);
        for digest in fragment.module_digests() {
            modules.push(self.programs()?.module(&digest)?);
            responders = &self.programs()?.responders;
        }
        let fragment = fragment.with_modules(modules);
        let responder = Responder::new(self.context.clone(), &self.location, &fragment);
        let responder =
            Arc::new(responder.map_err(|error| Status::invalid_argument(error.message()))?);
        responders.insert(digest, (responder.clone(), fragment.bytes().len()));
        Ok(responder)
    }

    fn prepared(&self, digest: &Bytes) -> Option<Arc<Responder>> {
        let with_modules = || self.programs.as_ref()?.responders.get(digest);
        Some(self.responders.get(digest).or_else(with_modules)?.0)
    }

    /// The reply is whole before any of it is sent, so the engine never has part of a row group.
    async fn run(&self, location: Path, run: Run) -> Result<Reply, Status> {
        let _place = self.admission.enter()?;
        let responder = match run.fragment.is_empty() {
            true => self
                .prepared(&run.digest)
                .ok_or_else(|| Status::new(UNPREPARED, "unknown fragment"))?,
            false => self.prepare(run.fragment)?,
        };
        let meta = ObjectMeta {
            location,
            size: run.size,
            e_tag: run.e_tag,
            last_modified: Default::default(),
            version: None,
        };
        let opened = self.context.open_to_read(&self.root, meta, &self.location);
        let (data, _bytes) = opened.await.map_err(scan_status)?;
        let folders = run.partition.into_iter();
        let partition = folders.map(|folder| (folder.name, folder.value)).collect();
        let file = TableFile::received(data, partition, None, &run.overlay);
        let file = file.map_err(scan_status)?;
        let group = RowGroup::new(Arc::new(file), run.row_group as usize).map_err(scan_status)?;
        let turn = self.admission.turn(responder.working_bytes(&group)).await?;
        let answer = responder
            .answer(&group, run.question)
            .await
            .map_err(scan_status)?;
        self.counts
            .answer_bytes
            .fetch_add(answer.len() as u64, Relaxed);
        let memory = turn.finish(answer.len() as u64);
        Ok(frames(answer)
            .inspect(move |_| {
                let _held_until_sent = &memory;
            })
            .boxed())
    }
}

fn scan_status(error: DataFusionError) -> Status {
    match error.find_root() {
        DataFusionError::ObjectStore(error) => store_status(error),
        other => Status::unknown(other.message()),
    }
}

fn page(objects: Vec<ObjectMeta>, folders: &[Path]) -> FlightData {
    message(&ListingPage {
        objects: objects.into_iter().map(Into::into).collect(),
        folders: folders.iter().map(Path::to_string).collect(),
    })
}

fn message(message: &impl Message) -> FlightData {
    FlightData::new().with_app_metadata(message.encode_to_vec())
}
