//! A join without keys whose build side does not fit in memory: a block nested loop.
//!
//! Both sides go to disk. Each partition makes a table of one block of the build side after
//! another, and passes its probe rows over each. The partitions share only the build rows' marks,
//! so none waits for another.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics, Time};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::probe::{Pass, ProbeStream};
use super::spec::JoinSpec;
use super::table::{JoinTable, Marks};
use crate::output_stream;

const CONSUMER: &str = "NestedLoopJoinInput";
/// A table's keys, index and range index take less than this.
const INDEX_BYTES_PER_ROW: usize = 96;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The build side, once it has been read.
#[derive(Clone)]
pub(super) enum Built {
    Table(Arc<JoinTable>),
    Blocks(Arc<Blocks>),
}

pub(super) struct Blocks {
    join: Arc<JoinSpec>,
    context: Arc<TaskContext>,
    metrics: ExecutionPlanMetricsSet,
    build: Spilled,
    /// The number of rows of each block, and their marks.
    blocks: Vec<(usize, Arc<Marks>)>,
    _memory: MemoryReservation,
}

struct Spilled {
    manager: SpillManager,
    file: Option<Arc<dyn SpillFile>>,
    /// The rows and bytes of each batch.
    sizes: Vec<(usize, usize)>,
}

/// One partition's way through the blocks.
struct Passes {
    all: Arc<Blocks>,
    partition: usize,
    computing: Time,
    next_block: usize,
    build: SendableRecordBatchStream,
    probe: Spilled,
    probe_marks: Arc<[AtomicBool]>,
    _memory: MemoryReservation,
}

/// A bound on strings holds a copy of them.
fn table_bytes(rows: usize, bytes: usize) -> usize {
    rows * INDEX_BYTES_PER_ROW + 2 * bytes
}

/// A table for so many `probes` if it fits, and otherwise blocks.
pub(super) async fn hold_or_spill(
    join: Arc<JoinSpec>,
    mut input: SendableRecordBatchStream,
    probes: usize,
    context: Arc<TaskContext>,
    metrics: ExecutionPlanMetricsSet,
) -> Result<Built> {
    let consumer = MemoryConsumer::new(CONSUMER).with_can_spill(true);
    let memory = consumer.register(context.memory_pool());
    let (mut held, mut counter) = (vec![], RecordBatchMemoryCounter::new());
    let (schema, mut fits) = (input.schema(), true);
    while fits && let Some(batch) = input.try_next().await? {
        let bytes = table_bytes(batch.num_rows(), counter.count_batch(&batch));
        fits = memory.try_grow(bytes).is_ok();
        held.push(Result::<RecordBatch>::Ok(batch));
    }
    let granted = memory.size();
    drop(memory);
    if fits {
        let rows = output_stream(schema, stream::iter(held));
        let table = JoinTable::build(join, rows, probes, 0, &context, &metrics);
        return Ok(Built::Table(Arc::new(table.await?)));
    }

    let rows = output_stream(schema, stream::iter(held).chain(input));
    let build = Spilled::write(rows, &context, SpillMetrics::new(&metrics, 0)).await?;
    let memory = MemoryConsumer::new(CONSUMER).register(context.memory_pool());
    let mut blocks = vec![];
    // Each partition holds a block, and the operators above need room too.
    for rows in build.cut(granted / 2 / probes.max(1)) {
        let marks = if join.marks_build_rows() { rows } else { 0 };
        memory.try_grow(marks)?;
        blocks.push((rows, Arc::new(Marks::new(marks, probes))));
    }
    Ok(Built::Blocks(Arc::new(Blocks {
        join,
        context,
        metrics,
        build,
        blocks,
        _memory: memory,
    })))
}

impl Spilled {
    async fn write(
        mut input: SendableRecordBatchStream,
        context: &TaskContext,
        metrics: SpillMetrics,
    ) -> Result<Self> {
        let manager = SpillManager::new(context.runtime_env(), metrics, input.schema())
            .with_compression_type(context.session_config().spill_compression());
        let (mut file, mut sizes) = (manager.create_in_progress_file(CONSUMER)?, vec![]);
        while let Some(batch) = input.try_next().await? {
            if batch.num_rows() > 0 {
                sizes.push((batch.num_rows(), file.append_batch(&batch)?));
            }
        }
        let file = file.finish()?;
        Ok(Self {
            manager,
            file,
            sizes,
        })
    }

    fn read(&self) -> Result<SendableRecordBatchStream> {
        let manager = &self.manager;
        match &self.file {
            Some(file) => manager.read_spill_as_stream(file.clone(), None),
            None => Ok(output_stream(manager.schema().clone(), stream::empty())),
        }
    }

    /// The numbers of rows of blocks whose tables take `most` bytes, or that have one batch.
    fn cut(&self, most: usize) -> Vec<usize> {
        let (mut blocks, mut taken) = (Vec::<usize>::new(), 0);
        for &(rows, bytes) in &self.sizes {
            let bytes = table_bytes(rows, bytes);
            taken += bytes;
            match blocks.last_mut() {
                Some(block) if taken <= most => *block += rows,
                _ => {
                    blocks.push(rows);
                    taken = bytes;
                }
            }
        }
        blocks
    }
}

impl Blocks {
    /// The join's rows for one partition of the probe side.
    pub(super) fn run(
        self: Arc<Self>,
        input: SendableRecordBatchStream,
        partition: usize,
        computing: Time,
    ) -> Batches {
        Passes::new(self, input, partition, computing)
            .map_ok(|passes| stream::try_unfold(passes, Passes::advance).try_flatten())
            .try_flatten_stream()
            .boxed()
    }
}

impl Passes {
    async fn new(
        all: Arc<Blocks>,
        input: SendableRecordBatchStream,
        partition: usize,
        computing: Time,
    ) -> Result<Self> {
        let metrics = SpillMetrics::new(&all.metrics, partition);
        let probe = Spilled::write(input, &all.context, metrics).await?;
        let marks: usize =
            match all.join.tests_probe_rows() || all.join.needs_unmatched_probe_rows() {
                true => probe.sizes.iter().map(|size| size.0).sum(),
                false => 0,
            };
        let memory = MemoryConsumer::new(CONSUMER).register(all.context.memory_pool());
        memory.try_grow(marks)?;
        let build = all.build.read()?;
        Ok(Self {
            all,
            partition,
            computing,
            next_block: 0,
            build,
            probe,
            probe_marks: (0..marks).map(|_| AtomicBool::new(false)).collect(),
            _memory: memory,
        })
    }

    /// The join's rows for the next block.
    async fn advance(mut self) -> Result<Option<(Batches, Self)>> {
        let all = self.all.clone();
        let Some((mut rows, marks)) = all.blocks.get(self.next_block).cloned() else {
            return Ok(None);
        };
        self.next_block += 1;
        let mut batches = vec![];
        while rows > 0
            && let Some(batch) = self.build.try_next().await?
        {
            rows = rows.saturating_sub(batch.num_rows());
            batches.push(Result::<RecordBatch>::Ok(batch));
        }
        let block = output_stream(self.build.schema(), stream::iter(batches));
        let (join, context) = (all.join.clone(), &all.context);
        let table = JoinTable::build(
            join.clone(),
            block,
            1,
            self.partition,
            context,
            &all.metrics,
        );
        let mut table = table.await?;
        table.marks = marks;

        let batch_rows = context.session_config().batch_size();
        let pass = Pass::new(
            self.probe_marks.clone(),
            self.next_block == all.blocks.len(),
        );
        let probe = ProbeStream::new(join, Arc::new(table), batch_rows, self.computing.clone());
        let output = probe.in_pass(pass).run(self.probe.read()?).boxed();
        Ok(Some((output, self)))
    }
}
