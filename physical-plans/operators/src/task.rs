//! Sharing the runtime's threads.

use std::cell::Cell;
use std::time::{Duration, Instant};

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};

const TIME_SLICE: Duration = Duration::from_millis(1);

thread_local! {
    static LAST_YIELD: Cell<Instant> = Cell::new(Instant::now());
}

/// Lets other tasks run, and a cancellation in, if this thread has not done so for a while. Every
/// loop whose length depends on the data awaits this after each batch's worth of work.
pub async fn yield_if_due() {
    if LAST_YIELD.get().elapsed() >= TIME_SLICE {
        LAST_YIELD.set(Instant::now());
        tokio::task::yield_now().await;
    }
}

/// The outcome of `task`, which ends if this future is dropped.
pub async fn joined<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    let outcome = task.join_unwind().await;
    outcome.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}
