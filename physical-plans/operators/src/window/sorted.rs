//! A window over sorted rows, which keeps their order.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::{columns, sliced};
use super::large::Loader;
use super::output;
use super::partitions::{Changes, runs};
use super::run::Run;
use crate::leaf::BatchStream;
use crate::{Memory, row_bytes, yield_if_due};

/// Like any operator, it has so many batches in hand whatever the pool says.
const BATCHES_IN_HAND: usize = 2;

pub(super) fn evaluate(run: Run, input: BatchStream) -> BatchStream {
    let state = Sorted {
        input: Some(sliced(input, run.batch_size())),
        changes: Changes::default(),
        open: Open::new(&run),
        run,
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
    changes: Changes,
    open: Open,
}

impl Sorted {
    /// Reads on until a partition is known to have ended.
    async fn step(&mut self) -> Result<Option<BatchStream>> {
        let Some(mut input) = self.input.take() else {
            return Ok(None);
        };
        let run = &self.run;
        while let Some(batch) = input.try_next().await? {
            let rows = batch.num_rows();
            let keys = columns(&run.window.partition_by, &batch)?;
            let starts = self.changes.starts(&keys, rows)?;
            let (Some(&first), Some(&last)) = (starts.first(), starts.last()) else {
                self.open.push(run, batch).await?;
                continue;
            };
            let (first, last) = (first as usize, last as usize);
            let ended = std::mem::replace(&mut self.open, Open::new(run));
            self.open.push(run, batch.slice(last, rows - last)).await?;
            self.input = Some(input);
            return ended.output(run, batch.slice(0, last), first).map(Some);
        }
        let ended = std::mem::replace(&mut self.open, Open::new(run));
        let none = RecordBatch::new_empty(run.window.input_schema.clone());
        ended.output(run, none, 0).map(Some)
    }
}

/// The rows of the partition that has not ended yet.
struct Open {
    batches: Vec<RecordBatch>,
    rows: usize,
    held: RecordBatchMemoryCounter,
    memory: Memory,
    /// Has the rows, once they are too many for one batch.
    large: Option<Loader>,
}

impl Open {
    fn new(run: &Run) -> Self {
        Self {
            batches: vec![],
            rows: 0,
            held: RecordBatchMemoryCounter::new(),
            memory: run.memory(),
            large: None,
        }
    }

    async fn push(&mut self, run: &Run, batch: RecordBatch) -> Result<()> {
        if let Some(loader) = &mut self.large {
            return loader.push(batch);
        }
        self.rows += batch.num_rows();
        self.held.count_batch(&batch);
        self.batches.push(batch);
        let bytes = self.held.memory_usage();
        let needed = run.window.working_bytes(self.rows, bytes);
        if self.batches.len() <= BATCHES_IN_HAND
            || (run.is_small(self.rows, bytes) && self.memory.try_resize(needed))
        {
            return Ok(());
        }
        self.memory.resize(0);
        let loader = self.large.insert(Loader::new(run)?);
        for batch in std::mem::take(&mut self.batches) {
            loader.push(batch)?;
            yield_if_due().await;
        }
        Ok(())
    }

    /// `last` has `own` more rows of this partition, and then whole partitions.
    fn output(mut self, run: &Run, mut last: RecordBatch, own: usize) -> Result<BatchStream> {
        let mut outputs = vec![];
        if let Some(mut loader) = self.large {
            loader.push(last.slice(0, own))?;
            outputs.push(output::of_large(run, loader));
            last = last.slice(own, last.num_rows() - own);
        }
        self.batches
            .extend(Some(last).filter(|it| it.num_rows() > 0));
        if !self.batches.is_empty() {
            let (window, _timer) = (&run.window, run.time.timer());
            let batch = concat_batches(&window.input_schema, &self.batches)?;
            let rows = batch.num_rows();
            let bounds = runs(&columns(&window.partition_by, &batch)?, rows)?;
            let needed = window.working_bytes(rows, row_bytes(&batch));
            self.memory.resize(needed.max(self.memory.size()));
            outputs.push(output::of_small(run, batch, bounds, self.memory));
        }
        Ok(stream::iter(outputs).flatten().boxed())
    }
}
