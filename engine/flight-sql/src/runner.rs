//! Runs clients' work on the query threads, within the server's limits.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use nearside_operators::Levels;
use tokio::sync::Semaphore;
use tokio::task::JoinError;
use tonic::Status;

use crate::admission::Admission;
use crate::failure::Outcome;
use crate::history::{History, HistoryEntry};
use crate::users::User;

/// What no client can raise. The memory limit is the session's.
#[derive(Debug, Clone)]
pub struct Limits {
    /// Further queries queue.
    pub concurrent_queries: usize,
    /// How many of those may be large, and how many may be writes.
    pub large_queries: usize,
    /// With the time in the queue, and that spent waiting for the client to read.
    pub query_timeout: Duration,
    /// How long an idle session keeps its settings and temporary views.
    pub session_timeout: Duration,
}

pub(crate) struct Runner {
    pub(crate) history: Arc<History>,
    pub(crate) admission: Admission,
    levels: Arc<Levels>,
    /// First come, first served.
    turns: Arc<Semaphore>,
    timeout: Duration,
}

impl Runner {
    pub(crate) fn new(levels: Arc<Levels>, limits: &Limits) -> Self {
        Self {
            history: Arc::default(),
            admission: Admission::new(limits.large_queries),
            levels,
            turns: Arc::new(Semaphore::new(limits.concurrent_queries)),
            timeout: limits.query_timeout,
        }
    }

    /// Starts `work` at once, off the network threads. Dropping the result, as a client that leaves does, stops it.
    pub(crate) fn spawn<T, W>(&self, work: W) -> impl Future<Output = Outcome<T>> + Send + use<T, W>
    where
        T: Send + 'static,
        W: Future<Output = Outcome<T>> + Send + 'static,
    {
        let job = self.levels.spawn(work);
        async { job.await.map_err(abrupt)? }
    }

    /// As [`Self::spawn`], for a query: it waits for its turn, has a time limit, and goes in the history.
    pub(crate) fn run<T, W, F>(
        &self,
        user: &User,
        sql: &str,
        work: F,
    ) -> impl Future<Output = Outcome<T>> + Send + use<T, W, F>
    where
        T: Send + 'static,
        W: Future<Output = Outcome<T>> + Send + 'static,
        F: FnOnce(Arc<HistoryEntry>) -> W + Send + 'static,
    {
        let entry = Arc::new(self.history.begin(user, sql));
        let (turns, timeout) = (self.turns.clone(), self.timeout);
        let watched = Arc::downgrade(&entry);
        let running = self.spawn(async move {
            let _turn = turns.acquire().await;
            entry.start();
            let outcome = work(entry.clone()).await;
            entry.end(outcome.as_ref().err());
            outcome
        });
        supervised(async move {
            let mut running = std::pin::pin!(running);
            if let Ok(outcome) = tokio::time::timeout(timeout, &mut running).await {
                return outcome;
            }
            let seconds = timeout.as_secs_f64();
            let late = Status::deadline_exceeded(format!(
                "the query took longer than the server's limit of {seconds} s"
            ));
            if let Some(entry) = watched.upgrade() {
                entry.end(Some(&late));
            }
            Err(late)
        })
    }
}

/// Starts `watch` on the caller's threads, which are the network's. So it acts on time, however
/// busy the query threads are and even while the client does not read.
pub(crate) fn supervised<T, W>(watch: W) -> impl Future<Output = Outcome<T>> + Send + use<T, W>
where
    T: Send + 'static,
    W: Future<Output = Outcome<T>> + Send + 'static,
{
    let task = SpawnedTask::spawn(watch);
    async { task.await.map_err(abrupt)? }
}

fn abrupt(_: JoinError) -> Status {
    Status::internal("the statement ended abruptly; the server's log has the cause")
}
