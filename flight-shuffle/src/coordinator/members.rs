//! Finds out, for each query, which workers answer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, config_err};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::net::lookup_host;
use tokio::time::timeout;
use url::Url;

use crate::peers::url_of;
use crate::protocol::{CallPurpose, Greeting};
use crate::{Code, Exchange, Fault};

const GREETING_WAIT: Duration = Duration::from_secs(5);
/// How long a worker that was down may hold up a query. If it is slower it joins a later one.
const RETURN_WAIT: Duration = Duration::from_millis(250);

#[derive(Debug, Clone)]
pub(super) struct Member {
    pub(super) url: Url,
    /// What row groups are placed by.
    pub(super) name: String,
    pub(super) threads: usize,
    pub(super) has_spool: bool,
}

#[derive(Debug)]
pub(super) struct Members {
    addresses: Vec<String>,
    exchange: Arc<Exchange>,
    /// Those that did not answer when last asked, and why.
    down: Arc<Mutex<HashMap<Url, Fault>>>,
}

impl Members {
    pub(super) fn new(addresses: Vec<String>, exchange: Arc<Exchange>) -> Result<Self> {
        let is_address = |address: &&String| {
            let parts = address.rsplit_once(':');
            parts.is_some_and(|(host, port)| {
                !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
            })
        };
        match addresses.iter().find(|address| !is_address(address)) {
            Some(address) => config_err!("the worker {address:?} is not of the form HOST:PORT"),
            None => Ok(Self {
                addresses,
                exchange,
                down: Arc::default(),
            }),
        }
    }

    /// The survivors, or else any that answer at all. One at least, or why there is none.
    pub(super) async fn live(
        &self,
        lost: &[Fault],
        timeout: Duration,
    ) -> Result<Vec<Member>, Fault> {
        match self.survivors(lost, timeout).await {
            Ok(members) => Ok(members),
            // It may be this process that has stood still.
            Err(_) => self.answering(&[], GREETING_WAIT, GREETING_WAIT).await,
        }
    }

    /// Those that answer promptly, but for `lost`.
    pub(super) async fn survivors(
        &self,
        lost: &[Fault],
        timeout: Duration,
    ) -> Result<Vec<Member>, Fault> {
        let wait = timeout.min(GREETING_WAIT);
        self.answering(lost, wait, wait.min(RETURN_WAIT)).await
    }

    async fn answering(
        &self,
        lost: &[Fault],
        wait: Duration,
        return_wait: Duration,
    ) -> Result<Vec<Member>, Fault> {
        let mut faults = lost.to_vec();
        let lost: Vec<Url> = lost.iter().filter_map(Fault::lost_worker).collect();
        let found = join_all(
            self.addresses
                .iter()
                .map(|address| self.at(address, &lost, (wait, return_wait))),
        )
        .await;
        let (mut members, mut instances) = (vec![], HashSet::new());
        for outcome in found.into_iter().flatten() {
            match outcome {
                Ok((url, greeting)) if instances.insert(greeting.instance) => {
                    members.push(Member {
                        name: greeting.name.unwrap_or_else(|| url.authority().to_owned()),
                        threads: greeting.threads as usize,
                        has_spool: greeting.has_spool,
                        url,
                    })
                }
                Ok(_) => {}
                Err(fault) => faults.push(fault),
            }
        }
        if members.is_empty() {
            let first = faults.first().cloned().unwrap_or_default();
            return Err(Fault::new(
                first.kind(),
                format!("no worker can run the query: {first}"),
            ));
        }
        members.sort_by(|a, b| (&a.name, &a.url).cmp(&(&b.name, &b.url)));
        Ok(members)
    }

    pub(super) fn note_loss(&self, worker: &Url, fault: &Fault) {
        self.exchange.peers.forget(worker);
        self.down.lock().insert(worker.clone(), fault.clone());
    }

    /// The workers at all of a name's addresses.
    async fn at(
        &self,
        address: &str,
        lost: &[Url],
        waits: (Duration, Duration),
    ) -> Vec<Result<(Url, Greeting), Fault>> {
        let found = match lookup_host(address).await {
            Ok(found) => found,
            Err(error) => {
                let message = format!("cannot find the worker {address}: {error}");
                log::warn!("{message}");
                return vec![Err(Fault::new(Code::Unavailable, message))];
            }
        };
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let urls = found.map(|address| url_of(address, host));
        let urls = urls.filter(|url| !url.as_ref().is_ok_and(|url| lost.contains(url)));
        join_all(urls.map(async |url| self.greet(url?, waits).await)).await
    }

    async fn greet(
        &self,
        worker: Url,
        (wait, return_wait): (Duration, Duration),
    ) -> Result<(Url, Greeting), Fault> {
        let last_fault = self.down.lock().get(&worker).cloned();
        let (exchange, down, url) = (self.exchange.clone(), self.down.clone(), worker.clone());
        // A task of its own, so that a late answer still counts for the next query.
        let asking = self.exchange.peers.io.spawn(async move {
            let hello = async {
                exchange
                    .peers
                    .call(&url, CallPurpose::Hello(()))
                    .await?
                    .1
                    .next_as()
                    .await
            };
            let greeting = timeout(wait, hello).await;
            let greeting: Result<Greeting, _> =
                greeting.unwrap_or_else(|_| Err(Fault::loss(&url, "it does not answer")));
            match &greeting {
                Ok(_) => drop(down.lock().remove(&url)),
                Err(fault) => {
                    exchange.peers.forget(&url);
                    if down.lock().insert(url, fault.clone()).is_none() {
                        log::warn!("{fault}");
                    }
                }
            }
            greeting
        });
        let answer = match last_fault {
            Some(fault) => timeout(return_wait, asking).await.map_err(|_| fault)?,
            None => asking.await,
        };
        let greeting = answer.map_err(|error| Fault::loss(&worker, error))??;
        Ok((worker, greeting))
    }
}
