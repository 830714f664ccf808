//! Runs a future with the stack that the `nearside` command gives its queries.

use std::thread;
use std::time::Duration;

pub(crate) const STACK_BYTES: usize = 16 << 20;

pub(crate) fn block_on<T: Send>(work: impl AsyncFnOnce() -> T + Send) -> T {
    let run = || {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
            .expect("a runtime starts");
        let outcome = runtime.block_on(work());
        // A query that hangs must not keep the report back.
        // Threads that end are joined: glibc can crash if one is detached just as it exits.
        runtime.shutdown_timeout(Duration::from_secs(5));
        outcome
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES);
        let thread = thread.spawn_scoped(scope, run).expect("a thread starts");
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
