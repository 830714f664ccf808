//! The repartition and the broadcast. Their outputs may be read in any order, or not at all.

mod producer;
mod queues;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics};
use datafusion::physical_plan::repartition::{BatchPartitioner, RepartitionExec};
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;

use self::producer::{Coalescer, Producer};
use self::queues::Queues;
use crate::fast_path::{FastPath, recorded};
use crate::run_state::RunState;
use crate::sort::{Gather, SortKeys, merged};
use crate::{Memory, Plan, Spill};

const NAME: &str = "RepartitionExec";

/// A piece costs microseconds, however few rows it has. So for more outputs than this, as on a
/// large cluster, input batches are joined until each output gets about `PIECE_ROWS` of one.
const MANY_OUTPUTS: usize = 64;
const PIECE_ROWS: usize = 256;

pub(crate) fn fast_path(builtin: &Plan) -> Option<Arc<dyn FastPath>> {
    let repartition = builtin.downcast_ref::<RepartitionExec>()?;
    let order = repartition.input().output_ordering();
    let routing = match order.filter(|_| repartition.preserve_order()) {
        Some(order) => Routing::Ordered(Arc::new(SortKeys::new(order, &builtin.schema())?)),
        None => Routing::Unordered,
    };
    Some(Repartition::by(routing))
}

pub(crate) fn broadcast() -> Arc<dyn FastPath> {
    Repartition::by(Routing::Broadcast)
}

#[derive(Debug)]
enum Routing {
    /// Each output has one queue, which all inputs fill.
    Unordered,
    /// Each output merges a queue from every input.
    Ordered(Arc<SortKeys>),
    /// Output `n` has all the rows of input `n % inputs`.
    Broadcast,
}

#[derive(Debug)]
struct Repartition {
    routing: Routing,
    /// A run, and the outputs that have yet to join it. After that only their streams hold it.
    started: RunState<(Arc<Run>, Vec<usize>)>,
}

struct Run {
    queues: Vec<Arc<Queues>>,
    /// They start when an output is first polled.
    producers: Mutex<Vec<BoxFuture<'static, ()>>>,
    tasks: OnceLock<Vec<SpawnedTask<()>>>,
}

impl Repartition {
    fn by(routing: Routing) -> Arc<dyn FastPath> {
        let started = RunState::default();
        Arc::new(Self { routing, started })
    }

    fn start(
        &self,
        builtin: &Plan,
        context: &Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Run> {
        let (input, partitioning) = (builtin.children()[0], builtin.output_partitioning());
        let inputs = input.output_partitioning().partition_count();
        let outputs = partitioning.partition_count();
        let (sets, producers, consumers, coalescers) = match self.routing {
            Routing::Unordered => (1, inputs, outputs, outputs),
            Routing::Ordered(_) => (inputs, 1, outputs, 0),
            Routing::Broadcast => (inputs, 1, outputs / inputs.max(1), 0),
        };
        let queues = |_| Queues::new(producers, consumers, Memory::new(NAME, context));
        let queues: Vec<_> = (0..sets).map(queues).collect();
        let gathers = coalescers > MANY_OUTPUTS && matches!(partitioning, Partitioning::Hash(..));
        let coalescer = |rows| Coalescer::new(builtin.schema(), rows, context);
        let rows = context.session_config().batch_size().max(1);
        let coalescers = (0..coalescers).map(|_| Mutex::new(coalescer(rows)));
        let coalescers = Arc::new(coalescers.collect::<Vec<_>>());
        let producer = |at: usize| {
            let time = MetricBuilder::new(metrics).subset_time("repartition_time", at);
            let partitioner = (!matches!(self.routing, Routing::Broadcast))
                .then(|| BatchPartitioner::try_new(partitioning.clone(), time, at, inputs));
            let producer = Producer {
                partitioner: partitioner.transpose()?,
                gathering: gathers.then(|| coalescer(outputs * PIECE_ROWS)),
                coalescers: coalescers.clone(),
                queues: queues[at % sets].clone(),
                consumers,
                spill: Spill::new(context, SpillMetrics::new(metrics, at)),
            };
            Ok(producer.run(input.execute(at, context.clone())?).boxed())
        };
        Ok(Run {
            producers: Mutex::new((0..inputs).map(producer).collect::<Result<_>>()?),
            queues,
            tasks: OnceLock::new(),
        })
    }
}

impl FastPath for Repartition {
    fn set_running(&self, is_running: bool) {
        self.started.set_running(is_running);
    }

    fn renewed(&self) -> Option<Arc<dyn FastPath>> {
        matches!(self.routing, Routing::Broadcast).then(broadcast)
    }

    fn execute(
        &self,
        builtin: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let outputs = builtin.output_partitioning().partition_count();
        if partition >= outputs {
            return internal_err!("{} has no partition {partition}", builtin.name());
        }
        let run = self.started.with(|started| {
            // An output that starts again belongs to a new run.
            let (run, mut awaited) = match started.take().filter(|it| it.1.contains(&partition)) {
                Some(started) => started,
                None => {
                    let run = self.start(builtin, &context, metrics)?;
                    (Arc::new(run), (0..outputs).collect())
                }
            };
            awaited.retain(|&output| output != partition);
            *started = (!awaited.is_empty()).then(|| (run.clone(), awaited));
            Ok(run)
        })?;
        let sets = run.queues.len();
        let mut batches = match &self.routing {
            Routing::Ordered(keys) => merged(
                (run.queues.iter().map(|it| it.consumer(partition))).collect(),
                keys.clone(),
                None,
                Gather::output(builtin.schema(), &context),
                Memory::new(NAME, &context),
                MetricBuilder::new(metrics).elapsed_compute(partition),
            ),
            _ => run.queues[partition % sets].consumer(partition / sets),
        };
        let batches = stream::poll_fn(move |waker| {
            let spawn = || {
                run.producers
                    .lock()
                    .drain(..)
                    .map(SpawnedTask::spawn)
                    .collect()
            };
            run.tasks.get_or_init(spawn);
            batches.poll_next_unpin(waker)
        });
        Ok(recorded(builtin, batches, metrics, partition))
    }
}
