//! A real server and client, on loopback.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arrow_flight::Empty;
use arrow_flight::flight_service_client::FlightServiceClient;
use nearside_rpc::{Error, Security, Server, connect};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tonic::codegen::{BoxFuture, Service};
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic::{Code, Status};

/// Answers every Flight call with an empty stream; when `held`, only once released.
#[derive(Clone, Default)]
struct Flight {
    held: bool,
    arrived: Arc<Notify>,
    released: Arc<Notify>,
}

impl NamedService for Flight {
    const NAME: &'static str = "arrow.flight.protocol.FlightService";
}

impl Service<Request<Body>> for Flight {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Response<Body>, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<Body>) -> Self::Future {
        let flight = self.clone();
        Box::pin(async move {
            flight.arrived.notify_one();
            if flight.held {
                flight.released.notified().await;
            }
            Ok(Status::ok("").into_http())
        })
    }
}

async fn start(address: &str, security: &Security) -> Result<Server, Error> {
    Server::start(address, security, Routes::new(Flight::default())).await
}

fn call(server: &Server, security: &Security) -> impl Future<Output = Result<(), Status>> + use<> {
    let channel = connect(&server.address().to_string(), security, &Handle::current()).unwrap();
    async move {
        FlightServiceClient::new(channel)
            .list_actions(Empty {})
            .await
            .map(drop)
    }
}

fn token(token: &str) -> Security {
    Security::default().with_token(token.to_owned())
}

/// The server's and the client's side of a new self-signed certificate.
fn tls(name: &str) -> (Security, Security) {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let (cert, key) = (
        made.cert.pem().into_bytes(),
        made.signing_key.serialize_pem().into_bytes(),
    );
    (
        Security::default().with_identity(cert.clone(), key),
        Security::default().with_authority(cert),
    )
}

#[tokio::test]
async fn every_call_needs_the_token() {
    let server = start("127.0.0.1:0", &token("sesame")).await.unwrap();
    call(&server, &token("sesame")).await.unwrap();
    for security in [
        token("sesamf"),
        token("sesame2"),
        token("s"),
        Security::default(),
    ] {
        assert_eq!(
            call(&server, &security).await.unwrap_err().code(),
            Code::Unauthenticated
        );
    }
}

#[tokio::test]
async fn tls_needs_the_right_authority_and_name() {
    let (identity, authority) = tls("127.0.0.1");
    let server = start("127.0.0.1:0", &identity).await.unwrap();
    let stranger = call(&server, &tls("127.0.0.1").1).await.unwrap_err();
    assert!(stranger.message().contains("certificate"), "{stranger}");
    let plain = call(&server, &Security::default()).await.unwrap_err();
    assert!(plain.message().contains("--tls-ca"), "{plain}");
    call(&server, &authority).await.unwrap();

    let (identity, authority) = tls("another.invalid");
    let server = start("127.0.0.1:0", &identity).await.unwrap();
    let misnamed = call(&server, &authority).await.unwrap_err();
    assert!(
        misnamed.message().contains("not valid for name"),
        "{misnamed}"
    );
}

#[tokio::test]
async fn a_tls_client_says_that_the_server_has_none() {
    let server = start("127.0.0.1:0", &Security::default()).await.unwrap();
    let status = call(&server, &tls("127.0.0.1").1).await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert!(
        status.message().contains("does not seem to speak TLS"),
        "{status}"
    );
}

#[tokio::test]
async fn an_outside_address_needs_both_a_token_and_tls() {
    for security in [Security::default(), token("sesame"), tls("127.0.0.1").0] {
        assert!(matches!(
            start("0.0.0.0:0", &security).await,
            Err(Error::Exposed(_))
        ));
    }
}

#[tokio::test]
async fn bad_settings_are_errors_and_secrets_stay_hidden() {
    for address in ["", "localhost", "localhost:x", "http://localhost:1"] {
        assert!(
            connect(address, &Security::default(), &Handle::current()).is_err(),
            "{address}"
        );
    }
    assert!(matches!(
        start("localhost", &Security::default()).await,
        Err(Error::Address(_))
    ));
    assert!(matches!(
        start("127.0.0.1:0", &token("")).await,
        Err(Error::Token)
    ));
    let garbage = token("sesame").with_identity(b"cert".into(), b"key".into());
    assert!(matches!(
        start("127.0.0.1:0", &garbage).await,
        Err(Error::Tls(_))
    ));
    assert!(!format!("{garbage:?}").contains("sesame"));
}

async fn server_with_a_call_in_progress()
-> (Server, Flight, tokio::task::JoinHandle<Result<(), Status>>) {
    let flight = Flight {
        held: true,
        ..Flight::default()
    };
    let security = Security::default();
    let server = Server::start("127.0.0.1:0", &security, Routes::new(flight.clone()))
        .await
        .unwrap();
    let call = tokio::spawn(call(&server, &security));
    flight.arrived.notified().await;
    (server, flight, call)
}

#[tokio::test]
async fn shutdown_lets_a_call_finish() {
    let (server, flight, call) = server_with_a_call_in_progress().await;
    let shutdown = tokio::spawn(server.shutdown());
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert!(!shutdown.is_finished());
    flight.released.notify_one();
    call.await.unwrap().unwrap();
    tokio::time::timeout(Duration::from_secs(10), shutdown)
        .await
        .unwrap()
        .unwrap();
}

#[tokio::test]
async fn dropping_the_server_ends_a_call() {
    let (server, _flight, call) = server_with_a_call_in_progress().await;
    let address = server.address().to_string();
    drop(server);
    let status = call.await.unwrap().unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert!(status.message().contains(&address), "{status}");
}
