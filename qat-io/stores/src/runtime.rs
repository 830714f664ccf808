//! The threads that do I/O.

use std::io;
use std::sync::OnceLock;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::error::store_error;

const CORES_PER_IO_THREAD: usize = 4;
const MAX_IO_THREADS: usize = 8;

/// The process's runtime for network I/O, apart from the one that runs queries
/// so that CPU work cannot starve it. Started at first use.
pub fn io_runtime() -> io::Result<&'static Handle> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    // The loser of a race would drop a runtime, which panics in async code.
    static STARTING: Mutex<()> = Mutex::new(());

    let _starting = STARTING.lock();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime.handle());
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = Builder::new_multi_thread()
        .worker_threads(cores.div_ceil(CORES_PER_IO_THREAD).min(MAX_IO_THREADS))
        .thread_name("nearside-io")
        .enable_all()
        .build()?;
    Ok(RUNTIME.get_or_init(|| runtime).handle())
}

/// [`io_runtime`], with the error that a store reports.
pub(crate) fn store_runtime() -> object_store::Result<&'static Handle> {
    io_runtime().map_err(|error| {
        let message = format!("cannot start the I/O threads: {error}");
        store_error(error.kind(), message)
    })
}

/// Starts `work` at once, on a thread that may block.
pub fn start_blocking<T, W>(work: W) -> impl Future<Output = io::Result<T>> + use<T, W>
where
    T: Send + 'static,
    W: FnOnce() -> io::Result<T> + Send + 'static,
{
    let started = io_runtime().map(|runtime| runtime.spawn_blocking(work));
    async { started?.await? }
}
