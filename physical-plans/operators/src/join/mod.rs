//! One join for every type of key, and for none.
//!
//! Keys become integers, which mostly need neither hashes nor comparisons. Inequalities are
//! searched for among the rows of a key. Rows come in the order that DataFusion's operator claims:
//! that of the probe side, and then of the build side.

mod blocks;
mod bounds;
mod columns;
mod condition;
mod dictionary;
mod differences;
mod index;
mod keys;
mod min_tree;
mod numbering;
mod probe;
mod ranges;
mod spec;
mod table;
#[cfg(test)]
mod tests;
mod values;

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DataFusionError, JoinSide, JoinType, NullEquality, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use self::blocks::{Built, hold_or_spill};
use self::condition::Condition;
pub use self::differences::implied_bounds;
use self::keys::Key;
use self::probe::ProbeStream;
use self::spec::JoinSpec;
use self::table::JoinTable;
use crate::fast_path::FastPath;
use crate::{Plan, output_stream};

type Building = Shared<BoxFuture<'static, Result<Built, Arc<DataFusionError>>>>;

struct Join {
    join: Arc<JoinSpec>,
    build: Plan,
    probe: Plan,
    /// Whether each partition has a table of its own.
    is_partitioned: bool,
    /// A nested-loop join claims no order, and has no sort-merge join to take its place.
    may_spill: bool,
    /// A table that all partitions share, and those that have taken it. It is let go when the
    /// last has, so that its memory is free as soon as they have finished.
    shared: Mutex<Option<(Building, Vec<usize>)>>,
}

pub(crate) fn fast_path(builtin: &Plan) -> Option<Arc<dyn FastPath>> {
    let hash = builtin.downcast_ref::<HashJoinExec>();
    let (kind, filter, projection) = match hash {
        Some(join) => (join.join_type, join.filter(), join.projection.as_deref()),
        None => {
            let join = builtin.downcast_ref::<NestedLoopJoinExec>()?;
            (
                *join.join_type(),
                join.filter(),
                join.projection().as_deref(),
            )
        }
    };
    let inputs = builtin.children();
    let (build, probe) = (inputs[0], inputs[1]);
    let (is_partitioned, build_partitions) = match hash.map(HashJoinExec::partition_mode) {
        None | Some(PartitionMode::CollectLeft) => (false, 1),
        Some(PartitionMode::Partitioned) => (true, probe.output_partitioning().partition_count()),
        Some(PartitionMode::Auto) => return None,
    };
    let mut keys = match hash {
        Some(join) => keys_of(join)?,
        None => vec![],
    };
    let suits = build.output_partitioning().partition_count() == build_partitions
        && hash.is_none_or(|join| join.dynamic_expressions_produced().is_empty());
    suits.then_some(())?;

    let mut kept = vec![];
    let mut renumbered = |column: &ColumnIndex| {
        let mut column = column.clone();
        if column.side == JoinSide::Left {
            let known = kept.iter().position(|&index| index == column.index);
            column.index = known.unwrap_or_else(|| {
                kept.push(column.index);
                kept.len() - 1
            });
        }
        column
    };
    let (_, all) = build_join_schema(&build.schema(), &probe.schema(), &kind);
    let columns = match projection {
        Some(projection) => projection.iter().map(|&n| renumbered(&all[n])).collect(),
        None => all.iter().map(&mut renumbered).collect(),
    };
    let is_null_aware = hash.is_some_and(|join| join.null_aware);
    let more_keys = (!is_null_aware).then_some(&mut keys);
    let condition = filter.and_then(|filter| Condition::of(filter, more_keys, renumbered));
    Some(Arc::new(Join {
        join: Arc::new(JoinSpec {
            kind,
            keys,
            kept,
            columns,
            condition,
            is_null_aware,
            keeps_build_order: hash.is_some()
                && matches!(kind, JoinType::Inner | JoinType::Right)
                && build.output_ordering().is_some(),
            schema: builtin.schema(),
            fetch: hash.and_then(|join| join.fetch()),
        }),
        build: build.clone(),
        probe: probe.clone(),
        is_partitioned,
        may_spill: hash.is_none(),
        shared: Mutex::default(),
    }))
}

/// `None` if two keys have types that cannot be compared, which DataFusion's operator reports.
fn keys_of(join: &HashJoinExec) -> Option<Vec<Key>> {
    let mut keys = vec![];
    for (build, probe) in join.on() {
        let left = build.data_type(&join.left().schema()).ok()?;
        let right = probe.data_type(&join.right().schema()).ok()?;
        let are_alike = left.equals_datatype(&right) || (left.is_string() && right.is_string());
        are_alike.then_some(())?;
        keys.push(Key {
            build: build.clone(),
            probe: probe.clone(),
            nulls_are_equal: join.null_equality == NullEquality::NullEqualsNull && !join.null_aware,
        });
    }
    Some(keys)
}

impl Join {
    fn table(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Building> {
        let build = |of: usize, probes: usize| -> Result<Building> {
            let input = self.build.execute(of, context.clone())?;
            let join = self.join.clone();
            let built = if self.may_spill && context.runtime_env().disk_manager.tmp_files_enabled()
            {
                hold_or_spill(join, input, probes, context.clone(), metrics.clone()).boxed()
            } else {
                let table = JoinTable::build(join, input, probes, of, context, metrics);
                table.map_ok(Arc::new).map_ok(Built::Table).boxed()
            };
            Ok(built.map_err(Arc::new).boxed().shared())
        };
        if self.is_partitioned {
            return build(partition, 1);
        }
        let probes = self.probe.output_partitioning().partition_count();
        let mut shared = self.shared.lock();
        let (table, mut takers) = match shared.take() {
            Some((table, takers)) if !takers.contains(&partition) => (table, takers),
            _ => (build(0, probes)?, vec![]),
        };
        takers.push(partition);
        *shared = (takers.len() < probes).then(|| (table.clone(), takers));
        Ok(table)
    }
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
        let table = self.table(partition, &context, metrics)?;
        let batch_rows = context.session_config().batch_size();
        let input = self.probe.execute(partition, context)?;
        let baseline = BaselineMetrics::new(metrics, partition);
        let (join, computing) = (self.join.clone(), baseline.elapsed_compute().clone());
        let batches = table
            .map_err(DataFusionError::Shared)
            .map_ok(move |built| match built {
                Built::Table(table) => {
                    let probe = ProbeStream::new(join, table, batch_rows, computing);
                    probe.run(input).boxed()
                }
                Built::Blocks(blocks) => blocks.run(input, partition, computing),
            })
            .try_flatten_stream()
            .map_ok(move |batch| batch.record_output(&baseline));
        Ok(output_stream(builtin.schema(), batches))
    }
}
