//! The partitions of a join's probe side, and how its output partitions share them after a spill.
//!
//! A spilled partition can be joined once only when all probe rows are in. To wait for another
//! output partition to read its own would be to wait for its consumer. So tasks read them all, and
//! any output partition that is polled takes the next batch for the table, and then the next
//! spilled partition. One alone can finish the join, and several work side by side.

use std::pin::pin;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::future::{BoxFuture, Shared, select, try_join_all};
use futures::{FutureExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use super::radix::Spilled;
use super::router::Router;
use super::run::Run;
use super::spilled::{Part, parts};
use crate::{Plan, joined};

pub(super) struct ProbeInputs {
    plan: Plan,
    context: Arc<TaskContext>,
    partitions: Vec<Mutex<Input>>,
    shared: Mutex<Option<Arc<SharedWork>>>,
}

enum Input {
    Closed,
    Open(SendableRecordBatchStream),
    Taken,
}

type Parts = Arc<Mutex<Vec<Part>>>;

pub(super) struct SharedWork {
    /// Nobody waits on the receiver itself, which would wake only the last to do so.
    batches: Mutex<mpsc::Receiver<RecordBatch>>,
    sent: Arc<Notify>,
    /// Ready once the probe side has been read.
    parts: Shared<BoxFuture<'static, Result<Parts, Arc<DataFusionError>>>>,
}

impl ProbeInputs {
    pub(super) fn new(plan: Plan, context: Arc<TaskContext>) -> Self {
        let count = plan.output_partitioning().partition_count();
        Self {
            plan,
            context,
            partitions: (0..count).map(|_| Mutex::new(Input::Closed)).collect(),
            shared: Mutex::default(),
        }
    }

    /// Starts a partition, so that the joins below it build while this one does.
    pub(super) fn open(&self, partition: usize) -> Result<()> {
        let mut input = self.partitions[partition].lock();
        if matches!(*input, Input::Closed) {
            *input = Input::Open(self.plan.execute(partition, self.context.clone())?);
        }
        Ok(())
    }

    /// `None` if it has been taken.
    pub(super) fn take(&self, partition: usize) -> Result<Option<SendableRecordBatchStream>> {
        self.open(partition)?;
        let input = std::mem::replace(&mut *self.partitions[partition].lock(), Input::Taken);
        Ok(match input {
            Input::Open(batches) => Some(batches),
            Input::Closed | Input::Taken => None,
        })
    }

    /// The first call takes all partitions. `build` is what the build side has on disk.
    pub(super) fn share(&self, run: &Run, build: Arc<[Spilled]>) -> Arc<SharedWork> {
        let mut shared = self.shared.lock();
        let start = || Arc::new(SharedWork::start(self, run.clone(), build));
        shared.get_or_insert_with(start).clone()
    }
}

impl SharedWork {
    fn start(inputs: &ProbeInputs, run: Run, build: Arc<[Spilled]>) -> Self {
        let count = inputs.partitions.len();
        let ((sender, batches), sent) = (mpsc::channel(count), Arc::new(Notify::new()));
        let read = |partition: usize| {
            let (input, run, build) = (inputs.take(partition), run.clone(), build.clone());
            let (sender, sent) = (sender.clone(), sent.clone());
            joined(SpawnedTask::spawn(async move {
                let mut router = Router::new(&run, build);
                if let Some(mut input) = input? {
                    while let Some(batch) = input.try_next().await? {
                        let batch = router.route(&batch).await?;
                        if batch.num_rows() > 0 && sender.send(batch).await.is_ok() {
                            sent.notify_waiters();
                        }
                    }
                }
                router.finish().await
            }))
        };
        let readers = try_join_all((0..count).map(read));
        let parts = readers.map(move |probe| {
            let parts = parts(&run.join, &build, probe.map_err(Arc::new)?, count);
            Ok(Arc::new(Mutex::new(parts)))
        });
        Self {
            batches: Mutex::new(batches),
            sent,
            parts: parts.boxed().shared(),
        }
    }

    /// The next probe rows for the table.
    pub(super) async fn next_batch(&self) -> Result<Option<RecordBatch>> {
        loop {
            let sent = pin!(self.sent.notified());
            let read = self.parts.clone().now_or_never().transpose();
            let is_read = read.map_err(DataFusionError::Shared)?.is_some();
            let batch = self.batches.lock().try_recv().ok();
            if batch.is_some() || is_read {
                return Ok(batch);
            }
            select(sent, self.parts.clone()).await;
        }
    }

    pub(super) async fn next_part(&self) -> Result<Option<Part>> {
        let parts = self.parts.clone().await.map_err(DataFusionError::Shared)?;
        Ok(parts.lock().pop())
    }
}
