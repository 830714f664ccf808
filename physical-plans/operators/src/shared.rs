//! A subplan that runs once, however many places in the query read it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, reset_plan_states};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, SpillMetrics,
};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};

use crate::cancellable::yielding;
use crate::run_state::RunState;
use crate::stored::BatchStore;
use crate::{Plan, joined, output_stream, yield_if_due};

/// All of them are kept until the query ends, since a second run of the subplan might give others.
type Rows = Shared<BoxFuture<'static, Result<Arc<BatchStore>, Arc<DataFusionError>>>>;

/// Stands for a finished physical plan in every place where the query reads it.
#[derive(Clone)]
pub struct SharedTable(Arc<SharedSubplan>);

struct SharedSubplan {
    number: usize,
    plan: Plan,
    rows: RunState<Rows>,
    has_run: AtomicBool,
}

impl fmt::Debug for SharedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedTable({})", self.0.number)
    }
}

impl SharedTable {
    /// Shown in plans as `#number`.
    pub fn new(number: usize, plan: Plan) -> Self {
        Self(Arc::new(SharedSubplan {
            number,
            plan,
            rows: RunState::default(),
            has_run: AtomicBool::new(false),
        }))
    }

    fn rows(&self, context: Arc<TaskContext>, spills: SpillMetrics) -> Result<Rows> {
        let start = || {
            let (plan, is_rerun) = (self.0.plan.clone(), self.0.has_run.swap(true, Relaxed));
            // A task of its own, so that it advances whichever reader is being polled.
            let task = SpawnedTask::spawn(hold(plan, is_rerun, context, spills));
            let rows = joined(task).map_ok(Arc::new).map_err(Arc::new);
            rows.boxed().shared()
        };
        (self.0.rows).with(|rows| Ok(rows.get_or_insert_with(start).clone()))
    }
}

async fn hold(
    mut plan: Plan,
    is_rerun: bool,
    context: Arc<TaskContext>,
    spills: SpillMetrics,
) -> Result<BatchStore> {
    if is_rerun {
        plan = reset_plan_states(plan)?;
    }
    let mut rows = BatchStore::new("SharedExec", &context, spills);
    let mut input = execute_stream(plan, context)?;
    while let Some(batch) = input.try_next().await? {
        rows.push(&batch)?;
        yield_if_due().await;
    }
    Ok(rows)
}

#[async_trait]
impl TableProvider for SharedTable {
    fn schema(&self) -> SchemaRef {
        self.0.plan.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        if projection.is_some() {
            return internal_err!("a shared subplan is read whole");
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new(self.schema()),
            Partitioning::UnknownPartitioning(session.config().target_partitions()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Ok(Arc::new(SharedExec {
            table: self.clone(),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }
}

/// One reader of a [`SharedTable`]. It is a leaf, so that no rule changes the subplan for it alone.
#[derive(Debug)]
pub struct SharedExec {
    table: SharedTable,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedExec {
    /// The plan whose rows it yields.
    pub fn subplan(&self) -> &Plan {
        &self.table.0.plan
    }

    pub(crate) fn set_running(&self, is_running: bool) {
        self.table.0.rows.set_running(is_running);
    }
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.table.0.number;
        if format == DisplayFormatType::TreeRender {
            return write!(f, "subplan=#{number}");
        }
        let subplan = match self.table.0.has_run.load(Relaxed) {
            true => DisplayableExecutionPlan::with_metrics(self.subplan().as_ref()),
            false => DisplayableExecutionPlan::new(self.subplan().as_ref()),
        };
        let subplan = subplan.indent(false).to_string();
        write!(f, "SharedExec: subplan=#{number}")?;
        subplan
            .lines()
            .try_for_each(|line| write!(f, "\n  #{number}| {line}"))
    }
}

impl ExecutionPlan for SharedExec {
    fn name(&self) -> &str {
        "SharedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (table, partitions) = (
            self.table.clone(),
            self.properties.partitioning.partition_count(),
        );
        let spills = SpillMetrics::new(&self.metrics, partition);
        let batches = stream::once(async move {
            let rows = table.rows(context, spills)?.await;
            let rows = rows.map_err(DataFusionError::Shared)?;
            let share = (partition..rows.batches().len()).step_by(partitions);
            let batches = share.map(move |at| rows.batches()[at].clone().read());
            Result::<_>::Ok(yielding(stream::iter(batches)))
        });
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = batches
            .try_flatten()
            .inspect_ok(move |batch| metrics.record_output(batch.num_rows()));
        Ok(output_stream(self.schema(), batches))
    }
}
