use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::runtime::Handle;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::uri::Authority;
use tonic::codegen::http::{HeaderValue, Request, Response};
use tonic::codegen::{BoxFuture, Service};
use tonic::transport::{ClientTlsConfig, Endpoint};

use crate::error::root_cause;
use crate::{Error, Result, Security, tuning};

/// A connection for any tonic client, which adds the token to each call that has none. A
/// failure of the transport is `Unavailable`, with the address and the cause.
#[derive(Clone, Debug)]
pub struct Channel {
    transport: tonic::transport::Channel,
    authorization: Option<HeaderValue>,
    peer: Arc<Peer>,
}

/// Sets up a channel to `address` (`HOST:PORT`), which connects at its first
/// call and again after a failure. Its tasks run on `runtime`.
///
/// Loopback is plain unless `security` asks for TLS. Any other address uses
/// TLS unless `security` is insecure.
pub fn connect(address: &str, security: &Security, runtime: &Handle) -> Result<Channel> {
    connect_as(address, None, security, runtime)
}

/// As [`connect`], to one of the addresses of `name`, which the server's certificate must have.
pub fn connect_as(
    address: &str,
    name: Option<&str>,
    security: &Security,
    runtime: &Handle,
) -> Result<Channel> {
    let malformed = || Error::Address(address.to_owned());
    let authority: Authority = address.parse().map_err(|_| malformed())?;
    let host = authority.host().trim_matches(['[', ']']);
    if host.is_empty() || authority.port_u16().is_none() || address.contains('@') {
        return Err(malformed());
    }
    let tls = security.uses_tls_to(host);
    let scheme = if tls { "https" } else { "http" };
    let mut endpoint = Endpoint::from_shared(format!("{scheme}://{authority}"))
        .map_err(|_| malformed())?
        .tcp_nodelay(true)
        .connect_timeout(tuning::CONNECT_TIMEOUT)
        .initial_stream_window_size(tuning::STREAM_WINDOW)
        .initial_connection_window_size(tuning::CONNECTION_WINDOW)
        .max_frame_size(tuning::FRAME_SIZE)
        .http2_keep_alive_interval(tuning::PING_INTERVAL)
        .keep_alive_timeout(tuning::PING_TIMEOUT);
    if tls {
        let config = ClientTlsConfig::new()
            .domain_name(name.unwrap_or(host))
            .timeout(tuning::CONNECT_TIMEOUT);
        let config = match security.authority.clone() {
            Some(authority) => config.ca_certificate(authority),
            None => config.with_native_roots(),
        };
        endpoint = endpoint.tls_config(config).map_err(Error::tls)?;
    }
    // The channel's worker is spawned here, and spawns each connection in turn.
    let _entered = runtime.enter();
    Ok(Channel {
        authorization: security.authorization()?,
        transport: endpoint.connect_lazy(),
        peer: Arc::new(Peer {
            address: address.to_owned(),
            tls,
        }),
    })
}

#[derive(Debug)]
struct Peer {
    address: String,
    tls: bool,
}

impl Peer {
    fn unavailable(&self, error: &tonic::transport::Error) -> Status {
        let cause = root_cause(error);
        let mentions = |signs: &[&str]| signs.iter().any(|sign| cause.contains(sign));
        // What rustls and h2 make of each other's first bytes.
        let hint = if self.tls && mentions(&["corrupt message", "handshake eof", "reset by peer"]) {
            "; it does not seem to speak TLS, and --insecure allows a plain connection"
        } else if self.tls && mentions(&["UnknownIssuer"]) {
            "; name its certificate authority with --tls-ca"
        } else if !self.tls
            && mentions(&["frame", "FRAME", "closed", "reset by peer", "roken pipe"])
        {
            "; if it speaks TLS, give --tls or --tls-ca"
        } else {
            ""
        };
        Status::unavailable(format!("cannot reach {}: {cause}{hint}", self.address))
    }
}

impl Service<Request<Body>> for Channel {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<Response<Body>, Status>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Status>> {
        self.transport
            .poll_ready(context)
            .map_err(|error| self.peer.unavailable(&error))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        if let Some(authorization) = &self.authorization {
            request
                .headers_mut()
                .entry(AUTHORIZATION)
                .or_insert_with(|| authorization.clone());
        }
        let (response, peer) = (self.transport.call(request), Arc::clone(&self.peer));
        Box::pin(async move { response.await.map_err(|error| peer.unavailable(&error)) })
    }
}
