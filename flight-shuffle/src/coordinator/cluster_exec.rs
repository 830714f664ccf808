//! The operator that stands for a query on the workers.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use nearside_operators::{Plan, batch_of, output_stream};

use crate::Batches;

type Running = BoxFuture<'static, Result<Batches>>;

/// A whole query. Its stages are planned when it runs, for the workers that there are then.
pub(super) struct ClusterExec {
    run: Box<dyn Fn(Arc<TaskContext>) -> Running + Send + Sync>,
    properties: Arc<PlanProperties>,
}

impl ClusterExec {
    pub(super) fn plan(
        schema: SchemaRef,
        run: impl Fn(Arc<TaskContext>) -> Running + Send + Sync + 'static,
    ) -> Plan {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self {
            run: Box::new(run),
            properties: Arc::new(properties),
        })
    }
}

impl fmt::Debug for ClusterExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        "ClusterExec"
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

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        // A subquery's value in its place can make a column non-nullable.
        let as_planned = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            batch_of(schema.clone(), columns, rows)
        };
        let batches = stream::once((self.run)(context)).try_flatten();
        Ok(output_stream(self.schema(), batches.map(as_planned)))
    }
}
