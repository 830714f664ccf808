//! What joins one copy of a task to the others, to its objects and to its query.

use std::sync::Arc;

use arrow::array::RecordBatch;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{Receiver, Sender};
use tokio_util::sync::CancellationToken;

use crate::objects::Objects;
use crate::{Error, Result};

/// Its calls block, on the task's own thread.
#[derive(Debug)]
pub(crate) struct Ports {
    pub(crate) copy: u32,
    pub(crate) copies: u32,
    pub(crate) objects: Arc<Objects>,
    pub(crate) input: Option<Receiver<RecordBatch>>,
    /// One to each copy of the next task, or the one to the query.
    pub(crate) outputs: Vec<Sender<RecordBatch>>,
    pub(crate) stop: CancellationToken,
    pub(crate) runtime: Handle,
}

impl Ports {
    pub(crate) fn read(&self, object: u32, offset: u64, place: &mut [u8]) -> Result<usize> {
        self.wait(self.objects.read(object, offset, place))?
    }

    /// `None` once every copy of the task before has finished.
    pub(crate) fn receive(&mut self) -> Result<Option<RecordBatch>> {
        let Some(mut input) = self.input.take() else {
            return Ok(None);
        };
        let batch = self.wait(input.recv());
        self.input = Some(input);
        batch
    }

    /// A copy that has finished wants no more, and what is sent to it is dropped.
    pub(crate) fn send(&self, port: u32, batch: RecordBatch) -> Result<()> {
        let Some(output) = self.outputs.get(port as usize) else {
            let count = self.outputs.len();
            return Err(Error::Failed(format!(
                "emitted to port {port}, and has {count}"
            )));
        };
        self.wait(output.send(batch)).map(drop)
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let outcome = self.runtime.block_on(self.stop.run_until_cancelled(work));
        // A task that fails stops the others before its ports close, so that no input seems whole.
        outcome
            .filter(|_| !self.stop.is_cancelled())
            .ok_or(Error::Stopped)
    }
}
