//! A window over sorted rows, which keeps their order.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::columns;
use super::partitions::runs;
use super::run::{MAX_BATCH_BYTES, Run};
use crate::leaf::BatchStream;

pub(super) fn evaluate(run: Run, input: BatchStream) -> BatchStream {
    let state = Sorted {
        reservation: run.reservation(),
        run,
        input: Some(input),
        unfinished: vec![],
    };
    let steps = stream::try_unfold(state, |mut state| async move {
        let output = state.step().await?;
        Result::<_>::Ok(output.map(|output| (output, state)))
    });
    steps.try_flatten().boxed()
}

struct Sorted {
    run: Run,
    /// Until it has ended.
    input: Option<BatchStream>,
    /// They begin with the first row of a partition.
    unfinished: Vec<RecordBatch>,
    reservation: MemoryReservation,
}

impl Sorted {
    /// Reads on until a partition is known to have ended.
    async fn step(&mut self) -> Result<Option<BatchStream>> {
        let Some(mut input) = self.input.take() else {
            return Ok(None);
        };
        self.reservation.free();
        let window = self.run.window.clone();
        let mut batches = std::mem::take(&mut self.unfinished);
        let (mut rows, mut memory) = (0, RecordBatchMemoryCounter::new());
        for batch in &batches {
            rows += batch.num_rows();
            memory.count_batch(batch);
        }
        while let Some(batch) = input.try_next().await? {
            let length = batch.num_rows();
            if length == 0 {
                continue;
            }
            rows += length;
            memory.count_batch(&batch);
            let bounds = runs(&columns(&window.partition_by, &batch)?, length)?;
            let last = bounds[bounds.len() - 2] as usize;
            if last > 0 {
                batches.push(batch.slice(0, last));
                self.unfinished.push(batch.slice(last, length - last));
                self.input = Some(input);
                break;
            }
            batches.push(batch);
            let bytes = memory.memory_usage();
            let needed = window.working_bytes(rows, bytes);
            if rows > window.max_rows()
                || bytes > MAX_BATCH_BYTES
                || self.reservation.try_resize(needed).is_err()
            {
                self.reservation.free();
                let all = stream::iter(batches).map(Ok).chain(input);
                return self.run.stream(all.boxed()).map(Some);
            }
        }
        if batches.is_empty() {
            return Ok(None);
        }
        let _timer = self.run.time.timer();
        let batch = concat_batches(&window.input_schema, &batches)?;
        drop(batches);
        let bounds = runs(&columns(&window.partition_by, &batch)?, batch.num_rows())?;
        self.run.evaluate(&batch, &bounds).map(Some)
    }
}
