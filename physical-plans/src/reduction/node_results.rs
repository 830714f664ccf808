//! Joins what storage nodes have reduced to what the engine's operators yield.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};
use nearside_operators::Stage;
use parking_lot::Mutex;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::batches::Batches;

/// The way from each partition of a scan to its [`NodeResults`].
#[derive(Debug, Default)]
pub(crate) struct Bypass {
    /// Held while a partition starts, since two readers may run one plan at once.
    starting: Mutex<()>,
    offered: Mutex<Option<(usize, Sender<Batches>)>>,
}

impl Bypass {
    /// Lets the scan that `start` starts take `sender`.
    pub(crate) fn offering<T>(
        &self,
        partition: usize,
        sender: Option<Sender<Batches>>,
        start: impl FnOnce() -> T,
    ) -> T {
        let _starting = self.starting.lock();
        *self.offered.lock() = sender.map(|sender| (partition, sender));
        let started = start();
        *self.offered.lock() = None;
        started
    }

    /// `None` if nothing waits at the other end. The scan then yields plain rows.
    pub(crate) fn take(&self, partition: usize) -> Option<Sender<Batches>> {
        let offered = self
            .offered
            .lock()
            .take_if(|(number, _)| *number == partition);
        offered.map(|(_, sender)| sender)
    }
}

/// Stands above the operators of a [`Reduction`](super::Reduction).
#[derive(Debug)]
pub struct NodeResults {
    pub(crate) bypass: Arc<Bypass>,
    pub(crate) description: String,
}

impl fmt::Display for NodeResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "merges=[{}]", self.description)
    }
}

impl Stage for NodeResults {
    const NAME: &'static str = "NodeResultsExec";
    const KEEPS_ROWS: bool = false;

    fn execute(
        self: Arc<Self>,
        input: &Arc<dyn ExecutionPlan>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (sender, receiver) = channel(1);
        let local = self.bypass.offering(partition, Some(sender), || {
            input.execute(partition, context)
        });
        let mut merge = Merge {
            local: Some(local?),
            held: None,
            receiver,
            reduced: Box::new(std::iter::empty()),
        };
        let merged = stream::poll_fn(move |context| merge.poll(context));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            input.schema(),
            merged,
        )))
    }
}

/// The scan sends only while `local` is polled, so row groups keep their order.
struct Merge {
    local: Option<SendableRecordBatchStream>,
    /// From `local`, and behind whatever was sent while it was made.
    held: Option<Result<RecordBatch>>,
    receiver: Receiver<Batches>,
    reduced: Batches,
}

impl Merge {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<RecordBatch>>> {
        loop {
            if let Some(batch) = self.reduced.next() {
                return Poll::Ready(Some(batch));
            }
            // Not `poll_recv`, which pretends to be empty once the task has used up its turn.
            if let Ok(reduced) = self.receiver.try_recv() {
                self.reduced = reduced;
                continue;
            }
            let (None, Some(local)) = (&self.held, &mut self.local) else {
                return Poll::Ready(self.held.take());
            };
            match local.poll_next_unpin(context) {
                Poll::Ready(Some(batch)) => self.held = Some(batch),
                Poll::Ready(None) => self.local = None,
                Poll::Pending => match self.receiver.poll_recv(context) {
                    Poll::Ready(Some(reduced)) => self.reduced = reduced,
                    _ => return Poll::Pending,
                },
            }
        }
    }
}
