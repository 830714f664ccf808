//! The tasks that a worker has been given and that have not ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, exec_datafusion_err};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::run::TaskRun;
use crate::protocol::TaskId;

/// A consumer's call may overtake the coordinator's.
pub(super) const PLAN_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct TaskRegistry(watch::Sender<HashMap<TaskId, Arc<WorkerTask>>>);

#[derive(Debug)]
pub(super) struct WorkerTask {
    pub(super) run: Arc<TaskRun>,
    pub(super) ended: CancellationToken,
}

/// Ends its task when dropped.
pub(super) struct Registered<'a>(&'a TaskRegistry, TaskId);

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        let mut removed = None;
        self.0
            .0
            .send_modify(|tasks| removed = tasks.remove(&self.1));
        removed.inspect(|task| task.ended.cancel());
    }
}

impl TaskRegistry {
    pub(super) fn count(&self) -> usize {
        self.0.borrow().len()
    }

    pub(super) async fn none_left(&self) {
        let _ = self.0.subscribe().wait_for(HashMap::is_empty).await;
    }

    pub(super) fn register(&self, id: TaskId, task: Arc<WorkerTask>) -> Registered<'_> {
        self.0
            .send_modify(|tasks| drop(tasks.insert(id.clone(), task)));
        Registered(self, id)
    }

    pub(super) async fn find(&self, id: &TaskId) -> Result<Arc<WorkerTask>> {
        let mut tasks = self.0.subscribe();
        let found =
            tokio::time::timeout(PLAN_WAIT, tasks.wait_for(|tasks| tasks.contains_key(id))).await;
        let task = found.ok().and_then(|tasks| tasks.ok()?.get(id).cloned());
        task.ok_or_else(|| {
            exec_datafusion_err!("a worker was asked for a task that it was never given")
        })
    }
}
