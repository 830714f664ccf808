//! Tells a worker of an order that the coordinator has derived from facts that an exchange forgets,
//! such as that a column is constant or equals another.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_proto::physical_plan::from_proto::parse_physical_sort_exprs;
use datafusion_proto::physical_plan::to_proto::serialize_physical_sort_exprs;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalSortExprNode;
use nearside_operators::Plan;
use prost::Message;

/// Yields its input as it is.
#[derive(Debug)]
pub(crate) struct KnownOrderExec {
    input: Plan,
    order: Vec<PhysicalSortExpr>,
    properties: Arc<PlanProperties>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct KnownOrderMessage {
    #[prost(message, repeated, tag = "1")]
    order: Vec<PhysicalSortExprNode>,
}

impl KnownOrderExec {
    /// Each partition of `input` must be in that `order`.
    pub(crate) fn over(input: Plan, order: Vec<PhysicalSortExpr>) -> Plan {
        let known = input.properties();
        let mut equivalences = known.eq_properties.clone();
        equivalences.add_ordering(order.clone());
        let properties = PlanProperties::new(
            equivalences,
            known.partitioning.clone(),
            known.emission_type,
            known.boundedness,
        );
        Arc::new(Self {
            input,
            order,
            properties: Arc::new(properties),
        })
    }

    pub(super) fn message(
        &self,
        codec: &dyn PhysicalExtensionCodec,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<KnownOrderMessage> {
        let order = serialize_physical_sort_exprs(self.order.clone(), codec, converter)?;
        Ok(KnownOrderMessage { order })
    }
}

impl KnownOrderMessage {
    pub(super) fn over(
        self,
        input: Plan,
        context: &PhysicalPlanDecodeContext<'_>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let order = parse_physical_sort_exprs(&self.order, context, &input.schema(), converter)?;
        Ok(KnownOrderExec::over(input, order))
    }
}

impl DisplayAs for KnownOrderExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.order.iter().map(ToString::to_string).collect();
        write!(f, "{}: [{}]", self.name(), keys.join(", "))
    }
}

impl ExecutionPlan for KnownOrderExec {
    fn name(&self) -> &str {
        "KnownOrderExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Self::over(input, self.order.clone()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
