//! Notices a worker that falls silent. While it is listened to, a worker keeps the query's tasks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::timeout;
use url::Url;

use crate::protocol::{CallPurpose, Watch};
use crate::{Exchange, Fault};

const BEATS_PER_TIMEOUT: u32 = 5;

type Silence = Shared<BoxFuture<'static, Fault>>;

/// Those of one plan's workers.
pub(super) struct Heartbeats {
    exchange: Arc<Exchange>,
    timeout: Duration,
    listening: Mutex<HashMap<Url, Silence>>,
}

impl Heartbeats {
    pub(super) fn new(exchange: Arc<Exchange>, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            exchange,
            timeout,
            listening: Mutex::default(),
        })
    }

    /// Completes when `worker` is lost.
    pub(super) fn silence_of(&self, worker: &Url, query: &[u8]) -> Silence {
        let start = || {
            let watch = Watch {
                query: query.to_vec(),
                beat_ms: (self.timeout / BEATS_PER_TIMEOUT).as_millis() as u32,
            };
            let listening = listen(self.exchange.clone(), worker.clone(), watch, self.timeout);
            // Not behind this process's operators, which would pass for the worker's silence.
            let _entered = self.exchange.peers.io.enter();
            let worker = worker.clone();
            let outcome = SpawnedTask::spawn(listening).map(move |joined| match joined {
                Ok(fault) => fault,
                Err(error) => Fault::loss(&worker, error),
            });
            outcome.boxed().shared()
        };
        let mut listening = self.listening.lock();
        (listening.entry(worker.clone()).or_insert_with(start)).clone()
    }

    /// Lets go of the workers that have no more part in the query.
    pub(super) fn keep_only(&self, workers: &[String]) {
        let is_kept = |url: &Url| workers.iter().any(|worker| worker == url.as_str());
        self.listening.lock().retain(|url, _| is_kept(url));
    }
}

async fn listen(exchange: Arc<Exchange>, worker: Url, watch: Watch, limit: Duration) -> Fault {
    let silent = || Fault::loss(&worker, "it does not answer");
    let calling = exchange.peers.call(&worker, CallPurpose::Watch(watch));
    let call = timeout(limit, calling).await;
    let (_requests, mut beats) = match call.unwrap_or_else(|_| Err(silent())) {
        Ok(call) => call,
        Err(fault) => return fault,
    };
    loop {
        let beat = timeout(limit, beats.next()).await;
        if let Err(fault) = beat.unwrap_or_else(|_| Err(silent())) {
            return fault;
        }
    }
}
