//! One partition of an external merge sort. Its runs stay in the order of the input.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{
    ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics, Time,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::gather::Gather;
use super::keys::SortKeys;
use super::merge::merged;
use super::unsorted::{RUN_ROWS, Unsorted};
use crate::cancellable::yielding;
use crate::leaf::BatchStream;
use crate::stored::StoredBatch;
use crate::{Memory, Spill, row_bytes, working_bytes, yield_if_due};

const NAME: &str = "SortExec";
/// A merge may always take as much as a few batches of the input do.
const MIN_MERGE_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Run {
    batches: Vec<StoredBatch>,
    rows: usize,
    /// Of its largest batch with that batch's keys, which is what a merge holds of it.
    cursor_bytes: usize,
}

pub(super) struct Sorter {
    keys: Arc<SortKeys>,
    fetch: Option<usize>,
    schema: SchemaRef,
    context: Arc<TaskContext>,
    /// Counts the batches of `in_memory`, which leave it as a merge takes them.
    run_memory: Arc<Memory>,
    time: Time,
    spills: SpillMetrics,
    spill: Spill,
    gather: Gather,
    unsorted: Unsorted,
    in_memory: Vec<Run>,
    /// The bytes of `in_memory`, and those that a merge of them would add.
    held_bytes: usize,
    on_disk: Vec<Run>,
    /// The most bytes that the average key of a run has taken.
    key_bytes: usize,
    /// No later row is among the first `fetch` unless its key is below this.
    cutoff: Option<Vec<u8>>,
}

impl Sorter {
    pub(super) fn new(
        keys: Arc<SortKeys>,
        fetch: Option<usize>,
        schema: SchemaRef,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        let spills = SpillMetrics::new(metrics, partition);
        Self {
            run_memory: Arc::new(Memory::new(NAME, &context)),
            time: MetricBuilder::new(metrics).elapsed_compute(partition),
            spill: Spill::new(&context, spills.clone()),
            gather: Gather::run(schema.clone(), &context),
            unsorted: Unsorted::new(&keys),
            in_memory: vec![],
            held_bytes: 0,
            on_disk: vec![],
            key_bytes: 0,
            cutoff: None,
            keys,
            fetch,
            schema,
            context,
            spills,
        }
    }

    pub(super) async fn sort(mut self, mut input: BatchStream) -> Result<BatchStream> {
        while let Some(batch) = input.try_next().await? {
            for start in (0..batch.num_rows()).step_by(RUN_ROWS) {
                let rows = RUN_ROWS.min(batch.num_rows() - start);
                self.insert(batch.slice(start, rows)).await?;
            }
            yield_if_due().await;
        }
        drop(input);
        let output = Gather::output(self.schema.clone(), &self.context);
        if self.in_memory.is_empty() && self.on_disk.is_empty() {
            self.gather = output;
            self.sort_run().await?;
            let run = self.in_memory.pop().unwrap_or_default();
            return Ok(yielding(self.read(run)).boxed());
        }
        self.sort_run().await?;
        let cursors: usize = self.on_disk.iter().map(|run| run.cursor_bytes).sum();
        if !self.on_disk.is_empty() && !self.run_memory.try_resize(self.held_bytes + cursors) {
            self.spill_memory().await?;
            self.merge_passes().await?;
        }
        let mut runs = std::mem::take(&mut self.on_disk);
        runs.append(&mut self.in_memory);
        Ok(self.merge(runs, output))
    }

    async fn insert(&mut self, batch: RecordBatch) -> Result<()> {
        let timer = self.time.timer();
        self.unsorted.push(&self.keys, batch)?;
        timer.done();
        let peak = self.held_bytes + self.unsorted.peak_bytes();
        let fits = self.run_memory.try_resize(peak);
        if fits && !self.unsorted.is_full() {
            return Ok(());
        }
        self.run_memory.resize(peak);
        self.sort_run().await?;
        // The batches may have kept much more alive than the run does.
        let with_room = self.held_bytes + working_bytes(&self.context) / 2;
        if !fits && !self.run_memory.try_resize(with_room) {
            return self.spill_memory().await;
        }
        let rows: usize = self.in_memory.iter().map(|run| run.rows).sum();
        let has_surplus = self.fetch.is_some_and(|fetch| rows / 2 >= fetch);
        if has_surplus {
            let runs = std::mem::take(&mut self.in_memory);
            let run = self.merge_into_run(runs, false).await?;
            self.held_bytes = 0;
            self.hold(run);
        }
        Ok(())
    }

    async fn sort_run(&mut self) -> Result<()> {
        let time = self.time.clone();
        let _timer = time.timer();
        let rows = std::mem::replace(&mut self.unsorted, Unsorted::new(&self.keys));
        let key_bytes = rows.keys.size() / rows.keys.num_rows().max(1 << 10);
        self.key_bytes = self.key_bytes.max(key_bytes);
        let order = rows.order(self.cutoff.as_deref(), self.fetch).await;
        let (mut picks, mut run) = (&order[..], Run::default());
        while !picks.is_empty() {
            let batch = self.gather.next(&rows.batches, &mut picks)?;
            self.append(&mut run, &batch, false)?;
            yield_if_due().await;
        }
        self.hold(run);
        Ok(())
    }

    fn hold(&mut self, run: Run) {
        if run.rows > 0 {
            self.held_bytes += stored_bytes(&run) + run.cursor_bytes;
            self.in_memory.push(run);
        }
        self.run_memory.resize(self.held_bytes);
    }

    fn append(&mut self, run: &mut Run, batch: &RecordBatch, to_disk: bool) -> Result<()> {
        run.rows += batch.num_rows();
        let cursor_bytes = row_bytes(batch) + batch.num_rows() * self.key_bytes;
        run.cursor_bytes = run.cursor_bytes.max(cursor_bytes);
        run.batches.push(match to_disk {
            true => StoredBatch::Spilled(self.spill.write(batch)?),
            false => StoredBatch::in_memory(batch)?,
        });
        if Some(run.rows) == self.fetch {
            let mut last = self.keys.empty();
            (self.keys).append(&mut last, &batch.slice(batch.num_rows() - 1, 1))?;
            let last = last.row(0).data().to_vec();
            self.cutoff = self.cutoff.take().into_iter().chain([last]).min();
        }
        Ok(())
    }

    async fn spill_memory(&mut self) -> Result<()> {
        let runs = std::mem::take(&mut self.in_memory);
        if !runs.is_empty() {
            let run = self.merge_into_run(runs, true).await?;
            self.on_disk.push(run);
        }
        self.held_bytes = 0;
        self.run_memory.resize(0);
        Ok(())
    }

    /// Merges neighbours on disk until one merge can take all that are left.
    async fn merge_passes(&mut self) -> Result<()> {
        let largest = self.on_disk.iter().map(|run| run.cursor_bytes).max();
        let (each, mut at) = (largest.unwrap_or(0), self.on_disk.len());
        loop {
            let (runs, mut ways) = (self.on_disk.len(), self.on_disk.len());
            while ways > 2
                && ways * each > MIN_MERGE_BYTES
                && !self.run_memory.try_resize(ways * each)
            {
                ways = ways * 3 / 4;
            }
            if ways == runs {
                return Ok(());
            }
            if at + 2 > runs {
                // Each pass has its own file, which is freed when the next has read it.
                (at, self.spill) = (0, Spill::new(&self.context, self.spills.clone()));
            }
            let ways = ways.min(runs - ways + 1).min(runs - at);
            let neighbours = self.on_disk.drain(at..at + ways).collect();
            let run = self.merge_into_run(neighbours, true).await?;
            self.on_disk.insert(at, run);
            at += 1;
        }
    }

    async fn merge_into_run(&mut self, runs: Vec<Run>, to_disk: bool) -> Result<Run> {
        let (mut batches, mut run) = (self.merge(runs, self.gather.clone()), Run::default());
        while let Some(batch) = batches.try_next().await? {
            self.append(&mut run, &batch, to_disk)?;
            let added = run.batches.last().map_or(0, StoredBatch::held_bytes);
            self.run_memory.resize(self.run_memory.size() + added);
        }
        Ok(run)
    }

    /// `runs` must include all that are in memory. The merge counts its own cursors.
    fn merge(&self, runs: Vec<Run>, gather: Gather) -> BatchStream {
        self.run_memory.resize(runs.iter().map(stored_bytes).sum());
        let mut inputs: Vec<_> = runs.into_iter().map(|run| self.read(run)).collect();
        if inputs.len() == 1 {
            return yielding(inputs.remove(0)).boxed();
        }
        let (keys, memory) = (self.keys.clone(), Memory::new(NAME, &self.context));
        merged(inputs, keys, self.fetch, gather, memory, self.time.clone())
    }

    fn read(&self, run: Run) -> BatchStream {
        let memory = self.run_memory.clone();
        let batches = run.batches.into_iter().map(move |batch| {
            memory.resize(memory.size().saturating_sub(batch.held_bytes()));
            batch.read()
        });
        stream::iter(batches).boxed()
    }
}

fn stored_bytes(run: &Run) -> usize {
    run.batches.iter().map(StoredBatch::held_bytes).sum()
}
