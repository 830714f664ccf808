//! The sort and the merge of sorted partitions. Neither fails for lack of memory.
//!
//! Rows are sorted in runs that fit the processor's cache, and one merge makes the output. When the
//! pool refuses, the runs in memory are merged into one on disk.

mod gather;
mod keys;
mod merge;
mod sorter;
#[cfg(test)]
mod tests;
mod top_k;
mod unsorted;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::common::spawn_buffered;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use futures::{StreamExt, TryStreamExt, stream};

pub(crate) use self::gather::Gather;
pub(crate) use self::keys::SortKeys;
pub(crate) use self::merge::merged;
use self::sorter::Sorter;
use crate::fast_path::{FastPath, Wrap, recorded};
use crate::{Memory, Plan};

pub(crate) fn fast_path(builtin: &Plan, wrap: Wrap) -> Option<Arc<dyn FastPath>> {
    if let Some(merge) = builtin.downcast_ref::<SortPreservingMergeExec>() {
        (merge.input().output_partitioning().partition_count() > 1).then_some(())?;
        let keys = SortKeys::new(merge.expr(), &builtin.schema())?;
        return Some(Arc::new(MergePartitions(Arc::new(keys))));
    }
    let sort = builtin.downcast_ref::<SortExec>()?;
    let known = sort.input().equivalence_properties();
    (!known.ordering_satisfy(sort.expr().clone()).ok()?).then_some(())?;
    let keys = Arc::new(SortKeys::new(sort.expr(), &builtin.schema())?);
    Some(Arc::new(Sort { keys, wrap }))
}

#[derive(Debug)]
struct Sort {
    keys: Arc<SortKeys>,
    wrap: Wrap,
}

impl FastPath for Sort {
    fn execute(
        &self,
        builtin: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let (keys, fetch) = (self.keys.clone(), builtin.fetch());
        if fetch.is_some_and(|fetch| top_k::is_small(fetch, &context)) {
            return top_k::execute(builtin, partition, context, self.wrap);
        }
        let input = builtin.children()[0].execute(partition, context.clone())?;
        let sorter = Sorter::new(keys, fetch, builtin.schema(), context, metrics, partition);
        let batches = stream::once(sorter.sort(input.boxed())).try_flatten();
        Ok(recorded(builtin, batches, metrics, partition))
    }
}

#[derive(Debug)]
struct MergePartitions(Arc<SortKeys>);

impl FastPath for MergePartitions {
    fn execute(
        &self,
        builtin: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let input = builtin.children()[0];
        let inputs = (0..input.output_partitioning().partition_count())
            .map(|at| Ok(spawn_buffered(input.execute(at, context.clone())?, 1).boxed()));
        let batches = merged(
            inputs.collect::<Result<_>>()?,
            self.0.clone(),
            builtin.fetch(),
            Gather::output(builtin.schema(), &context),
            Memory::new("SortPreservingMergeExec", &context),
            MetricBuilder::new(metrics).elapsed_compute(partition),
        );
        Ok(recorded(builtin, batches, metrics, partition))
    }
}
