//! Work that must reach its end although its caller has gone.

use std::sync::LazyLock;

use object_store::Result;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::runtime::store_runtime;

/// Each running task holds a receiver.
static RUNNING: LazyLock<watch::Sender<()>> = LazyLock::new(|| watch::Sender::new(()));

pub(super) fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<JoinHandle<T>> {
    let runtime = store_runtime()?;
    let running = RUNNING.subscribe();
    Ok(runtime.spawn(async move {
        let _running = running;
        work.await
    }))
}

/// Waits until every [`WriteScope`](super::WriteScope) that was dropped, or whose
/// commit was cancelled, has cleaned up. Await it before the process exits.
pub async fn finish_aborts() {
    RUNNING.closed().await;
}
