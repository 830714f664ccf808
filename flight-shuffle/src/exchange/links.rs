//! Negotiates RDMA with each worker that this process fetches from, and with each that fetches from it.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use datafusion::common::{Result, config_err};
use nearside_rpc::{Fabric, Link, Security};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use url::Url;

use super::Transport;
use super::transport::OpenFabric;
use crate::peers::{Peers, Requests};
use crate::protocol::{BodyAddress, CallPurpose, LinkAnswer, LinkOffer};
use crate::{Code, Fault};

/// How long a worker that could not be linked is reached by TCP before another try.
const REST: Duration = Duration::from_secs(60);

pub(super) struct Links {
    pub(super) fabric: Result<Arc<dyn Fabric>, String>,
    is_required: bool,
    joined: Mutex<HashMap<Url, Arc<tokio::sync::Mutex<Standing>>>>,
    pub(super) served: Mutex<HashMap<u64, Arc<dyn Link>>>,
}

#[derive(Default)]
enum Standing {
    #[default]
    Untried,
    Joined(Arc<Joined>),
    Failed(Instant),
}

/// The reading end of a link.
pub(super) struct Joined {
    pub(super) id: u64,
    link: Arc<dyn Link>,
    is_up: Arc<AtomicBool>,
    _call: Requests,
}

impl Joined {
    pub(super) async fn read(&self, address: BodyAddress) -> io::Result<Bytes> {
        let body = self.link.read(address.remote()).await;
        let body = body.inspect_err(|_| self.is_up.store(false, Relaxed))?;
        match BodyAddress::new(address.remote(), &body) == address {
            true => Ok(body),
            false => Err(io::Error::other("a body changed while it was being read")),
        }
    }
}

impl Links {
    pub(super) fn new(
        transport: Transport,
        open: Option<OpenFabric>,
        security: &Security,
    ) -> Result<Self> {
        let (fabric, is_required) = (
            transport.fabric(open, security),
            transport == Transport::Rdma,
        );
        if let (Err(reason), true) = (&fabric, is_required) {
            return config_err!("the transport rdma cannot be used: {reason}");
        }
        Ok(Self {
            fabric,
            is_required,
            joined: Mutex::default(),
            served: Mutex::default(),
        })
    }

    pub(super) fn served(&self, id: u64) -> Option<Arc<dyn Link>> {
        self.served.lock().get(&id).cloned()
    }

    /// `None` if bodies from `worker` come by TCP.
    pub(super) async fn to(
        &self,
        worker: &Url,
        peers: &Peers,
    ) -> Result<Option<Arc<Joined>>, Fault> {
        let Ok(fabric) = &self.fabric else {
            return Ok(None);
        };
        // A client speaks TLS to another machine without being told to.
        if !self.is_required && peers.uses_tls_to(worker) {
            return Ok(None);
        }
        let standing = self
            .joined
            .lock()
            .entry(worker.clone())
            .or_default()
            .clone();
        let mut standing = standing.lock().await;
        match &*standing {
            Standing::Joined(joined) if joined.is_up.load(Relaxed) => {
                return Ok(Some(joined.clone()));
            }
            Standing::Failed(when) if when.elapsed() < REST => return Ok(None),
            _ => *standing = Standing::Untried,
        }
        let address = worker.authority();
        match join(fabric.clone(), worker, peers).await {
            Ok(joined) => {
                *standing = Standing::Joined(joined.clone());
                Ok(Some(joined))
            }
            Err(fault) if fault.lost_worker().is_some() => Err(fault),
            Err(fault) if self.is_required => Err(Fault::new(
                Code::InvalidArgument,
                format!(
                    "the transport is rdma, and there is no link to the worker {address}: {fault}"
                ),
            )),
            Err(fault) => {
                log::info!("bodies from the worker {address} come by TCP: {fault}");
                *standing = Standing::Failed(Instant::now());
                Ok(None)
            }
        }
    }
}

pub(super) fn refusal(cause: impl ToString) -> Fault {
    Fault::new(Code::FailedPrecondition, cause.to_string())
}

/// Devices block while they set up.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Fault> {
    spawn_blocking(work)
        .await
        .map_err(refusal)?
        .map_err(refusal)
}

/// The address from which this machine reaches `peer`. Nothing is sent.
fn local_address(peer: SocketAddr) -> Option<IpAddr> {
    let socket = UdpSocket::bind(if peer.is_ipv4() {
        "0.0.0.0:0"
    } else {
        "[::]:0"
    })
    .ok()?;
    socket.connect(peer).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

async fn join(fabric: Arc<dyn Fabric>, worker: &Url, peers: &Peers) -> Result<Arc<Joined>, Fault> {
    let peer: SocketAddr = worker.authority().parse().map_err(refusal)?;
    let link = blocking(move || fabric.link(local_address(peer))).await?;
    let offer = LinkOffer {
        details: link.details(),
        address: peer.ip().to_string(),
    };
    let (call, mut replies) = peers.call(worker, CallPurpose::Link(offer)).await?;
    let LinkAnswer { id, details, probe } = replies.next_as().await?;
    let link = blocking(move || link.connect(&details).map(|()| link)).await?;
    let is_up = Arc::new(AtomicBool::new(true));
    let joined = Joined {
        id,
        link,
        is_up: is_up.clone(),
        _call: call,
    };
    joined.read(probe).await.map_err(refusal)?;
    // An idle queue pair does not notice a dead peer, but the call does.
    peers.io.spawn(async move {
        while replies.next().await.is_ok() {}
        is_up.store(false, Relaxed);
    });
    Ok(Arc::new(joined))
}
