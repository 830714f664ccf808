//! What an operator's partitions share during one run of a query.

use std::fmt;

use datafusion::common::{Result, exec_err};
use parking_lot::Mutex;

/// It lives in the plan, because a partition may start after the others have ended. The query's
/// end empties it, so that a plan which is kept for its metrics holds no task and no memory.
pub(crate) struct RunState<T>(Mutex<Option<Option<T>>>);

impl<T> Default for RunState<T> {
    fn default() -> Self {
        Self(Mutex::new(Some(None)))
    }
}

impl<T> fmt::Debug for RunState<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RunState")
    }
}

impl<T> RunState<T> {
    /// Fails after the query's end, which a task that is being aborted may outlive.
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut Option<T>) -> Result<R>) -> Result<R> {
        match &mut *self.0.lock() {
            Some(state) => action(state),
            None => exec_err!("the query has ended"),
        }
    }

    pub(crate) fn set_running(&self, is_running: bool) {
        if is_running {
            self.0.lock().get_or_insert(None);
        } else {
            let state = self.0.lock().take();
            drop(state);
        }
    }
}
