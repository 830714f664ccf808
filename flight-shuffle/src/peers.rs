//! Calls to workers, over one connection to each.

use std::collections::HashMap;
use std::net::SocketAddr;

use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::{StreamExt, stream};
use nearside_rpc::{Channel, Security};
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedSender, WeakUnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use url::Url;

use crate::protocol::{CallPurpose, MAX_MESSAGE_BYTES, Metadata, WorkerCall, version};
use crate::{Code, Fault};

/// How plans name a worker: one address, and as its path the name that its certificate has.
pub(crate) fn url_of(address: SocketAddr, host: &str) -> Result<Url, Fault> {
    let url = format!("grpc://{address}/{}", host.trim_matches(['[', ']']));
    url.parse()
        .map_err(|_| Fault::malformed(&format!("the worker address {address}")))
}

#[derive(Debug)]
pub(crate) struct Peers {
    security: Security,
    pub(crate) io: Handle,
    channels: Mutex<HashMap<Url, Channel>>,
}

/// The caller's half of a call. The worker sees it hang up when all clones are dropped.
#[derive(Debug, Clone)]
pub(crate) struct Requests(UnboundedSender<FlightData>);

impl Requests {
    /// If the call has failed, its replies say so.
    pub(crate) fn send(&self, message: &impl Metadata) {
        let _ = self.0.send(message.to_flight());
    }

    pub(crate) fn downgrade(&self) -> WeakRequests {
        WeakRequests(self.0.downgrade())
    }
}

/// Does not keep the call open.
pub(crate) struct WeakRequests(WeakUnboundedSender<FlightData>);

impl WeakRequests {
    pub(crate) fn send(&self, message: &impl Metadata) {
        if let Some(sender) = self.0.upgrade() {
            Requests(sender).send(message);
        }
    }
}

pub(crate) struct Replies {
    worker: Url,
    messages: Streaming<FlightData>,
}

impl Replies {
    /// Every call is ended by its caller, so an end here is a failure.
    pub(crate) async fn next(&mut self) -> Result<FlightData, Fault> {
        match self.messages.message().await {
            Ok(Some(message)) => Ok(message),
            Ok(None) => Err(Fault::loss(&self.worker, "it ended a call early")),
            Err(status) => Err(Fault::of_status(&status, &self.worker)),
        }
    }

    pub(crate) async fn next_as<M: Metadata>(&mut self) -> Result<M, Fault> {
        M::from_flight(&self.next().await?)
    }
}

impl Peers {
    pub(crate) fn new(security: Security, io: Handle) -> Self {
        Self {
            security,
            io,
            channels: Mutex::default(),
        }
    }

    pub(crate) async fn call(
        &self,
        worker: &Url,
        purpose: CallPurpose,
    ) -> Result<(Requests, Replies), Fault> {
        let call = WorkerCall {
            version: version(),
            purpose: Some(purpose),
        };
        let first =
            FlightData::new().with_descriptor(FlightDescriptor::new_cmd(call.encode_to_vec()));
        let (requests, later) = unbounded_channel();
        let outgoing = stream::iter([first]).chain(UnboundedReceiverStream::new(later));
        let mut client = FlightServiceClient::new(self.channel(worker)?)
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        match client.do_exchange(outgoing).await {
            Ok(response) => {
                let (worker, messages) = (worker.clone(), response.into_inner());
                Ok((Requests(requests), Replies { worker, messages }))
            }
            Err(status) => {
                self.forget(worker);
                Err(Fault::of_status(&status, worker))
            }
        }
    }

    pub(crate) fn uses_tls_to(&self, worker: &Url) -> bool {
        let host = worker.host_str().unwrap_or_default();
        self.security.uses_tls_to(host.trim_matches(['[', ']']))
    }

    /// The next call makes a new connection. Calls in progress keep the old one.
    pub(crate) fn forget(&self, worker: &Url) {
        self.channels.lock().remove(worker);
    }

    fn channel(&self, worker: &Url) -> Result<Channel, Fault> {
        let mut channels = self.channels.lock();
        if let Some(channel) = channels.get(worker) {
            return Ok(channel.clone());
        }
        let name = worker.path().trim_start_matches('/');
        let channel =
            nearside_rpc::connect_as(worker.authority(), Some(name), &self.security, &self.io)
                .map_err(|error| Fault::new(Code::InvalidArgument, error.to_string()))?;
        channels.insert(worker.clone(), channel.clone());
        Ok(channel)
    }
}
