//! One run of the aggregate: fills the partitions from its inputs, and then finishes them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, RecordOutput, Time};
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::task::coop::consume_budget;

use super::block::{Block, STATES};
use super::calls::Call;
use super::collector::{Collector, Policy};
use super::levels::Levels;
use super::limit::AnyGroups;
use super::resources::{Resources, reserve};
use super::spec::AggregateSpec;
use super::store::{Store, Unit, Writer};
use crate::leaf::BatchStream;
use crate::output_stream;

/// A partition that does not fit is partitioned again, until the hash has no bits left.
const MAX_DEPTH: u32 = 3;
/// Some accumulators visit each group to tell their size.
const ROWS_BETWEEN_RESERVATIONS: usize = 8192;

/// Groups with their results, and the memory that they take.
type Finished = (Block, MemoryReservation);

pub(super) enum Work {
    Unit(Unit),
    Finished(Finished),
}

/// Whoever is free takes the next, so nothing waits for a reader that is slow or gone.
pub(super) type Queue = Arc<Mutex<Vec<Work>>>;

fn queue_of(units: Vec<Unit>) -> Queue {
    Arc::new(Mutex::new(units.into_iter().map(Work::Unit).collect()))
}

/// A collector in front of a store.
struct Sink {
    collector: Collector,
    writer: Writer,
}

impl Sink {
    fn new(collector: Collector, store: &Arc<Store>) -> Self {
        let writer = Writer::new(store);
        Self { collector, writer }
    }

    fn add(&mut self, block: Block) -> Result<()> {
        self.writer.add_all(self.collector.add(block)?)
    }

    fn bytes(&self) -> usize {
        self.collector.bytes() + self.writer.bytes()
    }

    fn spill(&mut self) -> Result<()> {
        self.writer.add_all(self.collector.flush()?)?;
        self.writer.spill()
    }

    fn close(mut self) -> Result<()> {
        self.writer.add_all(self.collector.flush()?)?;
        self.writer.close()
    }
}

/// Runs each in a task of its own, unless there is only one. They end when this is dropped.
async fn in_parallel<T: Send + 'static>(
    mut jobs: Vec<BoxFuture<'static, Result<T>>>,
) -> Result<Vec<T>> {
    if jobs.len() == 1 {
        return Ok(vec![jobs.swap_remove(0).await?]);
    }
    let mut tasks = vec![];
    for job in jobs {
        tasks.push(SpawnedTask::spawn(job).join_unwind().map(joined));
    }
    try_join_all(tasks).await
}

fn joined<T>(outcome: Result<Result<T>, tokio::task::JoinError>) -> Result<T> {
    outcome.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}

#[derive(Clone)]
pub(super) struct Run {
    spec: Arc<AggregateSpec>,
    resources: Arc<Resources>,
    limit: Option<Arc<AnyGroups>>,
}

impl Run {
    /// With a `limit` it may leave out all groups but so many.
    pub(super) fn new(
        spec: &Arc<AggregateSpec>,
        limit: Option<usize>,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        Self {
            spec: spec.clone(),
            resources: Arc::new(Resources::new(context, metrics, partition)),
            limit: limit.and_then(AnyGroups::new).map(Arc::new),
        }
    }

    fn computing(&self) -> &Time {
        self.resources.baseline.elapsed_compute()
    }

    /// For a table that may hold the whole result if it `is_alone`.
    fn policy(&self, is_alone: bool) -> Policy {
        let is_free = !self.spec.is_ordered;
        // Only those are sure to take rows after states.
        let is_grouped = |call: &Call| call.function.groups_accumulator_supported();
        Policy {
            flushes: is_free,
            follows_order: is_free && !is_alone,
            passes_rows: self.spec.gives_results && self.spec.calls.iter().all(is_grouped),
        }
    }

    /// The output of a stage that gives states, in which a group may come more than once.
    pub(super) fn states(&self, input: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let stage = PartialStage {
            run: self.clone(),
            input: Some(input),
            levels: Levels::new(&self.spec, self.policy(false)),
            memory: self.resources.reservation(),
        };
        self.output(stream::try_unfold(stage, PartialStage::next).try_flatten())
    }

    /// Reads all `inputs`, and leaves the work for so many `outputs`.
    pub(super) fn partition(
        self,
        inputs: Vec<SendableRecordBatchStream>,
        outputs: usize,
    ) -> BoxFuture<'static, Result<Queue>> {
        self.read_all(inputs, outputs).boxed()
    }

    async fn read_all(
        self,
        inputs: Vec<SendableRecordBatchStream>,
        outputs: usize,
    ) -> Result<Queue> {
        let (tasks, store) = (inputs.len(), Store::new(&self.resources, 0));
        let is_alone = tasks == 1 && outputs == 1 && self.spec.is_simple();
        let mut distincts = vec![];
        distincts.resize_with(self.spec.distincts.len(), || Store::new(&self.resources, 0));
        let mut jobs = vec![];
        for input in inputs {
            let job = (self.clone()).read(input, store.clone(), distincts.clone(), is_alone);
            jobs.push(job.boxed());
        }
        let whole = in_parallel(jobs).await?.pop().flatten();
        if let Some(whole) = whole {
            return Ok(Arc::new(Mutex::new(vec![Work::Finished(whole)])));
        }
        for (at, distinct) in distincts.into_iter().enumerate() {
            let (queue, mut jobs) = (queue_of(distinct.take_units(tasks)?), vec![]);
            for _ in 0..tasks {
                let job = (self.clone()).read_distinct(at, queue.clone(), store.clone());
                jobs.push(job.boxed());
            }
            in_parallel(jobs).await?;
        }
        Ok(queue_of(store.take_units(outputs)?))
    }

    /// Returns the result if it `is_alone` and one table has held all groups.
    async fn read(
        self,
        mut input: SendableRecordBatchStream,
        store: Arc<Store>,
        distincts: Vec<Arc<Store>>,
        is_alone: bool,
    ) -> Result<Option<Finished>> {
        let memory = self.resources.reservation();
        let mut levels = Levels::new(&self.spec, self.policy(is_alone));
        let mut writer = Writer::new(&store);
        let mut sinks = self.distinct_sinks(&distincts);
        while let Some(batch) = input.try_next().await? {
            consume_budget().await;
            let _timer = self.computing().timer();
            self.add(&batch, &mut levels, &mut sinks)?;
            writer.add_all(levels.take_output())?;
            let bytes = sinks.iter().map(Sink::bytes).sum::<usize>();
            if !reserve(&memory, bytes + levels.bytes() + writer.bytes()) {
                levels.flush()?;
                writer.add_all(levels.take_output())?;
                writer.spill()?;
                sinks.iter_mut().try_for_each(Sink::spill)?;
                memory.free();
            }
        }
        // A join below keeps its table until then.
        drop(input);
        let _timer = self.computing().timer();
        if is_alone
            && !writer.is_used()
            && let Some(table) = levels.take_table()
        {
            return Ok(Some((table.into_block(true)?, memory)));
        }
        levels.finish()?;
        writer.add_all(levels.take_output())?;
        memory.free();
        writer.close()?;
        sinks.into_iter().try_for_each(Sink::close)?;
        Ok(None)
    }

    fn distinct_sinks(&self, stores: &[Arc<Store>]) -> Vec<Sink> {
        let policy = Policy {
            passes_rows: true,
            ..self.policy(false)
        };
        let no_calls: Arc<[Call]> = Arc::new([]);
        let sink = |store: &Arc<Store>| Sink::new(Collector::new(&no_calls, policy), store);
        stores.iter().map(sink).collect()
    }

    fn add(&self, batch: &RecordBatch, levels: &mut Levels, sinks: &mut [Sink]) -> Result<()> {
        let (spec, rows) = (&self.spec, batch.num_rows());
        if rows == 0 {
            return Ok(());
        }
        let keys = spec.keys_of(batch)?;
        if let Some(mut block) = spec.plain_block(batch, &keys)? {
            if let Some(limit) = &self.limit {
                block = limit.admit(block)?;
            }
            if block.rows > 0 {
                levels.add(&block)?;
            }
        }
        for (distinct, sink) in spec.distincts.iter().zip(sinks) {
            let own = distinct.keys_of(batch)?;
            for set in &spec.sets {
                let mut all = spec.widened(set, &set.pick(&keys), rows)?;
                all.extend_from_slice(&own);
                sink.add(Block::new(STATES, rows, all, vec![]))?;
            }
        }
        Ok(())
    }

    /// Gives the calls of one of the spec's `distincts` each of their rows once.
    async fn read_distinct(self, at: usize, queue: Queue, store: Arc<Store>) -> Result<()> {
        let memory = self.resources.reservation();
        let no_calls: Arc<[Call]> = Arc::new([]);
        let mut sink = Sink::new(Collector::new(&self.spec.calls, self.policy(false)), &store);
        while let Some((block, _held)) = self.next_finished(&no_calls, &queue).await? {
            let _timer = self.computing().timer();
            sink.add(self.spec.distincts[at].as_arguments(block)?)?;
            if !reserve(&memory, sink.bytes()) {
                sink.spill()?;
                memory.free();
            }
        }
        memory.free();
        sink.close()
    }

    async fn next_finished(&self, calls: &Arc<[Call]>, queue: &Queue) -> Result<Option<Finished>> {
        loop {
            let work = queue.lock().pop();
            let finished = match work {
                Some(Work::Unit(unit)) => self.finish(calls, unit, queue).await?,
                Some(Work::Finished(finished)) => Some(finished),
                None => return Ok(None),
            };
            if finished.is_some() {
                return Ok(finished);
            }
        }
    }

    /// `None` if `unit` is empty, or did not fit and has gone back to `queue` in parts.
    async fn finish(
        &self,
        calls: &Arc<[Call]>,
        mut unit: Unit,
        queue: &Queue,
    ) -> Result<Option<Finished>> {
        let memory = self.resources.reservation();
        let parts = Store::new(&self.resources, unit.depth + 1);
        let mut sink = Sink::new(Collector::for_partition(calls, unit.rows), &parts);
        let mut unreserved = 0;
        while let Some(block) = unit.blocks.try_next().await? {
            consume_budget().await;
            let _timer = self.computing().timer();
            // A block without tags has come from disk, and a few of its states may be large.
            let is_new = block.tags.is_none();
            unreserved += block.rows;
            sink.add(block)?;
            if is_new || unreserved >= ROWS_BETWEEN_RESERVATIONS {
                unreserved = 0;
                let bytes = sink.bytes();
                if reserve(&memory, bytes) {
                    continue;
                }
                if unit.depth == MAX_DEPTH {
                    memory.try_resize(bytes)?;
                } else {
                    sink.spill()?;
                    memory.free();
                }
            }
        }
        let _timer = self.computing().timer();
        if sink.writer.is_used() {
            sink.spill()?;
            let units = parts.take_units(1)?;
            queue.lock().extend(units.into_iter().map(Work::Unit));
            return Ok(None);
        }
        memory.resize(sink.bytes());
        match sink.collector.take_table() {
            Some(table) => Ok(Some((table.into_block(true)?, memory))),
            None => Ok(None),
        }
    }

    /// One partition of the output: the results of the work that it takes from `queue`.
    pub(super) fn results(
        &self,
        queue: BoxFuture<'static, Result<Queue>>,
    ) -> SendableRecordBatchStream {
        let run = self.clone();
        let tables = stream::once(queue)
            .map_ok(move |queue| stream::try_unfold((run.clone(), queue), Self::next_results));
        self.output(tables.try_flatten().try_flatten())
    }

    async fn next_results(state: (Self, Queue)) -> Result<Option<(BatchStream, (Self, Queue))>> {
        let (run, queue) = state;
        let Some((mut block, memory)) = run.next_finished(&run.spec.calls, &queue).await? else {
            return Ok(None);
        };
        if let Some(limit) = &run.limit {
            block = limit.chosen(block)?;
        }
        Ok(Some((run.batches(vec![block], memory), (run, queue))))
    }

    /// The memory stays reserved until the last batch has been taken.
    fn batches(&self, blocks: Vec<Block>, memory: MemoryReservation) -> BatchStream {
        let step = self.resources.context.session_config().batch_size();
        let mut slices = vec![];
        for block in blocks {
            for start in (0..block.rows).step_by(step) {
                slices.push(block.slice(start, step.min(block.rows - start)));
            }
        }
        let spec = self.spec.clone();
        let batches = stream::iter(slices).map(move |slice| {
            let _held = &memory;
            spec.output(&slice)
        });
        batches.boxed()
    }

    fn output(
        &self,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> SendableRecordBatchStream {
        let resources = self.resources.clone();
        let batches = batches.map_ok(move |batch| batch.record_output(&resources.baseline));
        output_stream(self.spec.schema.clone(), batches)
    }
}

struct PartialStage {
    run: Run,
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    levels: Levels,
    memory: MemoryReservation,
}

impl PartialStage {
    /// It needs no spill: when memory is refused, it passes its states on.
    async fn next(mut self) -> Result<Option<(BatchStream, Self)>> {
        let computing = self.run.computing().clone();
        while let Some(input) = &mut self.input {
            let batch = input.try_next().await?;
            let _timer = computing.timer();
            if let Some(batch) = batch {
                self.run.add(&batch, &mut self.levels, &mut [])?;
                let bytes = self.levels.bytes();
                // What has just left the tables is still there.
                if !reserve(&self.memory, bytes.max(self.memory.size())) {
                    self.levels.flush()?;
                }
            } else {
                self.input = None;
                self.levels.finish()?;
            }
            let blocks = self.levels.take_output();
            if !blocks.is_empty() {
                let batches = self.run.batches(blocks, self.memory.take());
                return Ok(Some((batches, self)));
            }
        }
        Ok(None)
    }
}
