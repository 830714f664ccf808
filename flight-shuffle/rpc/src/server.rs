use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use tokio::net::{TcpListener, lookup_host};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_stream::StreamExt;
use tonic::Status;
use tonic::service::Routes;
use tonic::transport::ServerTlsConfig;
use tonic::transport::server::TcpIncoming;

use crate::connection::Connection;
use crate::operations::health_route;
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
        let has_token = security.authorization()?.is_some();
        let guard = security.clone();
        let check = move |request: Request, next: Next| {
            let refusal = has_token.then(|| refusal(&request, &guard)).flatten();
            async move {
                match refusal {
                    Some(refusal) => refusal,
                    None => next.run(request).await,
                }
            }
        };
        let router = routes.into_axum_router().layer(from_fn(check));
        Self::start_open(address, security, router, has_token).await
    }

    /// As [`Self::start`], for routes that check their callers themselves.
    /// `has_sign_in` says whether they refuse strangers.
    pub async fn start_open(
        address: &str,
        security: &Security,
        router: Router,
        has_sign_in: bool,
    ) -> Result<Self> {
        let mut builder = tonic::transport::Server::builder()
            .accept_http1(true)
            .initial_stream_window_size(tuning::STREAM_WINDOW)
            .initial_connection_window_size(tuning::CONNECTION_WINDOW)
            .max_frame_size(tuning::FRAME_SIZE)
            .http2_max_pending_accept_reset_streams(Some(tuning::CANCELLED_CALLS))
            .http2_keepalive_interval(Some(tuning::PING_INTERVAL))
            .http2_keepalive_timeout(Some(tuning::PING_TIMEOUT));
        if let Some(identity) = security.identity.clone() {
            let tls = ServerTlsConfig::new()
                .identity(identity)
                .timeout(tuning::PING_TIMEOUT);
            builder = builder.tls_config(tls).map_err(Error::tls)?;
        }

        let is_protected = has_sign_in && security.identity.is_some();
        let (listener, address) = listen(address, is_protected || security.insecure).await?;
        let (draining, mut state) = watch::channel(false);
        let lifetime = state.clone();
        let incoming = TcpIncoming::from(listener)
            .with_nodelay(Some(true))
            .map(move |socket| socket.map(|socket| Connection::new(socket, lifetime.clone())));
        let serving = builder
            .add_routes(Routes::from(router.merge(health_route())))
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

fn refusal(request: &Request, security: &Security) -> Option<Response> {
    let given = request.headers().get(AUTHORIZATION);
    let message = match given.map(|header| header.as_bytes().strip_prefix(b"Bearer ")) {
        Some(Some(token)) if security.is_token(token) => return None,
        Some(_) => "the token is wrong",
        None => "a token is required: set NEARSIDE_TOKEN",
    };
    let content_type = request.headers().get(CONTENT_TYPE);
    Some(
        match content_type.is_some_and(|name| name.as_bytes().starts_with(b"application/grpc")) {
            true => Status::unauthenticated(message).into_http(),
            false => (StatusCode::UNAUTHORIZED, message).into_response(),
        },
    )
}
