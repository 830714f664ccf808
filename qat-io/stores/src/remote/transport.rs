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
use futures::stream::BoxStream;
use http_body::{Body, Frame};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::traffic::Traffic;

/// An upload shows no progress, so it is given time for this rate.
const MIN_UPLOAD_BYTES_PER_SECOND: u64 = 16 << 10;
/// Pieces of a body, of up to some 400 KiB each, that wait for a busy reader.
const BUFFERED_CHUNKS: usize = 256;
/// The most that an answer other than an object's data may hold.
const MAX_DOCUMENT_BYTES: usize = 64 << 20;

/// Marks a request for an object's data, and receives why its body broke off.
///
/// Such a body just ends early, which keeps object_store from resuming it: it
/// would not check that the rest starts at the right byte.
#[derive(Clone, Default)]
pub(super) struct DownloadMarker(pub(super) Arc<Mutex<Option<HttpError>>>);

#[derive(Clone, Debug)]
pub(super) struct HttpTransport {
    runtime: &'static Handle,
    client: HttpClient,
    traffic: Arc<Traffic>,
    silence: Duration,
    has_answered: Arc<AtomicBool>,
}

type Reply = oneshot::Sender<Result<HttpResponse, HttpError>>;
type Chunks = BoxStream<'static, Result<Bytes, HttpError>>;

impl HttpTransport {
    pub(super) fn new(
        client: HttpClient,
        runtime: &'static Handle,
        traffic: Arc<Traffic>,
        silence: Duration,
    ) -> Self {
        Self {
            runtime,
            client,
            traffic,
            silence,
            has_answered: Arc::default(),
        }
    }

    /// Runs one request to its end, or until its caller goes away.
    async fn exchange(self, request: HttpRequest, mut reply: Reply) {
        let download = request.extensions().get::<DownloadMarker>().cloned();
        let response = tokio::select! {
            response = self.send(request) => response,
            () = reply.closed() => return,
        };
        let (head, body) = match response {
            Ok(response) => response.into_parts(),
            Err(error) => return drop(reply.send(Err(error))),
        };
        let (body, is_success) = (body.bytes_stream(), head.status.is_success());
        if let Some(download) = download.filter(|_| is_success) {
            let (pieces, receiver) = mpsc::channel(BUFFERED_CHUNKS);
            let forwarded = HttpResponseBody::new(ChannelBody(receiver));
            let response = HttpResponse::from_parts(head, forwarded);
            if reply.send(Ok(response)).is_ok() {
                *download.0.lock() = self.forward(body, &pieces).await.err();
            }
            return;
        }
        // Read whole, so that a listing which breaks off is retried like any request.
        let document = tokio::select! {
            document = self.collect(body) => document,
            () = reply.closed() => return,
        };
        let document = match document {
            // The status of a failure says enough without its body.
            Err(_) if !is_success => Ok(Vec::new()),
            document => document,
        };
        drop(reply.send(document.map(|body| HttpResponse::from_parts(head, body.into()))));
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let upload_bytes = request.body().content_length() as u64;
        let upload_time = Duration::from_secs(upload_bytes / MIN_UPLOAD_BYTES_PER_SECOND);
        let response = timeout(self.silence + upload_time, self.client.execute(request)).await;
        match response.map_err(|_| self.silent())? {
            Ok(response) => {
                self.has_answered.store(true, Ordering::Relaxed);
                Ok(response)
            }
            // An endpoint that takes no connection and never has is most likely
            // wrong, and an error of unknown kind is not retried.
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

    async fn forward(&self, mut body: Chunks, to: &mpsc::Sender<Bytes>) -> Result<(), HttpError> {
        loop {
            let piece = tokio::select! {
                // Seeing the end of the body first keeps the connection for reuse.
                biased;
                piece = self.next(&mut body) => piece?,
                () = to.closed() => None,
            };
            let Some(bytes) = piece else { return Ok(()) };
            self.traffic.record(0, bytes.len() as u64);
            if to.send(bytes).await.is_err() {
                return Ok(());
            }
        }
    }

    /// As for every store, a listing counts as a request but not as data.
    async fn collect(&self, mut body: Chunks) -> Result<Vec<u8>, HttpError> {
        let mut document = Vec::new();
        while let Some(bytes) = self.next(&mut body).await? {
            document.extend_from_slice(&bytes);
            if document.len() > MAX_DOCUMENT_BYTES {
                let cause = format!("its answer is over {} MiB", MAX_DOCUMENT_BYTES >> 20);
                return Err(HttpError::new(
                    HttpErrorKind::Decode,
                    io::Error::other(cause),
                ));
            }
        }
        Ok(document)
    }

    async fn next(&self, body: &mut Chunks) -> Result<Option<Bytes>, HttpError> {
        let piece = timeout(self.silence, body.next()).await;
        let piece = piece.map_err(|_| self.silent())?.transpose();
        piece.map_err(|error| HttpError::new(HttpErrorKind::Interrupted, error))
    }

    fn silent(&self) -> HttpError {
        let message = format!("it sent nothing for {} seconds", self.silence.as_secs_f64());
        HttpError::new(
            HttpErrorKind::Timeout,
            io::Error::new(io::ErrorKind::TimedOut, message),
        )
    }
}

#[async_trait]
impl HttpService for HttpTransport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.traffic.record(1, 0);
        let (reply, response) = oneshot::channel();
        self.runtime.spawn(self.clone().exchange(request, reply));
        response
            .await
            .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?
    }
}

struct ChannelBody(mpsc::Receiver<Bytes>);

impl Body for ChannelBody {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let piece = self.0.poll_recv(context);
        piece.map(|piece| piece.map(|bytes| Ok(Frame::data(bytes))))
    }
}
