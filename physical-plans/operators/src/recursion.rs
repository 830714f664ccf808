//! A recursive `UNION ALL` whose work table spills.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::work_table::WorkTableExec;
use futures::{TryStreamExt, stream};

use crate::cancellable::yielding;
use crate::fast_path::{FastPath, Wrap, recorded};
use crate::stored::BatchStore;
use crate::{Plan, batch_of, output_stream, rewrite_up, yield_if_due};

/// `wrap` gives the work table's readers their rows.
pub(crate) fn fast_path(builtin: &Plan, wrap: Wrap) -> Option<Arc<dyn FastPath>> {
    let query = builtin.downcast_ref::<RecursiveQueryExec>()?;
    let recursion = Recursion {
        name: query.name().to_owned(),
        start: query.static_term().clone(),
        step: query.recursive_term().clone(),
        wrap,
    };
    let is_unclear = |node: &Plan| {
        Ok(recursion.is_reader(node) && positions(&builtin.schema(), &node.schema()).is_none())
    };
    let suits = !query.is_distinct() && !recursion.step.exists(is_unclear).ok()?;
    suits.then(|| Arc::new(recursion) as _)
}

/// Where the columns that are `read` lie in `table`. A reader tells only their names.
fn positions(table: &Schema, read: &Schema) -> Option<Vec<usize>> {
    let positions = read.fields().iter().map(|field| {
        let mut named =
            (table.fields().iter().enumerate()).filter(|it| it.1.name() == field.name());
        let (position, found) = named.next()?;
        (found.data_type() == field.data_type() && named.next().is_none()).then_some(position)
    });
    positions.collect()
}

#[derive(Debug, Clone)]
struct Recursion {
    name: String,
    start: Plan,
    step: Plan,
    wrap: Wrap,
}

impl Recursion {
    fn is_reader(&self, node: &Plan) -> bool {
        let reader = node.downcast_ref::<WorkTableExec>();
        reader.is_some_and(|reader| reader.name() == self.name)
    }

    fn step_over(&self, table: &Schema, rows: BatchStore) -> Result<Plan> {
        let rows = Arc::new(rows);
        rewrite_up(reset_plan_states(self.step.clone())?, |node| {
            let columns = self
                .is_reader(node)
                .then(|| positions(table, &node.schema()));
            Ok(columns.flatten().map(|columns| {
                let rows = rows.clone();
                (self.wrap)(node.clone(), Arc::new(WorkTable { rows, columns }))
            }))
        })
    }
}

impl FastPath for Recursion {
    fn execute(
        &self,
        builtin: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let spills = SpillMetrics::new(metrics, partition);
        let rounds = Rounds {
            batches: self.start.execute(partition, context.clone())?,
            found: BatchStore::new("RecursiveQueryExec", &context, spills.clone()),
            recursion: self.clone(),
            context,
            spills,
        };
        let batches = stream::try_unfold(rounds, Rounds::next);
        Ok(recorded(builtin, batches, metrics, partition))
    }
}

struct Rounds {
    recursion: Recursion,
    context: Arc<TaskContext>,
    spills: SpillMetrics,
    batches: SendableRecordBatchStream,
    /// The rows of this round so far, which the next one reads.
    found: BatchStore,
}

impl Rounds {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        loop {
            yield_if_due().await;
            if let Some(batch) = self.batches.try_next().await? {
                self.found.push(&batch)?;
                return Ok(Some((batch, self)));
            }
            if self.found.batches().is_empty() {
                return Ok(None);
            }
            let empty = BatchStore::new("RecursiveQueryExec", &self.context, self.spills.clone());
            let rows = std::mem::replace(&mut self.found, empty);
            let step = (self.recursion).step_over(&self.recursion.start.schema(), rows)?;
            self.batches = step.execute(0, self.context.clone())?;
        }
    }
}

#[derive(Clone)]
struct WorkTable {
    rows: Arc<BatchStore>,
    columns: Vec<usize>,
}

impl fmt::Debug for WorkTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WorkTable")
    }
}

impl FastPath for WorkTable {
    fn renewed(&self) -> Option<Arc<dyn FastPath>> {
        Some(Arc::new(self.clone()))
    }

    fn execute(
        &self,
        builtin: &Plan,
        _: usize,
        _: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let (table, schema) = (self.clone(), builtin.schema());
        let batches = (0..table.rows.batches().len()).map(move |at| {
            let batch = table.rows.batches()[at].clone().read()?;
            let (_, columns, rows) = batch.project(&table.columns)?.into_parts();
            batch_of(schema.clone(), columns, rows)
        });
        let batches = yielding(stream::iter(batches));
        Ok(output_stream(builtin.schema(), batches))
    }
}
