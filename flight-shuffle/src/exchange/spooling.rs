//! Lets a producer run ahead of its consumer, into the spool and not the heap.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::unbounded_channel;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::Exchange;
use super::frame::{self, Frame, FrameDecoder};
use crate::Batches;

/// A consumer that is only this far behind costs no copy.
const BATCHES_ON_HEAP: usize = 4;

#[derive(Clone)]
pub(super) enum Parcel {
    Batch(RecordBatch),
    /// In the spool's memory.
    Spooled(Frame),
}

/// One partition of a task.
pub(crate) struct Output(Source);

enum Source {
    Running(SendableRecordBatchStream),
    Kept(SchemaRef, BoxStream<'static, Result<Parcel>>),
}

impl Output {
    pub(super) fn kept(schema: SchemaRef, parcels: BoxStream<'static, Result<Parcel>>) -> Self {
        Self(Source::Kept(schema, parcels))
    }

    pub(super) fn schema(&self) -> SchemaRef {
        match &self.0 {
            Source::Running(batches) => batches.schema(),
            Source::Kept(schema, _) => schema.clone(),
        }
    }
}

impl From<SendableRecordBatchStream> for Output {
    fn from(batches: SendableRecordBatchStream) -> Self {
        Self(Source::Running(batches))
    }
}

impl Exchange {
    pub(crate) fn has_spool(&self) -> bool {
        self.spool.is_some()
    }

    /// The batches in their order. With no spool, or a full one, the producer waits for the consumer.
    pub(super) fn run_ahead(
        self: &Arc<Self>,
        output: Output,
    ) -> BoxStream<'static, Result<Parcel>> {
        let mut batches = match output.0 {
            Source::Running(batches) => batches,
            Source::Kept(_, parcels) => return parcels,
        };
        if self.spool.is_none() {
            return batches.map_ok(Parcel::Batch).boxed();
        }
        let (exchange, (sender, receiver)) = (self.clone(), unbounded_channel());
        let producer = SpawnedTask::spawn(async move {
            let heap = Arc::new(Semaphore::new(BATCHES_ON_HEAP));
            while let Some(batch) = batches.try_next().await? {
                let spooled = match heap.available_permits() {
                    0 => exchange.spool(&batch)?,
                    _ => None,
                };
                let _ = sender.send(match spooled {
                    Some(frame) => (Parcel::Spooled(frame), None),
                    None => (
                        Parcel::Batch(batch),
                        heap.clone().acquire_owned().await.ok(),
                    ),
                });
                // A producer that is always ready would keep the consumer from the thread.
                tokio::task::yield_now().await;
            }
            Result::<_>::Ok(())
        });
        let failure = stream::once(producer).filter_map(async |joined| {
            let ended =
                joined.unwrap_or_else(|error| Err(DataFusionError::ExecutionJoin(Box::new(error))));
            ended.err().map(Err)
        });
        let parcels = UnboundedReceiverStream::new(receiver).map(|(parcel, _room)| Ok(parcel));
        parcels.chain(failure).boxed()
    }

    /// `None` if there is no room.
    pub(super) fn spool(&self, batch: &RecordBatch) -> Result<Option<Frame>> {
        let put = |frame: &Frame| {
            let spool = self.spool.as_ref()?;
            let (header, body) = (spool.put(&frame.header)?, spool.put(&frame.body)?);
            self.spooled_bytes.fetch_add(frame.bytes() as u64, Relaxed);
            Some(Frame {
                header,
                body,
                is_gzip: false,
            })
        };
        Ok(put(&frame::encode(batch)?))
    }

    /// A partition for a consumer in this process.
    pub(crate) fn hand_over(self: &Arc<Self>, output: Output) -> Result<Batches> {
        let batches = match output.0 {
            Source::Running(batches) if self.spool.is_none() => return Ok(batches.boxed()),
            source => Output(source),
        };
        let decoder = FrameDecoder::new(
            &frame::schema_header(&batches.schema()),
            self.engine.clone(),
        )?;
        let unpack = move |parcel| match parcel {
            Parcel::Batch(batch) => Ok(Some(batch)),
            Parcel::Spooled(frame) => decoder.decode(frame),
        };
        Ok(self
            .run_ahead(batches)
            .try_filter_map(move |parcel| std::future::ready(unpack(parcel)))
            .boxed())
    }
}
