//! One seed's query: with no limit, under a tiny one, and then cancelled.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use nearside::datafusion::physical_plan::{ExecutionPlan, execute_stream};
use nearside::{Builder, Nearside};
use tokio::runtime::{self, Handle};

use super::answer::Answer;
use super::queries::{Query, SHAPES};
use crate::failure::QueryFailure;
use crate::generator::random::Random;
use crate::runtime::STACK_BYTES;

/// Long enough for a busy machine: what is still held then is held for good.
const SETTLING: Duration = Duration::from_secs(10);

pub(super) struct Trial {
    seed: u64,
    query: Query,
    limit_kib: u64,
    partitions: usize,
    threads: usize,
    batch_rows: usize,
    /// Of the time that the whole query took.
    cancel_percent: u32,
}

pub(super) struct Report {
    pub(super) has_rows: bool,
    pub(super) spilled: bool,
    pub(super) cancelled: bool,
}

struct Run {
    /// `None` if it was cancelled.
    answer: Option<Answer>,
    time: Duration,
    spilled: bool,
}

impl Trial {
    pub(super) fn of(seed: u64) -> Self {
        let random = Random::new([seed, 0, 0]);
        Self {
            seed,
            query: SHAPES[seed as usize % SHAPES.len()](&random),
            limit_kib: random.pick(&[128, 256, 512, 1024, 1024, 2048]),
            partitions: match random.percent(50) {
                true => random.pick(&[1, 2, 16]),
                false => 1 + random.below(16),
            },
            threads: random.pick(&[1, 2, 4]),
            batch_rows: random.pick(&[200, 1024, 8192, 8192]),
            cancel_percent: random.below(90) as u32,
        }
    }

    /// On a runtime of its own, so that every task there is the query's.
    pub(super) fn run(&self, root: &str) -> Result<Report, QueryFailure> {
        let mut builder = match self.threads {
            1 => runtime::Builder::new_current_thread(),
            _ => runtime::Builder::new_multi_thread(),
        };
        builder.worker_threads(self.threads);
        let runtime = builder
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        let report = runtime.block_on(Box::pin(self.compare(root)));
        runtime.shutdown_timeout(SETTLING);
        report
    }

    async fn compare(&self, root: &str) -> Result<Report, QueryFailure> {
        let base = || Nearside::builder().without_cache().with_data(root);
        let unlimited = open(base().with_threads(1), 8192).await?;
        let expected = self.execute(&unlimited, Duration::MAX).await;
        let expected = expected.map_err(during("with no limit"))?.answer;
        let expected = expected.expect("it has no cancel");

        let limited = base().with_memory_limit(self.limit_kib << 10);
        let limited = open(limited.with_threads(self.partitions), self.batch_rows).await?;
        let checked = async |cancel_after| {
            let run = self.execute(&limited, cancel_after).await?;
            if let Some(answer) = &run.answer
                && let Some(wrong) = answer.difference(&expected, self.query.is_ordered)?
            {
                return Err(QueryFailure(wrong));
            }
            Ok(run)
        };
        let whole = checked(Duration::MAX).await;
        let whole = whole.map_err(during("under the limit"))?;
        let cut = checked(whole.time * self.cancel_percent / 100).await;
        let cut = cut.map_err(during("with the cancel"))?;
        Ok(Report {
            has_rows: expected.row_count() > 0,
            spilled: whole.spilled,
            cancelled: cut.answer.is_none(),
        })
    }

    async fn execute(
        &self,
        session: &Nearside,
        cancel_after: Duration,
    ) -> Result<Run, QueryFailure> {
        let idle_tasks = live_tasks();
        let frame = Box::pin(session.sql(&self.query.sql)).await?;
        let context = Arc::new(frame.task_ctx());
        let plan = Box::pin(frame.create_physical_plan()).await?;
        drop(frame);

        let start = Instant::now();
        let reading = async {
            let mut answer = Answer::new(&plan.schema())?;
            let mut stream = execute_stream(plan.clone(), context)?;
            while let Some(batch) = stream.try_next().await? {
                answer.add(&batch)?;
                // The cancel comes only while this waits, and a stream may be always ready.
                tokio::task::yield_now().await;
            }
            Ok::<_, QueryFailure>(answer)
        };
        let answer = tokio::time::timeout(cancel_after, reading).await;
        let run = Run {
            answer: answer.ok().transpose()?,
            time: start.elapsed(),
            spilled: has_spilled(&plan),
        };

        // The plan is still held, as it is by whoever reads its metrics.
        let Some(left) = leftovers(session, idle_tasks).await else {
            return Ok(run);
        };
        drop(plan);
        Err(QueryFailure(match leftovers(session, idle_tasks).await {
            Some(left) => format!("it leaves {left}"),
            None => format!("it leaves {left} until its plan is dropped"),
        }))
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "NEARSIDE_TEST_SEEDS={}..{}: {} KiB, {} partitions, {} threads, batches of {} rows, \
             a cancel at {}%\n{}",
            self.seed,
            self.seed + 1,
            self.limit_kib,
            self.partitions,
            self.threads,
            self.batch_rows,
            self.cancel_percent,
            self.query.sql
        )
    }
}

async fn open(settings: Builder, batch_rows: usize) -> Result<Nearside, QueryFailure> {
    let session = Box::pin(settings.build()).await?;
    let set = format!("SET datafusion.execution.batch_size = {batch_rows}");
    Box::pin(session.sql(&set)).await?;
    Ok(session)
}

fn during(step: &str) -> impl Fn(QueryFailure) -> QueryFailure {
    move |failure| QueryFailure(format!("{step}: {failure}"))
}

fn live_tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

fn has_spilled(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let files = plan.metrics().and_then(|metrics| metrics.spill_count());
    files > Some(0) || plan.children().into_iter().any(has_spilled)
}

/// What the session still holds once its aborted tasks have had time to end.
async fn leftovers(session: &Nearside, idle_tasks: usize) -> Option<String> {
    let (environment, start) = (session.context().runtime_env(), Instant::now());
    loop {
        let memory = environment.memory_pool.reserved();
        let disk = environment.disk_manager.used_disk_space();
        let files = environment
            .disk_manager
            .spilling_progress()
            .active_files_count;
        let tasks = live_tasks().saturating_sub(idle_tasks);
        if (memory, disk, files, tasks) == (0, 0, 0, 0) {
            return None;
        }
        if start.elapsed() > SETTLING {
            return Some(format!(
                "{memory} bytes of memory, {disk} bytes in {files} spill files and {tasks} tasks"
            ));
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
