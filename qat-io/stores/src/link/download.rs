//! Runs a store's range requests on the I/O threads: measured, limited, and repeated if they lag.

use std::io::ErrorKind;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{FutureExt, TryStreamExt};
use object_store::{Error, GetResult, GetResultPayload};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::measures::{Measures, ReadSizes};
use crate::error::store_error;
use crate::runtime::store_runtime;

const MAX_CONNECTIONS: usize = 128;
/// Requests that are made ahead leave the other connections to those that a query waits for.
const MAX_AHEAD: usize = 96;
const MIN_AHEAD: usize = 8;
/// Requests may together ask for this many times the link's measured rate, so that it can rise.
const GAIN: f64 = 3.0;
/// One request in this many may be repeated.
const REQUESTS_PER_REPEAT: u64 = 50;
/// A request's progress is judged over this many latencies, and `MIN_PATIENCE` more.
const PATIENCE: f64 = 4.0;
const MIN_PATIENCE: Duration = Duration::from_millis(100);
/// A timer that is later shows that this process is short of processor time.
const MAX_TIMER_DELAY: Duration = Duration::from_millis(20);

/// The way to one store, which all its downloads share.
#[derive(Debug)]
pub struct Link {
    state: Mutex<State>,
    connections: Semaphore,
    /// Held by the next request that is to be made ahead.
    next: tokio::sync::Mutex<()>,
    finished: Notify,
}

/// The requests that one scan makes ahead. They start in order, and in turn with other queues'.
#[derive(Debug, Clone, Default)]
pub struct Queue(Arc<tokio::sync::Mutex<()>>);

#[derive(Debug)]
struct State {
    measures: Measures,
    in_flight: usize,
    /// The sum of [`Measures::load`] over those.
    load: u64,
    answered: u64,
    repeated: u64,
}

struct InFlight<'a> {
    link: &'a Link,
    load: u64,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let mut state = self.link.state.lock();
        state.in_flight -= 1;
        state.load -= self.load;
        self.link.finished.notify_one();
    }
}

impl Link {
    /// `latency` stands until one has been measured.
    pub fn new(latency: Duration) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State {
                measures: Measures::new(latency),
                in_flight: 0,
                load: 0,
                answered: 0,
                repeated: 0,
            }),
            connections: Semaphore::new(MAX_CONNECTIONS),
            next: Default::default(),
            finished: Notify::new(),
        })
    }

    /// What suits the store, as far as it has been measured.
    pub fn sizes(&self) -> ReadSizes {
        self.state.lock().measures.sizes()
    }

    /// Starts to download the `length` bytes that `request` asks for, and stops if the future is
    /// dropped. With a `queue`, it waits until the link has room. `request` may be called twice.
    pub fn download<R, F, E>(
        self: &Arc<Self>,
        length: u64,
        queue: Option<Queue>,
        request: R,
    ) -> impl Future<Output = Result<Bytes, E>> + Send + use<R, F, E>
    where
        R: Fn() -> F + Send + Sync + 'static,
        F: Future<Output = Result<GetResult, E>> + Send,
        E: From<Error> + Send + 'static,
    {
        let link = self.clone();
        let download = async move {
            let _in_flight = link.admit(length, queue).await;
            let _connection = link.connections.acquire().await;
            let (progress, unwatched) = (AtomicU64::new(0), AtomicU64::new(0));
            let repeat = async {
                link.until_lagging(&progress).await;
                link.receive(request(), length, &unwatched).await.ok()
            };
            tokio::select! {
                biased;
                first = link.receive(request(), length, &progress) => first,
                Some(bytes) = repeat => Ok(bytes),
            }
        };
        let (task, outcome) = download.remote_handle();
        let started = store_runtime().map(|runtime| runtime.spawn(task));
        async move {
            // The task ends first, so that one which never ran is an error and not a panic.
            let stopped = |error| store_error(ErrorKind::Interrupted, format!("{error}"));
            started?.await.map_err(stopped)?;
            outcome.await
        }
    }

    async fn admit(&self, length: u64, queue: Option<Queue>) -> InFlight<'_> {
        let _turn = match &queue {
            Some(queue) => Some((queue.0.lock().await, self.next.lock().await)),
            None => None,
        };
        loop {
            if let Some(admitted) = self.try_admit(length, queue.is_some()) {
                return admitted;
            }
            self.finished.notified().await;
        }
    }

    fn try_admit(&self, length: u64, is_ahead: bool) -> Option<InFlight<'_>> {
        let mut state = self.state.lock();
        let is_full =
            state.in_flight >= MIN_AHEAD && state.load as f64 >= GAIN * state.measures.link_rate;
        if is_ahead && (is_full || state.in_flight >= MAX_AHEAD) {
            state.measures.was_limited |= is_full;
            return None;
        }
        let load = state.measures.load(length);
        state.in_flight += 1;
        state.load += load;
        Some(InFlight { link: self, load })
    }

    async fn receive<E: From<Error>>(
        &self,
        request: impl Future<Output = Result<GetResult, E>>,
        length: u64,
        progress: &AtomicU64,
    ) -> Result<Bytes, E> {
        let asked = Instant::now();
        let reply = request.await?;
        let (answered, before) = (Instant::now(), {
            let mut state = self.state.lock();
            state.answered += 1;
            state.measures.note_latency(asked.elapsed());
            state.measures.received
        });
        let GetResultPayload::Stream(body) = reply.payload else {
            return Ok(reply.bytes().await?);
        };
        // Each piece is copied as it comes, while it is still in the processor's cache.
        let (mut body, mut bytes) = (pin!(body), Vec::new());
        let mut whole = None;
        while let Some(piece) = body.try_next().await? {
            self.state.lock().measures.note_bytes(piece.len() as u64);
            let earlier = progress.fetch_add(piece.len() as u64, Relaxed);
            if earlier + piece.len() as u64 > length {
                let cause = "the store sent more bytes than were asked for";
                return Err(store_error(ErrorKind::InvalidData, cause).into());
            } else if piece.len() as u64 == length {
                whole = Some(piece);
            } else {
                bytes.reserve_exact((length - earlier) as usize);
                bytes.extend_from_slice(&piece);
            }
        }
        let measures = &mut self.state.lock().measures;
        measures.note_body(length, measures.received - before, answered.elapsed());
        Ok(whole.unwrap_or_else(|| bytes.into()))
    }

    /// Ends when a request with this `progress` should be made again.
    async fn until_lagging(&self, progress: &AtomicU64) {
        loop {
            let (latency, all_before) = {
                let measures = &self.state.lock().measures;
                (measures.median_latency(), measures.received)
            };
            let period = Duration::from_secs_f64(PATIENCE * latency) + MIN_PATIENCE;
            let (began, own_before) = (Instant::now(), progress.load(Relaxed));
            tokio::time::sleep(period).await;

            let mut state = self.state.lock();
            let (measures, seconds) = (&state.measures, period.as_secs_f64());
            let own = progress.load(Relaxed) - own_before;
            let all = measures.received - all_before;
            let is_slow = 8.0 * (own as f64) < measures.connection_rate * seconds
                && 4 * own * (state.in_flight as u64 - 1) <= all - own;
            let is_our_fault =
                measures.is_full(all, seconds) || began.elapsed() > period + MAX_TIMER_DELAY;
            if is_slow && !is_our_fault && state.repeated < state.answered / REQUESTS_PER_REPEAT {
                state.repeated += 1;
                return;
            }
        }
    }
}
