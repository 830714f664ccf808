//! One run of the aggregate: fills the partitions from its inputs, and then finishes them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, RecordOutput};
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::block::Block;
use super::collector::Policy;
use super::finish::{Finisher, Queue, Work, queue_of};
use super::levels::Levels;
use super::limit::AnyGroups;
use super::reader::{Reader, Sink, Stores};
use super::resources::Resources;
use super::spec::AggregateSpec;
use super::store::Store;
use crate::leaf::BatchStream;
use crate::{joined, output_stream, yield_if_due};

/// An output batch has at most about this part of a chunk's bytes.
const BATCHES_IN_CHUNK: usize = 2;

/// Runs each in a task of its own, unless there is only one. They end when this is dropped.
async fn in_parallel<T: Send + 'static>(
    mut jobs: Vec<BoxFuture<'static, Result<T>>>,
) -> Result<Vec<T>> {
    if jobs.len() == 1 {
        return Ok(vec![jobs.swap_remove(0).await?]);
    }
    let mut tasks = vec![];
    for job in jobs {
        tasks.push(joined(SpawnedTask::spawn(job)));
    }
    try_join_all(tasks).await
}

#[derive(Clone)]
pub(super) struct Run {
    pub(super) spec: Arc<AggregateSpec>,
    pub(super) resources: Arc<Resources>,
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

    /// Reads all `inputs`, and leaves the work for so many `outputs`.
    pub(super) async fn partition(
        self,
        inputs: Vec<SendableRecordBatchStream>,
        outputs: usize,
    ) -> Result<Queue> {
        let (tasks, stores) = (inputs.len(), Stores::new(&self.spec, &self.resources));
        let mut jobs = vec![];
        for mut input in inputs {
            let is_alone = tasks == 1 && outputs == 1;
            let mut reader = Reader::new(&self.spec, self.limit.clone(), &stores, is_alone);
            let run = self.clone();
            let job = async move {
                while let Some(batch) = input.try_next().await? {
                    reader.add(batch).await?;
                }
                // A join below keeps its table until then.
                drop(input);
                run.close(reader).await
            };
            jobs.push(job.boxed());
        }
        match in_parallel(jobs).await?.pop().flatten() {
            Some(whole) => Ok(whole),
            None => self.units_of(stores, tasks, outputs).await,
        }
    }

    /// The work that the only reader of `stores` leaves.
    pub(super) async fn work_of(self, reader: Reader, stores: Stores) -> Result<Queue> {
        match self.close(reader).await? {
            Some(whole) => Ok(whole),
            None => self.units_of(stores, 1, 1).await,
        }
    }

    /// Returns all the work if one table has held all groups.
    async fn close(&self, reader: Reader) -> Result<Option<Queue>> {
        Ok(reader.close().await?.map(|table| {
            let memory = self.resources.memory();
            memory.resize(table.peak_bytes());
            Arc::new(Mutex::new(vec![Work::Table(table, memory)]))
        }))
    }

    async fn units_of(&self, stores: Stores, tasks: usize, outputs: usize) -> Result<Queue> {
        for (at, distinct) in stores.distincts.into_iter().enumerate() {
            let (queue, mut jobs) = (queue_of(distinct.take_units(tasks)?), vec![]);
            for _ in 0..tasks {
                let job = (self.clone()).read_distinct(at, queue.clone(), stores.groups.clone());
                jobs.push(job.boxed());
            }
            in_parallel(jobs).await?;
        }
        Ok(queue_of(stores.groups.take_units(outputs)?))
    }

    /// Gives the calls of one of the spec's `distincts` each of their rows once.
    async fn read_distinct(self, at: usize, queue: Queue, store: Arc<Store>) -> Result<()> {
        let (spec, resources) = (self.spec, self.resources);
        let levels = Levels::one(&spec.calls, Policy::of(&spec, false), &resources);
        let mut sink = Sink::new(levels, &store);
        let step = resources.context.session_config().batch_size();
        let finisher = Finisher {
            calls: Arc::new([]),
            resources,
            queue,
        };
        while let Some((block, _held)) = finisher.next().await? {
            for start in (0..block.rows).step_by(step) {
                let rows = block.slice(start, step.min(block.rows - start));
                sink.add(spec.distincts[at].as_arguments(rows)?).await?;
            }
        }
        sink.close().await
    }

    /// One partition of the output: the results of the work that it takes from `queue`.
    pub(super) fn results(&self, queue: BoxFuture<'static, Result<Queue>>) -> BatchStream {
        let run = self.clone();
        let tables = stream::once(queue).map_ok(move |queue| {
            let finisher = Finisher {
                calls: run.spec.calls.clone(),
                resources: run.resources.clone(),
                queue,
            };
            stream::try_unfold((run.clone(), finisher), Self::next_results)
        });
        tables.try_flatten().try_flatten().boxed()
    }

    async fn next_results(
        (run, finisher): (Self, Finisher),
    ) -> Result<Option<(BatchStream, (Self, Finisher))>> {
        let Some((mut block, memory)) = finisher.next().await? else {
            return Ok(None);
        };
        if let Some(limit) = &run.limit {
            block = limit.chosen(block)?;
        }
        // The memory stays reserved until the last batch has been taken.
        let batches = run.batches(block, memory.size()).inspect(move |_| {
            let _held = &memory;
        });
        Ok(Some((batches.boxed(), (run, finisher))))
    }

    /// The output for `block`, which has so many `bytes`.
    pub(super) fn batches(&self, block: Block, bytes: usize) -> BatchStream {
        let parts = bytes.div_ceil(self.resources.chunk_bytes / BATCHES_IN_CHUNK);
        let most_rows = self.resources.context.session_config().batch_size();
        let step = block.rows.div_ceil(parts.max(1)).clamp(1, most_rows);
        let spec = self.spec.clone();
        let batches = stream::iter((0..block.rows).step_by(step)).then(move |start| {
            let batch = spec.output(&block.slice(start, step.min(block.rows - start)));
            yield_if_due().map(|()| batch)
        });
        batches.boxed()
    }

    pub(super) fn output(
        &self,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> SendableRecordBatchStream {
        let resources = self.resources.clone();
        let batches = batches.map_ok(move |batch| batch.record_output(&resources.baseline));
        output_stream(self.spec.schema.clone(), batches)
    }
}
