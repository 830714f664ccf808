//! The threads that run queries.

use std::sync::mpsc;
use std::time::Duration;

use log::warn;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::failure::{Explain, Result};

/// Planning recurses as deeply as a statement is nested.
const STACK_BYTES: usize = 16 << 20;
/// How long a cancelled statement may occupy every thread.
const CANCEL_GRACE: Duration = Duration::from_millis(500);

pub(crate) fn start(threads: usize) -> Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("nearside-worker")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .context("cannot start the worker threads")
}

/// Threads for the statement after a cancelled one. These are new if it still
/// occupies all of `workers`: an operator stops only when it yields, and a
/// nested-loop join that finds nothing can go minutes without.
pub(crate) fn after_cancel(workers: &Handle) -> Result<Handle> {
    let (sender, ran) = mpsc::channel();
    workers.spawn(async move { sender.send(()) });
    if ran.recv_timeout(CANCEL_GRACE).is_ok() {
        return Ok(workers.clone());
    }
    warn!("the cancelled statement is slow to stop, and uses the CPU until it does");
    // Kept until exit, since the library may leave work of its own on any runtime.
    let runtime = Box::leak(Box::new(start(workers.metrics().num_workers())?));
    Ok(runtime.handle().clone())
}
