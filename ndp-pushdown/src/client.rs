//! The engine's side of a storage node.

use std::sync::Arc;

use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{Action, FlightData, Ticket};
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use nearside_physical_plans::{ChunkBatch, EncodedFragment, Memo, NearData, RowGroup, Summary};
use nearside_qat_io::{Traffic, io_runtime};
use nearside_rpc::{Channel, Security};
use object_store::path::Path;
use prost::Message;
use tokio::sync::OnceCell;
use tonic::Status;

use crate::protocol::{
    MOST_REQUEST_BYTES, Operation, PREPARE, PartitionValue, Request, Run, UNPREPARED, VERSION,
    store_error,
};

/// A smaller fragment goes in every ticket, which saves a round trip.
const MOST_INLINE_BYTES: usize = 8 << 10;

/// A connection to one storage node. It is made when first used, and again after it breaks.
#[derive(Debug)]
pub struct Client {
    address: String,
    flight: FlightServiceClient<Channel>,
    traffic: Arc<Traffic>,
    prepared: Memo<u128, Arc<OnceCell<()>>>,
}

impl Client {
    /// Requests, and the bytes that replies carry, are counted in `traffic`.
    pub fn new(address: &str, security: &Security, traffic: Arc<Traffic>) -> Result<Arc<Self>> {
        let channel = nearside_rpc::connect(address, security, io_runtime()?).map_err(|error| {
            datafusion::common::DataFusionError::Configuration(error.to_string())
        })?;
        Ok(Arc::new(Self {
            address: address.to_owned(),
            flight: FlightServiceClient::new(channel),
            traffic,
            prepared: Memo::new(1024),
        }))
    }

    pub(crate) fn url_of(&self, path: &Path) -> String {
        format!("ndp://{}/{path}", self.address)
    }

    pub(crate) async fn request(
        &self,
        path: &Path,
        operation: Operation,
    ) -> Result<BoxStream<'static, Result<FlightData, Status>>, Status> {
        // As for any store, the answer to a listing or a version check is not data.
        let is_run = matches!(operation, Operation::Run(_));
        let request = Request {
            version: VERSION,
            path: path.to_string(),
            operation: Some(operation),
        };
        self.traffic.record(1, 0);
        let reply = self
            .flight
            .clone()
            .do_get(Ticket::new(request.encode_to_vec()))
            .await?;
        let traffic = self.traffic.clone();
        let count = move |data: &FlightData| {
            let described = if is_run { data.app_metadata.len() } else { 0 };
            traffic.record(0, (data.data_body.len() + described) as u64);
        };
        Ok(reply.into_inner().inspect_ok(count).boxed())
    }

    async fn prepare(&self, fragment: &EncodedFragment) -> Result<(), Status> {
        self.traffic.record(1, 0);
        let action = Action::new(PREPARE, fragment.bytes().clone());
        let reply = self.flight.clone().do_action(action).await?;
        reply.into_inner().try_for_each(|_| async { Ok(()) }).await
    }

    async fn run(
        &self,
        path: &Path,
        fragment: &EncodedFragment,
        mut run: Run,
    ) -> Result<Vec<FlightData>, Status> {
        if fragment.bytes().len() <= MOST_INLINE_BYTES {
            run.fragment = fragment.bytes().clone();
        } else {
            run.digest = Bytes::copy_from_slice(&fragment.digest().to_le_bytes());
            let once = self.prepared.get_or_default(fragment.digest());
            once.get_or_try_init(|| self.prepare(fragment)).await?;
        }
        let reply = match self.request(path, Operation::Run(run.clone())).await {
            Err(status) if status.code() == UNPREPARED => {
                self.prepare(fragment).await?;
                self.request(path, Operation::Run(run)).await?
            }
            reply => reply?,
        };
        reply.try_collect().await
    }
}

/// A node whose root is a prefix of the engine's store.
#[derive(Debug)]
pub struct PrefixNode {
    client: Arc<Client>,
    prefix: Path,
}

impl PrefixNode {
    /// The engine's `prefix/x` is the node's `x`.
    pub fn new(client: Arc<Client>, prefix: Path) -> Self {
        Self { client, prefix }
    }

    async fn ask(
        &self,
        fragment: &EncodedFragment,
        group: &RowGroup,
        summarize: bool,
    ) -> Result<Vec<FlightData>> {
        let (file, meta) = (group.file(), group.file().data.meta());
        let Some(path) = meta
            .location
            .prefix_match(&self.prefix)
            .map(Path::from_iter)
        else {
            return exec_err!("{} is not under the storage node's root", meta.location);
        };
        if fragment.bytes().len() + MOST_INLINE_BYTES > MOST_REQUEST_BYTES {
            return exec_err!("the scan's key filters are too large to send");
        }
        let partition = file.partition.iter().cloned();
        let run = Run {
            e_tag: meta.e_tag.clone(),
            size: meta.size,
            row_group: group.index() as u64,
            partition: partition
                .map(|(name, value)| PartitionValue { name, value })
                .collect(),
            summarize,
            ..Run::default()
        };
        let reply = self.client.run(&path, fragment, run).await;
        Ok(reply.map_err(|status| store_error(&status, self.client.url_of(&path)))?)
    }
}

#[async_trait]
impl NearData for PrefixNode {
    async fn run(&self, fragment: &EncodedFragment, group: &RowGroup) -> Result<ChunkBatch> {
        let reply = self.ask(fragment, group, false).await?;
        ChunkBatch::from_frames(
            &reply
                .into_iter()
                .map(|data| data.data_body)
                .collect::<Vec<_>>(),
        )
    }

    async fn summarize(&self, fragment: &EncodedFragment, group: &RowGroup) -> Result<Summary> {
        let reply = self.ask(fragment, group, true).await?.pop();
        reply
            .and_then(|data| Summary::decode(data.app_metadata).ok())
            .ok_or_else(|| exec_datafusion_err!("the storage node's sample is malformed"))
    }
}
