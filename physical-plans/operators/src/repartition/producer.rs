//! Deals the rows of one input partition to the queues.

use std::iter;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::repartition::BatchPartitioner;
use futures::{FutureExt, TryStreamExt};
use parking_lot::Mutex;

use super::queues::Queues;
use crate::{Memory, Spill, row_bytes, working_bytes, yield_if_due};

/// Gathers small batches, such as the pieces that all producers have for one output.
pub(super) struct Coalescer {
    batches: BatchCoalescer,
    /// About the bytes of the batch that is being filled.
    bytes: usize,
    max_bytes: usize,
    memory: Memory,
}

impl Coalescer {
    pub(super) fn new(schema: SchemaRef, rows: usize, context: &TaskContext) -> Self {
        Self {
            batches: BatchCoalescer::new(schema, rows)
                .with_biggest_coalesce_batch_size(Some(rows / 2)),
            bytes: 0,
            max_bytes: (working_bytes(context) / 2).max(128 << 10),
            memory: Memory::new("RepartitionExec", context),
        }
    }

    fn push(&mut self, batch: RecordBatch, row_width: usize) -> Result<()> {
        self.bytes += batch.num_rows() * row_width;
        self.batches.push_batch(batch)?;
        if self.batches.has_completed_batch() {
            self.bytes = self.bytes.min(self.batches.get_buffered_rows() * row_width);
        }
        if self.bytes > self.max_bytes {
            self.bytes = 0;
            self.batches.finish_buffered_batch()?;
        }
        if self.bytes > self.memory.size() {
            self.memory.resize(self.bytes.next_power_of_two());
        }
        Ok(())
    }
}

pub(super) struct Producer {
    /// `None` sends every batch to every queue.
    pub(super) partitioner: Option<BatchPartitioner>,
    /// Makes larger batches of the input, where there are many queues to cut them for.
    pub(super) gathering: Option<Coalescer>,
    /// One for each queue, or none. The last producer to let go of them empties them.
    pub(super) coalescers: Arc<Vec<Mutex<Coalescer>>>,
    pub(super) queues: Arc<Queues>,
    pub(super) consumers: usize,
    pub(super) spill: Spill,
}

impl Producer {
    pub(super) async fn run(self, input: SendableRecordBatchStream) {
        let queues = self.queues.clone();
        let outcome = AssertUnwindSafe(self.deal(input)).catch_unwind().await;
        queues.finish(outcome.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied());
            internal_err!("an operator panicked: {}", text.unwrap_or_default())
        }));
    }

    async fn deal(mut self, mut input: SendableRecordBatchStream) -> Result<()> {
        while self.queues.is_wanted().await
            && let Some(batch) = input.try_next().await?
        {
            if batch.num_rows() > 0 {
                self.gather(Some(batch))?;
            }
            yield_if_due().await;
        }
        drop(input);
        self.gather(None)?;
        let coalescers = Arc::into_inner(self.coalescers).unwrap_or_default();
        for (to, coalescer) in coalescers.into_iter().enumerate() {
            let mut batches = coalescer.into_inner().batches;
            batches.finish_buffered_batch()?;
            while let Some(batch) = batches.next_completed_batch() {
                self.queues.push(to, batch, &mut self.spill)?;
            }
        }
        Ok(())
    }

    /// `None` at the end of the input.
    fn gather(&mut self, batch: Option<RecordBatch>) -> Result<()> {
        let Some(gathering) = &mut self.gathering else {
            return batch.map_or(Ok(()), |batch| self.send(batch));
        };
        match batch {
            Some(batch) => {
                let row_width = row_bytes(&batch).div_ceil(batch.num_rows());
                gathering.push(batch, row_width)?;
            }
            None => gathering.batches.finish_buffered_batch()?,
        }
        let full: Vec<_> = iter::from_fn(|| gathering.batches.next_completed_batch()).collect();
        full.into_iter().try_for_each(|batch| self.send(batch))
    }

    fn send(&mut self, batch: RecordBatch) -> Result<()> {
        let (queues, spill) = (&self.queues, &mut self.spill);
        let Some(partitioner) = &mut self.partitioner else {
            return (0..self.consumers).try_for_each(|to| queues.push(to, batch.clone(), spill));
        };
        let row_width = row_bytes(&batch).div_ceil(batch.num_rows());
        partitioner.partition(batch, |to, piece| {
            let Some(coalescer) = self.coalescers.get(to) else {
                return queues.push(to, piece, spill);
            };
            let mut coalescer = coalescer.lock();
            coalescer.push(piece, row_width)?;
            while let Some(batch) = coalescer.batches.next_completed_batch() {
                queues.push(to, batch, spill)?;
            }
            Ok(())
        })
    }
}
