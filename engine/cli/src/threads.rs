//! The threads that run queries.

use tokio::runtime::{Builder, Runtime};

use crate::failure::{Explain, Result};

/// Planning recurses as deeply as a statement is nested.
const STACK_BYTES: usize = 16 << 20;
/// How much nicer a server's threads for medium and for large queries are. Each step of six leaves
/// about a fifth of a contested core, so nothing starves.
const NICER: [i32; 2] = [6, 12];

pub(crate) fn start(threads: usize) -> Result<Runtime> {
    start_with(threads, || {})
}

/// The runtimes to which a server's queries sink.
pub(crate) fn start_lower(threads: usize) -> Result<[Runtime; 2]> {
    // Taken once, since a thread inherits the niceness of the one that starts it.
    // SAFETY: the call only reads a number.
    let usual = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) };
    let [medium, large] = NICER.map(|nicer| start_with(threads, move || give_way(usual + nicer)));
    Ok([medium?, large?])
}

fn start_with(threads: usize, prepare: impl Fn() + Send + Sync + 'static) -> Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("nearside-worker")
        .thread_stack_size(STACK_BYTES)
        .on_thread_start(prepare)
        .enable_all()
        .build()
        .context("cannot start the worker threads")
}

/// If the system refuses, the thread keeps its priority, and still holds up no small query's task.
#[cfg(target_os = "linux")]
fn give_way(niceness: i32) {
    /// Longer than the usual slice. From Linux 6.12, a thread that wakes with a shorter one preempts at once.
    const SLICE_NANOSECONDS: u64 = 4_000_000;
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: 0,
        sched_nice: niceness.min(19),
        sched_priority: 0,
        sched_runtime: SLICE_NANOSECONDS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the call only reads `attributes`, and changes only this thread.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

/// Elsewhere niceness is the whole process's.
#[cfg(not(target_os = "linux"))]
fn give_way(_: i32) {}
