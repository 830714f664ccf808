//! A task's whole output in the spool, for consumers that start again after a worker is lost.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use nearside_operators::Plan;
use tokio::sync::watch;

use super::Exchange;
use super::spooling::{Output, Parcel};
use crate::{Code, Fault};

/// Runs all of a plan's partitions from when the first is read. Each can be read any number of
/// times, until the spool is full: from then on the producer waits, and what is read is freed.
pub(crate) struct KeptOutput {
    exchange: Arc<Exchange>,
    plan: Plan,
    context: Arc<TaskContext>,
    logs: Arc<[watch::Sender<Log>]>,
    producers: OnceLock<Vec<SpawnedTask<()>>>,
}

/// One partition so far.
#[derive(Default)]
struct Log {
    parcels: VecDeque<Parcel>,
    /// How many came before those.
    freed: usize,
    /// The position of the foremost reader.
    read: usize,
    /// `None` before the first.
    readers: Option<usize>,
    has_overflowed: bool,
    end: Option<Result<(), Arc<DataFusionError>>>,
}

impl Log {
    fn length(&self) -> usize {
        self.freed + self.parcels.len()
    }

    fn is_deserted(&self) -> bool {
        self.has_overflowed && self.readers == Some(0)
    }

    fn free_what_is_read(&mut self) {
        let read = match self.is_deserted() {
            true => self.length(),
            false => self.read,
        };
        if self.has_overflowed && read > self.freed {
            self.parcels.drain(..read - self.freed);
            self.freed = read;
        }
    }

    fn take(&mut self, position: usize) -> Result<Option<Parcel>> {
        let index = position.checked_sub(self.freed).ok_or_else(not_kept)?;
        let parcel = self.parcels.get(index).cloned();
        match (&parcel, &self.end) {
            (Some(_), _) => self.read = self.read.max(position + 1),
            (None, Some(end)) => end.clone().map_err(DataFusionError::Shared)?,
            (None, None) => return internal_err!("a partition was read ahead of its rows"),
        }
        self.free_what_is_read();
        Ok(parcel)
    }
}

fn not_kept() -> Fault {
    let message = "a worker's spool was too small to keep the rows that a recovery needs";
    Fault::new(Code::Unavailable, message)
}

impl KeptOutput {
    /// `None` without a spool.
    pub(crate) fn of(
        exchange: &Arc<Exchange>,
        plan: &Plan,
        context: &Arc<TaskContext>,
    ) -> Option<Arc<Self>> {
        let partitions = 0..plan.output_partitioning().partition_count();
        exchange.has_spool().then(|| {
            Arc::new(Self {
                exchange: exchange.clone(),
                plan: plan.clone(),
                context: context.clone(),
                logs: partitions.map(|_| watch::Sender::default()).collect(),
                producers: OnceLock::new(),
            })
        })
    }

    /// Whether a new reader would get every row so far.
    pub(crate) fn is_whole(&self) -> bool {
        self.logs.iter().all(|log| !log.borrow().has_overflowed)
    }

    pub(crate) fn is_complete(&self) -> bool {
        let is_complete = |log: &watch::Sender<Log>| matches!(log.borrow().end, Some(Ok(())));
        self.logs.iter().all(is_complete)
    }

    /// One of the plan's partitions, from its start.
    pub(crate) fn read(self: &Arc<Self>, partition: usize) -> Output {
        self.logs[partition].send_modify(|log| *log.readers.get_or_insert(0) += 1);
        let reader = Reader {
            output: self.clone(),
            partition,
            position: 0,
        };
        let partitions = 0..self.logs.len();
        (self.producers).get_or_init(|| partitions.map(|at| self.start(at)).collect());
        let parcels = stream::try_unfold(reader, Reader::next);
        Output::kept(self.plan.schema(), parcels.boxed())
    }

    fn start(&self, partition: usize) -> SpawnedTask<()> {
        let batches = self.plan.execute(partition, self.context.clone());
        let (exchange, logs) = (self.exchange.clone(), self.logs.clone());
        SpawnedTask::spawn(async move {
            let producing = async { produce(&exchange, batches?, &logs, partition).await };
            let end = AssertUnwindSafe(producing).catch_unwind().await;
            let end = end.unwrap_or_else(|_| internal_err!("a worker's task panicked"));
            logs[partition].send_modify(|log| log.end = Some(end.map_err(Arc::new)));
        })
    }
}

async fn produce(
    exchange: &Exchange,
    mut batches: SendableRecordBatchStream,
    logs: &[watch::Sender<Log>],
    partition: usize,
) -> Result<()> {
    let mut changes = logs[partition].subscribe();
    while let Some(batch) = batches.try_next().await? {
        let spooled = exchange.spool(&batch)?.map(Parcel::Spooled);
        let is_on_heap = spooled.is_none();
        let parcel = spooled.unwrap_or(Parcel::Batch(batch));
        if is_on_heap && !changes.borrow().has_overflowed {
            // A part of an output is of no use to a recovery.
            for log in logs {
                log.send_modify(|log| {
                    log.has_overflowed = true;
                    log.free_what_is_read();
                });
            }
        }
        logs[partition].send_modify(|log| {
            log.parcels.push_back(parcel);
            log.free_what_is_read();
        });
        if is_on_heap {
            let _ = changes.wait_for(|log| log.parcels.is_empty()).await;
        }
        if changes.borrow().is_deserted() {
            return Err(not_kept().into());
        }
        // A producer that is always ready would keep the consumer from the thread.
        tokio::task::yield_now().await;
    }
    Ok(())
}

struct Reader {
    output: Arc<KeptOutput>,
    partition: usize,
    position: usize,
}

impl Reader {
    async fn next(mut self) -> Result<Option<(Parcel, Self)>> {
        let (log, position) = (&self.output.logs[self.partition], self.position);
        let is_ready = |log: &Log| log.length() > position || log.end.is_some();
        let _ = log.subscribe().wait_for(is_ready).await;
        let mut taken = Ok(None);
        log.send_if_modified(|log| {
            taken = log.take(position);
            log.has_overflowed
        });
        self.position += 1;
        Ok(taken?.map(|parcel| (parcel, self)))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.output.logs[self.partition].send_modify(|log| {
            log.readers = log.readers.map(|readers| readers - 1);
            log.free_what_is_read();
        });
    }
}
