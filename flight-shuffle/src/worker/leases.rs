//! The runs that a worker keeps for each query, as long as a call of its coordinator is open.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::run::TaskRun;
use crate::protocol::TaskId;

#[derive(Debug, Default)]
pub(super) struct Leases(Mutex<HashMap<Vec<u8>, Weak<Lease>>>);

/// The latest run of each task, whatever its round.
#[derive(Debug, Default)]
pub(super) struct Lease(Mutex<HashMap<TaskId, Arc<TaskRun>>>);

impl Leases {
    pub(super) fn of(&self, query: &[u8]) -> Arc<Lease> {
        let mut leases = self.0.lock();
        leases.retain(|_, lease| lease.strong_count() > 0);
        let lease = leases.get(query).and_then(Weak::upgrade);
        let lease = lease.unwrap_or_default();
        leases.insert(query.to_vec(), Arc::downgrade(&lease));
        lease
    }
}

impl Lease {
    pub(super) fn take(&self, task: &TaskId) -> Option<Arc<TaskRun>> {
        self.0.lock().remove(&in_any_round(task))
    }

    pub(super) fn keep(&self, task: &TaskId, run: Arc<TaskRun>) {
        self.0.lock().insert(in_any_round(task), run);
    }
}

fn in_any_round(task: &TaskId) -> TaskId {
    TaskId {
        round: 0,
        ..task.clone()
    }
}
