//! One statement, running on the worker threads. The thread that prints and
//! watches for Ctrl-C does none of its work, and so always responds.

use futures::TryStreamExt;
use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::arrow::datatypes::SchemaRef;
use nearside_operators::{JobHandle, spawn_job};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::backend::Backend;
use crate::failure::{Explain, Failure, Result};

const BATCHES_AHEAD: usize = 2;

pub(super) enum QueryEvent {
    Schema(SchemaRef),
    Batch(RecordBatch),
    End,
}

/// Dropping it cancels the statement.
pub(super) struct Execution {
    events: mpsc::Receiver<QueryEvent>,
    task: JobHandle<Result<()>>,
}

impl Execution {
    pub(super) fn start(backend: Backend, sql: String, workers: &Handle) -> Self {
        let (sender, events) = mpsc::channel(BATCHES_AHEAD);
        let _entered = workers.enter();
        let task = spawn_job(async move {
            let send = async |event| sender.send(event).await.map_err(|_| Failure::Cancelled);
            let (schema, mut batches) = backend.query(sql).await?;
            send(QueryEvent::Schema(schema)).await?;
            while let Some(batch) = batches.try_next().await? {
                send(QueryEvent::Batch(batch)).await?;
            }
            Ok(())
        });
        Self { events, task }
    }

    /// Loses nothing if it is cancelled. Not to be called after `End` or an error.
    pub(super) async fn next(&mut self) -> Result<QueryEvent> {
        match self.events.recv().await {
            Some(event) => Ok(event),
            None => (&mut self.task)
                .await
                .context("internal error")?
                .map(|()| QueryEvent::End),
        }
    }
}
