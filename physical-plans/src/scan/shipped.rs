//! One task's share of a scan. It is an operator of its own because DataFusion
//! would serialize a file scan as DataFusion's reader, which has no cache.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::{TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::{RowGroup, ScanHost, ScanMessage, ScanSource};
use crate::KeySlot;
use crate::reduction::Bypass;

/// Runs where the session's configuration has an `Arc<dyn ScanHost>` as an extension.
#[derive(Debug, Clone)]
pub struct ShippedScan {
    pub(crate) message: Arc<ScanMessage>,
    slots: Vec<Arc<KeySlot>>,
    pub(crate) bypass: Arc<Bypass>,
    properties: Arc<PlanProperties>,
    description: String,
    opened: Arc<OnceCell<Arc<dyn ExecutionPlan>>>,
}

impl ShippedScan {
    /// The scan `plan`, of `groups` alone, in as many partitions.
    pub fn of(plan: &dyn ExecutionPlan, groups: &[RowGroup]) -> Result<Self> {
        let (config, source) = ScanSource::with_config(plan)
            .ok_or_else(|| internal_datafusion_err!("{} is not a scan", plan.name()))?;
        let partitions = plan.output_partitioning().partition_count();
        let message = ScanMessage::new(source, groups, partitions, config.limit)?;
        let slots: Vec<_> = source.slots.iter().map(|(_, slot)| slot.clone()).collect();
        let mut description = format!(", row_groups={}", groups.len());
        let numbers: Vec<_> = slots
            .iter()
            .map(|slot| format!("#{}", slot.number()))
            .collect();
        for (name, list) in [
            ("filter", source.planned().fragment.condition()),
            ("key_filters", numbers.join(", ")),
        ] {
            if !list.is_empty() {
                description += &format!(", {name}=[{list}]");
            }
        }
        Ok(Self {
            description,
            ..Self::with_properties(message, slots, plan.properties().clone())
        })
    }

    /// One of `count` scans that together read what this one does.
    #[must_use]
    pub fn piece(&self, index: usize, count: usize) -> Self {
        let message = self.message.piece(index, count);
        Self::with_properties(message, self.slots.clone(), self.properties.clone())
    }

    /// The key filters that it waits for.
    pub fn slots(&self) -> &[Arc<KeySlot>] {
        &self.slots
    }

    pub(crate) fn received(message: ScanMessage, slots: Vec<Arc<KeySlot>>) -> Result<Self> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(message.output()?),
            Partitioning::UnknownPartitioning(message.partitions as usize),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let properties = properties.with_scheduling_type(SchedulingType::Cooperative);
        Ok(Self::with_properties(message, slots, Arc::new(properties)))
    }

    fn with_properties(
        message: ScanMessage,
        slots: Vec<Arc<KeySlot>>,
        properties: Arc<PlanProperties>,
    ) -> Self {
        Self {
            message: Arc::new(message),
            slots,
            bypass: Arc::default(),
            properties,
            description: String::new(),
            opened: Arc::default(),
        }
    }

    async fn open(&self, context: &TaskContext) -> Result<Arc<dyn ExecutionPlan>> {
        let host = context
            .session_config()
            .get_extension::<Arc<dyn ScanHost>>();
        let host = host.ok_or_else(|| internal_datafusion_err!("only a worker runs this scan"))?;
        let mut source = self
            .message
            .open(host.as_ref().as_ref(), &self.slots)
            .await?;
        source.bypass = self.bypass.clone();
        source.disk = Some(context.runtime_env().disk_manager.clone());
        let limit = self.message.limit.map(|rows| rows as usize);
        // More streams than threads would only make more partial aggregates above.
        let partitions = self.message.partitions as usize;
        let busy = host.threads().clamp(1, partitions);
        Ok((source.scan.clone()).plan_of(source, [busy, partitions], limit))
    }
}

impl DisplayAs for ShippedScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: table={}{}",
            self.name(),
            self.message.table,
            self.description
        )
    }
}

impl ExecutionPlan for ShippedScan {
    fn name(&self) -> &str {
        "WorkerScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.opened.get()?.metrics()
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        // It is on offer only now, and the real scan starts once the footers are read.
        let (scan, bypass) = (self.clone(), self.bypass.take(partition));
        let batches = stream::once(async move {
            let plan = scan.opened.get_or_try_init(|| scan.open(&context)).await?;
            scan.bypass
                .offering(partition, bypass, || plan.execute(partition, context))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.try_flatten(),
        )))
    }
}
