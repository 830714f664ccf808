//! A job is all the tasks of one statement or request. It lets code that cannot await see a cancel,
//! and on a server it moves to threads of lower priority as it uses the processor.
//!
//! That is a multilevel feedback queue whose levels are runtimes. The kernel does the scheduling,
//! so it preempts a long poll, and no task is ever parked while it holds a lock.

use std::any::Any;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use datafusion::common::runtime::{JoinSetTracer, SpawnedTask, set_join_set_tracer};
use datafusion::common::{Result, exec_err};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::task::JoinError;
use tokio_util::sync::{CancellationToken, DropGuard};

/// The processor time after which a job leaves the first level.
const MEDIUM: Duration = Duration::from_millis(15);
/// And the second.
const LARGE: Duration = Duration::from_millis(200);

tokio::task_local! {
    static JOB: Arc<Job>;
}

/// The runtimes of a server's jobs.
#[derive(Debug)]
pub struct Levels {
    runtimes: [Handle; 3],
    jobs: AtomicUsize,
}

struct Job {
    levels: Option<Arc<Levels>>,
    used_nanoseconds: AtomicU64,
    large: CancellationToken,
    cancelled: CancellationToken,
}

/// A job's outcome. Dropping it cancels the job.
#[derive(Debug)]
pub struct JobHandle<T> {
    task: SpawnedTask<T>,
    _cancel: DropGuard,
}

impl<T> Future for JobHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.task.poll_unpin(context)
    }
}

/// Makes each task that DataFusion spawns a part of the job that spawned it. Without this, a job is
/// only its first task. It holds for the whole process, so it is not for a library to call.
pub fn follow_jobs() {
    // A second call changes nothing.
    let _ = set_join_set_tracer(&Tracer);
}

/// Starts `work` as a job that stays on the current runtime.
pub fn spawn_job<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> JobHandle<T> {
    start(None, work.boxed())
}

/// Is cancelled with the current job, and never if there is none.
pub fn job_cancellation() -> CancellationToken {
    JOB.try_with(|job| job.cancelled.clone())
        .unwrap_or_default()
}

/// For long work that cannot await.
pub fn check_cancelled() -> Result<()> {
    match JOB.try_with(|job| job.cancelled.is_cancelled()) {
        Ok(true) => exec_err!("the statement was cancelled"),
        _ => Ok(()),
    }
}

/// Completes once the current job has used the time of the first two [`Levels`].
pub async fn job_grown_large() {
    match JOB.try_with(|job| job.large.clone()) {
        Ok(large) => large.cancelled().await,
        Err(_) => pending().await,
    }
}

impl Levels {
    /// The threads of each runtime should have a lower priority than those of the one before.
    pub fn new(runtimes: [Handle; 3]) -> Arc<Self> {
        Arc::new(Self {
            runtimes,
            jobs: AtomicUsize::new(0),
        })
    }

    /// Starts `work` as a job on the first level.
    pub fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JobHandle<T> {
        self.jobs.fetch_add(1, Relaxed);
        let _entered = self.runtimes[0].enter();
        start(Some(self.clone()), work.boxed())
    }
}

fn start<T: Send + 'static>(
    levels: Option<Arc<Levels>>,
    work: BoxFuture<'static, T>,
) -> JobHandle<T> {
    let job = Arc::new(Job {
        levels,
        used_nanoseconds: AtomicU64::new(0),
        large: CancellationToken::new(),
        cancelled: CancellationToken::new(),
    });
    JobHandle {
        _cancel: job.cancelled.clone().drop_guard(),
        task: SpawnedTask::spawn(job.task(0, work)),
    }
}

impl Job {
    /// `work` as one of its tasks, for the runtime of `level`.
    fn task<T: Send + 'static>(
        self: Arc<Self>,
        level: usize,
        mut work: BoxFuture<'static, T>,
    ) -> BoxFuture<'static, T> {
        Box::pin(async move {
            let here = poll_fn(|context| match self.level_below(level) {
                Some(lower) => Poll::Ready(Err(lower)),
                None => self.run(|| work.poll_unpin(context)).map(Ok),
            });
            let (lower, runtime) = match here.await {
                Ok(output) => return output,
                Err(lower) => lower,
            };
            let moved = {
                let _entered = runtime.enter();
                SpawnedTask::spawn(self.task(lower, work))
            };
            match moved.await.map_err(JoinError::try_into_panic) {
                Ok(output) => output,
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                // The runtimes are shutting down.
                Err(Err(_)) => pending().await,
            }
        })
    }

    /// Where it belongs, if that is below `level`. One that is alone gives way to nobody.
    fn level_below(&self, level: usize) -> Option<(usize, Handle)> {
        let levels = self.levels.as_ref()?;
        let used = Duration::from_nanos(self.used_nanoseconds.load(Relaxed));
        let due = usize::from(used >= MEDIUM) + usize::from(used >= LARGE);
        (due > level && levels.jobs.load(Relaxed) > 1).then(|| (due, levels.runtimes[due].clone()))
    }

    fn run<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        let before = self.levels.is_some().then(thread_nanoseconds);
        let output = JOB.sync_scope(self.clone(), work);
        if let Some(before) = before {
            let spent = thread_nanoseconds().saturating_sub(before);
            let earlier = self.used_nanoseconds.fetch_add(spent, Relaxed);
            if (earlier + 1..=earlier + spent).contains(&(LARGE.as_nanos() as u64)) {
                self.large.cancel();
            }
        }
        output
    }

    /// The level of the current runtime. A task for any other, such as that of I/O, must stay there.
    fn current_level(&self) -> Option<usize> {
        let Some(levels) = &self.levels else {
            return Some(0);
        };
        let current = Handle::try_current().ok()?.id();
        levels.runtimes.iter().position(|it| it.id() == current)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(levels) = &self.levels {
            levels.jobs.fetch_sub(1, Relaxed);
        }
    }
}

/// Not the wall clock, which would charge a job for being preempted.
fn thread_nanoseconds() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

struct Tracer;

type Erased = Box<dyn Any + Send>;

impl JoinSetTracer for Tracer {
    fn trace_future(&self, work: BoxFuture<'static, Erased>) -> BoxFuture<'static, Erased> {
        match JOB.try_with(|job| (job.clone(), job.current_level())) {
            Ok((job, Some(level))) => job.task(level, work),
            _ => work,
        }
    }

    fn trace_block(
        &self,
        work: Box<dyn FnOnce() -> Erased + Send>,
    ) -> Box<dyn FnOnce() -> Erased + Send> {
        match JOB.try_with(Arc::clone) {
            Ok(job) => Box::new(move || job.run(work)),
            Err(_) => work,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures::executor::block_on;
    use tokio::runtime::{Builder, Runtime};

    use super::*;

    fn levels() -> ([Runtime; 3], Arc<Levels>) {
        follow_jobs();
        let runtimes = [(); 3].map(|()| {
            let runtime = Builder::new_multi_thread().worker_threads(1).build();
            runtime.unwrap()
        });
        let levels = Levels::new(runtimes.each_ref().map(|it| it.handle().clone()));
        (runtimes, levels)
    }

    async fn level_after(used: Duration) -> Option<usize> {
        JOB.with(|job| job.used_nanoseconds.store(used.as_nanos() as u64, Relaxed));
        tokio::task::yield_now().await;
        JOB.with(|job| job.current_level())
    }

    #[test]
    fn all_tasks_of_a_job_sink_but_only_beside_another_job() {
        let (_runtimes, levels) = levels();
        let sinking = || async {
            let medium = level_after(MEDIUM).await;
            let in_a_task = SpawnedTask::spawn(level_after(LARGE)).await.unwrap();
            [medium, in_a_task, level_after(LARGE).await]
        };
        assert_eq!(block_on(levels.spawn(sinking())).unwrap(), [Some(0); 3]);
        let _other = levels.spawn(pending::<()>());
        let beside = block_on(levels.spawn(sinking())).unwrap();
        assert_eq!(beside, [1, 2, 2].map(Some));
    }

    #[test]
    fn the_time_of_any_task_makes_a_job_large() {
        let (_runtimes, levels) = levels();
        let job = levels.spawn(async {
            assert!(job_grown_large().now_or_never().is_none());
            level_after(LARGE - Duration::from_millis(5)).await;
            let _busy = SpawnedTask::spawn(async {
                loop {
                    tokio::task::yield_now().await;
                }
            });
            job_grown_large().await;
        });
        block_on(job).unwrap();
    }

    #[test]
    fn a_task_that_has_sunk_and_never_awaits_sees_a_cancel_and_holds_up_no_new_job() {
        let (_runtimes, levels) = levels();
        let (_other, (sender, events)) = (levels.spawn(pending::<()>()), mpsc::channel());
        let job = levels.spawn(async {
            let spinning = SpawnedTask::spawn(async move {
                level_after(LARGE).await;
                sender.send("started").unwrap();
                while check_cancelled().is_ok() {}
                sender.send("stopped").unwrap();
            });
            spinning.await
        });
        assert_eq!(events.recv(), Ok("started"));
        assert_eq!(block_on(levels.spawn(async { 7 })).unwrap(), 7);
        assert!(events.try_recv().is_err());
        drop(job);
        assert_eq!(events.recv(), Ok("stopped"));
    }
}
