//! HTTP on the I/O runtime: counted, bounded in memory, and timed out on silence.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use http_body::{Body, Frame};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::Traffic;

/// How long a server may send nothing.
const SILENCE: Duration = Duration::from_secs(20);
/// An upload shows no progress, so it is given time for this rate.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 16 << 10;
/// Pieces of a body, of up to some 400 KiB each, that wait for a busy reader.
const BUFFERED_PIECES: usize = 256;

#[derive(Debug)]
pub(super) struct Connector {
    pub(super) runtime: &'static Handle,
    pub(super) traffic: Arc<Traffic>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Transport {
            client: ReqwestConnector::default().connect(options)?,
            runtime: self.runtime,
            traffic: Arc::clone(&self.traffic),
            has_answered: AtomicBool::new(false),
        }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    runtime: &'static Handle,
    traffic: Arc<Traffic>,
    has_answered: AtomicBool,
}

type Reply = oneshot::Sender<Result<HttpResponse, HttpError>>;

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.traffic.record(1, 0);
        let (reply, response) = oneshot::channel();
        let (client, traffic) = (self.client.clone(), Arc::clone(&self.traffic));
        self.runtime
            .spawn(exchange(client, request, reply, traffic));
        match response
            .await
            .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?
        {
            Ok(response) => {
                self.has_answered.store(true, Ordering::Relaxed);
                Ok(response)
            }
            // An endpoint that has never answered is most likely wrong, and an
            // error of unknown kind is not retried.
            Err(error)
                if matches!(
                    error.kind(),
                    HttpErrorKind::Connect | HttpErrorKind::Timeout
                ) && !self.has_answered.load(Ordering::Relaxed) =>
            {
                Err(HttpError::new(HttpErrorKind::Unknown, error))
            }
            Err(error) => Err(error),
        }
    }
}

/// Runs one request to its end, or until its caller goes away.
async fn exchange(
    client: HttpClient,
    request: HttpRequest,
    mut reply: Reply,
    traffic: Arc<Traffic>,
) {
    // As for every store, a listing counts as a request but not as data.
    let is_listing = request
        .uri()
        .query()
        .is_some_and(|query| query.contains("list-type="));
    let upload_bytes = request.body().content_length() as u64;
    let patience = SILENCE + Duration::from_secs(upload_bytes / SLOWEST_UPLOAD_BYTES_PER_SECOND);
    let response = tokio::select! {
        response = timeout(patience, client.execute(request)) => response,
        () = reply.closed() => return,
    };
    let (head, body) = match response.unwrap_or_else(|_| Err(silent())) {
        Ok(response) => response.into_parts(),
        Err(error) => return drop(reply.send(Err(error))),
    };
    let (pieces, receiver) = mpsc::channel(BUFFERED_PIECES);
    let forwarded = HttpResponseBody::new(Forwarded(receiver));
    if reply
        .send(Ok(HttpResponse::from_parts(head, forwarded)))
        .is_err()
    {
        return;
    }
    let mut body = body.bytes_stream();
    loop {
        let piece = tokio::select! {
            // Seeing the end of the body first keeps the connection for reuse.
            biased;
            piece = timeout(SILENCE, body.next()) => piece,
            () = pieces.closed() => return,
        };
        match piece.unwrap_or_else(|_| Some(Err(silent()))) {
            Some(Ok(bytes)) => {
                if !is_listing {
                    traffic.record(0, bytes.len() as u64);
                }
                if pieces.send(Ok(Frame::data(bytes))).await.is_err() {
                    return;
                }
            }
            Some(Err(error)) => return drop(pieces.send(Err(error)).await),
            None => return,
        }
    }
}

fn silent() -> HttpError {
    let message = format!("it sent nothing for {} seconds", SILENCE.as_secs());
    HttpError::new(
        HttpErrorKind::Timeout,
        io::Error::new(io::ErrorKind::TimedOut, message),
    )
}

struct Forwarded(mpsc::Receiver<Result<Frame<Bytes>, HttpError>>);

impl Body for Forwarded {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        self.0.poll_recv(context)
    }
}
