use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, lookup_host};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_stream::StreamExt;
use tonic::codegen::http::HeaderValue;
use tonic::service::{InterceptorLayer, Routes};
use tonic::transport::ServerTlsConfig;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Status};

use crate::connection::Connection;
use crate::{Error, Result, Security, tuning};

/// How long a shutdown waits for calls in progress.
const DRAIN_LIMIT: Duration = Duration::from_secs(30);

/// A running gRPC server. Dropping it closes its connections at once.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    draining: watch::Sender<bool>,
    task: JoinHandle<Result<(), tonic::transport::Error>>,
}

impl Server {
    /// Serves `routes` on `address` (`HOST:PORT`; port 0 picks a free one), on
    /// the current runtime.
    ///
    /// An address other than loopback is refused unless `security` has a token
    /// and an identity, or is insecure.
    pub async fn start(address: &str, security: &Security, routes: Routes) -> Result<Self> {
        let authorization = security.authorization()?;
        let mut builder = tonic::transport::Server::builder()
            .initial_stream_window_size(tuning::STREAM_WINDOW)
            .initial_connection_window_size(tuning::CONNECTION_WINDOW)
            .max_frame_size(tuning::FRAME_SIZE)
            .http2_keepalive_interval(Some(tuning::PING_INTERVAL))
            .http2_keepalive_timeout(Some(tuning::PING_TIMEOUT));
        if let Some(identity) = security.identity.clone() {
            let tls = ServerTlsConfig::new()
                .identity(identity)
                .timeout(tuning::PING_TIMEOUT);
            builder = builder.tls_config(tls).map_err(Error::tls)?;
        }

        let is_protected = authorization.is_some() && security.identity.is_some();
        let (listener, address) = listen(address, is_protected || security.insecure).await?;
        let (draining, mut state) = watch::channel(false);
        let lifetime = state.clone();
        let incoming = TcpIncoming::from(listener)
            .with_nodelay(Some(true))
            .map(move |socket| socket.map(|socket| Connection::new(socket, lifetime.clone())));
        let serving = builder
            .layer(InterceptorLayer::new(move |request| {
                authorize(request, authorization.as_ref())
            }))
            .add_routes(routes)
            .serve_with_incoming_shutdown(incoming, async move {
                // An error means that the server was dropped, which ends it too.
                let _ = state.wait_for(|draining| *draining).await;
            });
        Ok(Self {
            address,
            draining,
            task: tokio::spawn(serving),
        })
    }

    /// The address that was bound.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops accepting calls, and gives those in progress 30 seconds to finish.
    pub async fn shutdown(mut self) {
        self.draining.send_replace(true);
        // However that ends, dropping `self` closes what is left.
        let _ = tokio::time::timeout(DRAIN_LIMIT, &mut self.task).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn listen(address: &str, may_expose: bool) -> Result<(TcpListener, SocketAddr)> {
    let failed = |cause: io::Error| match cause.kind() {
        io::ErrorKind::InvalidInput => Error::Address(address.to_owned()),
        _ => Error::Listen {
            address: address.to_owned(),
            cause,
        },
    };
    let candidates: Vec<_> = lookup_host(address).await.map_err(failed)?.collect();
    let is_loopback = |candidate: &SocketAddr| candidate.ip().to_canonical().is_loopback();
    if !may_expose && !candidates.iter().all(is_loopback) {
        return Err(Error::Exposed(address.to_owned()));
    }
    let listener = TcpListener::bind(&*candidates).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    Ok((listener, bound))
}

fn authorize(request: Request<()>, expected: Option<&HeaderValue>) -> Result<Request<()>, Status> {
    let Some(expected) = expected else {
        return Ok(request);
    };
    match request.metadata().get("authorization") {
        Some(given) if bool::from(given.as_bytes().ct_eq(expected.as_bytes())) => Ok(request),
        Some(_) => Err(Status::unauthenticated("the token is wrong")),
        None => Err(Status::unauthenticated(
            "a token is required: set NEARSIDE_TOKEN",
        )),
    }
}
