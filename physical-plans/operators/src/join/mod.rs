//! One join for every type of key, and for none. It is a hybrid hash join: what does not fit in
//! memory goes to disk by partition, and is joined afterwards.
//!
//! Keys become integers, which mostly need neither hashes nor comparisons. Inequalities are
//! searched for among the rows of a key. Rows come in the order that DataFusion's operator claims:
//! that of the probe side, and then of the build side.

mod bounds;
mod build;
mod columns;
mod condition;
mod dictionary;
mod differences;
mod index;
mod inputs;
mod keys;
mod merge;
mod min_tree;
mod numbering;
mod output;
mod probe;
mod radix;
mod ranges;
mod router;
mod run;
mod spec;
mod spilled;
#[cfg(test)]
mod spilling_tests;
mod table;
#[cfg(test)]
mod tests;
mod values;

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext, async_try_stream};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use self::build::{Built, build};
pub use self::differences::implied_bounds;
use self::inputs::ProbeInputs;
use self::merge::in_probe_order;
use self::output::{Output, coalesced};
use self::probe::Prober;
use self::router::Router;
use self::run::Run;
use self::spec::JoinSpec;
use self::spilled::join_spilled;
use crate::fast_path::FastPath;
use crate::{Plan, output_stream};

struct Join {
    join: Arc<JoinSpec>,
    build: Plan,
    probe: Plan,
    /// Whether each partition has a table of its own.
    is_partitioned: bool,
    /// Whether a probe row's matches may come out of any partition.
    may_move_rows: bool,
    /// What all partitions share, and those that have taken it. It is let go when the last has, so
    /// that its memory is free as soon as they have finished.
    shared: Mutex<Option<(Started, Vec<usize>)>>,
}

/// A build side that is being read, and the probe side that waits for it.
#[derive(Clone)]
struct Started {
    run: Run,
    building: Shared<BoxFuture<'static, Result<Built, Arc<DataFusionError>>>>,
    inputs: Arc<ProbeInputs>,
}

pub(crate) fn fast_path(builtin: &Plan) -> Option<Arc<dyn FastPath>> {
    let join = JoinSpec::of(builtin)?;
    let inputs = builtin.children();
    let (mut build, probe) = (inputs[0].clone(), inputs[1].clone());
    let builds = build.output_partitioning().partition_count();
    let probes = probe.output_partitioning().partition_count();
    let hash = builtin.downcast_ref::<HashJoinExec>();
    let is_partitioned = hash.is_some_and(|it| *it.partition_mode() == PartitionMode::Partitioned)
        && builds == probes;
    if !is_partitioned && builds != 1 {
        build = Arc::new(CoalescePartitionsExec::new(build));
    }
    let claims_partitioning = !join.marks_build_rows()
        && !matches!(
            probe.output_partitioning(),
            Partitioning::UnknownPartitioning(_) | Partitioning::RoundRobinBatch(_)
        );
    Some(Arc::new(Join {
        may_move_rows: probes > 1 && !(is_partitioned || claims_partitioning || join.keeps_order),
        join: Arc::new(join),
        build,
        probe,
        is_partitioned,
        shared: Mutex::default(),
    }))
}

impl Join {
    fn start(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Started> {
        let start = |of: usize, probes: usize| -> Result<Started> {
            let input = self.build.execute(of, context.clone())?;
            let run = Run::new(self.join.clone(), context.clone(), metrics, of);
            let building = build(run.clone(), input, probes).map_err(Arc::new);
            Ok(Started {
                run,
                building: building.boxed().shared(),
                inputs: Arc::new(ProbeInputs::new(self.probe.clone(), context.clone())),
            })
        };
        if self.is_partitioned {
            return start(partition, 1);
        }
        let probes = self.probe.output_partitioning().partition_count();
        let mut shared = self.shared.lock();
        let (started, mut takers) = match shared.take() {
            Some((started, takers)) if !takers.contains(&partition) => (started, takers),
            _ => (start(0, probes)?, vec![]),
        };
        takers.push(partition);
        *shared = (takers.len() < probes).then(|| (started.clone(), takers));
        Ok(started)
    }
}

/// The join's rows for one partition, in batches of any size.
async fn join_partition(
    started: Started,
    partition: usize,
    may_move_rows: bool,
    mut output: Output,
) -> Result<()> {
    let Started {
        run,
        building,
        inputs,
    } = started;
    let built = building.await.map_err(DataFusionError::Shared)?;
    if built.spilled.is_empty() {
        let is_futile = built.table.index.is_empty() && !run.join.needs_unmatched_probe_rows();
        let mut prober = Prober::new(&run, built.table);
        if let Some(mut input) = inputs.take(partition)?.filter(|_| !is_futile) {
            while let Some(batch) = input.try_next().await? {
                let batch = run.probe_rows(&batch)?;
                prober.join(batch, None, &mut output).await?;
            }
        }
        return prober.finish(&mut output).await;
    }

    if may_move_rows {
        let shared = inputs.share(&run, built.spilled);
        let mut prober = Prober::new(&run, built.table);
        while let Some(batch) = shared.next_batch().await? {
            prober.join(batch, None, &mut output).await?;
        }
        prober.finish(&mut output).await?;
        while let Some(part) = shared.next_part().await? {
            join_spilled(&run, part, &mut output).await?;
        }
        return Ok(());
    }

    let input = inputs.take(partition)?;
    if !run.join.keeps_order {
        return join_alone(run, built, input, output).await;
    }
    let numbered = run.numbered();
    let rows = async_try_stream(|output| join_alone(numbered, built, input, output));
    in_probe_order(&run, rows.boxed(), &mut output).await
}

/// Joins one partition's probe rows with a build side that has spilled.
async fn join_alone(
    run: Run,
    built: Built,
    input: Option<SendableRecordBatchStream>,
    mut output: Output,
) -> Result<()> {
    let mut router = Router::new(&run, built.spilled.clone());
    let mut prober = Prober::new(&run, built.table);
    if let Some(mut input) = input {
        while let Some(batch) = input.try_next().await? {
            let batch = router.route(&batch).await?;
            prober.join(batch, None, &mut output).await?;
        }
    }
    let probe = router.finish().await?;
    prober.finish(&mut output).await?;
    for part in spilled::parts(&run.join, &built.spilled, vec![probe], 1) {
        join_spilled(&run, part, &mut output).await?;
    }
    Ok(())
}

impl fmt::Debug for Join {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FastPath for Join {
    fn name(&self) -> &'static str {
        match &self.join.condition {
            Some(condition) if !condition.bounds.is_empty() => "sorted_ranges",
            _ => "coded_keys",
        }
    }

    fn execute(
        &self,
        builtin: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let mut started = self.start(partition, &context, metrics)?;
        started.inputs.open(partition)?;
        let baseline = BaselineMetrics::new(metrics, partition);
        started.run.computing = baseline.elapsed_compute().clone();
        let (run, may_move_rows) = (started.run.clone(), self.may_move_rows);
        let rows = async_try_stream(move |output| {
            join_partition(started, partition, may_move_rows, output)
        });
        let batches = async_try_stream(|output| coalesced(run, rows.boxed(), output));
        let batches = batches.map_ok(move |batch| batch.record_output(&baseline));
        Ok(output_stream(builtin.schema(), batches))
    }
}
