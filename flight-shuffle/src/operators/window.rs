//! A window's wire form. DataFusion's own drops `FILTER`, `IGNORE NULLS` and the reversal of a
//! call without a word.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, exec_datafusion_err, exec_err, not_impl_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties,
};
use datafusion_proto::physical_plan::from_proto::parse_physical_window_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_window_expr;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalWindowExprNode;
use nearside_operators::{Plan, with_inputs};
use prost::Message;

type Call = Arc<dyn WindowExpr>;

/// Hides one of DataFusion's windows from its serializer. It arrives as that window.
#[derive(Debug)]
pub(crate) struct ShippedWindow(pub(crate) Plan);

#[derive(Clone, PartialEq, Message)]
pub(super) struct WindowMessage {
    #[prost(message, repeated, tag = "1")]
    calls: Vec<CallMessage>,
    #[prost(bool, tag = "2")]
    is_bounded: bool,
    #[prost(bool, tag = "3")]
    is_partitioned: bool,
}

#[derive(Clone, PartialEq, Message)]
struct CallMessage {
    /// As it was before any reversal.
    #[prost(message, required, tag = "1")]
    call: PhysicalWindowExprNode,
    /// The input's column that is its `FILTER`.
    #[prost(uint32, optional, tag = "2")]
    filter: Option<u32>,
    #[prost(bool, tag = "3")]
    is_reversed: bool,
}

struct Clauses {
    is_reversed: bool,
    ignores_nulls: bool,
    filter: Option<u32>,
}

fn aggregate_of(call: &Call) -> Option<&AggregateFunctionExpr> {
    match call.as_any().downcast_ref::<PlainAggregateWindowExpr>() {
        Some(plain) => Some(plain.get_aggregate_expr()),
        None => (call.as_any().downcast_ref()).map(SlidingAggregateWindowExpr::get_aggregate_expr),
    }
}

impl Clauses {
    /// DataFusion has no accessors for most. `None` unless its text is as expected, and so for a
    /// `FILTER` that is not a column.
    fn of(call: &Call) -> Option<Self> {
        if let Some(aggregate) = aggregate_of(call) {
            let text = format!("{call:?}");
            let filter = match text.ends_with(" filter: None }") {
                true => None,
                false => {
                    let (_, column) = text.rsplit_once(" filter: Some(Column { name: ")?;
                    let (_, index) = column.strip_suffix(" }) }")?.rsplit_once(", index: ")?;
                    Some(index.parse().ok()?)
                }
            };
            return Some(Self {
                is_reversed: aggregate.is_reversed(),
                ignores_nulls: aggregate.ignore_nulls(),
                filter,
            });
        }
        let standard = call.as_any().downcast_ref::<StandardWindowExpr>()?;
        let function = standard.get_standard_func_expr().as_any();
        let text = format!("{:?}", function.downcast_ref::<WindowUDFExpr>()?);
        let (_, flags) = text.strip_suffix(" }")?.rsplit_once("is_reversed: ")?;
        let (is_reversed, ignores_nulls) = flags.split_once(", ignore_nulls: ")?;
        Some(Self {
            is_reversed: is_reversed.parse().ok()?,
            ignores_nulls: ignores_nulls.parse().ok()?,
            filter: None,
        })
    }
}

fn reversed_if(is_reversed: bool, call: Call) -> Option<Call> {
    match is_reversed {
        true => call.get_reverse_expr(),
        false => Some(call),
    }
}

fn filtered(call: &Call, column: usize, input: &Schema) -> Option<Call> {
    let field = input.fields().get(column)?;
    (*field.data_type() == DataType::Boolean).then_some(())?;
    let filter: Option<Arc<dyn PhysicalExpr>> = Some(Arc::new(Column::new(field.name(), column)));
    let aggregate = Arc::new(aggregate_of(call)?.clone());
    let (keys, order) = (call.partition_by(), call.order_by());
    let frame = call.get_window_frame().clone();
    Some(match call.as_any().is::<PlainAggregateWindowExpr>() {
        true => Arc::new(PlainAggregateWindowExpr::new(
            aggregate, keys, order, frame, filter,
        )),
        false => Arc::new(SlidingAggregateWindowExpr::new(
            aggregate, keys, order, frame, filter,
        )),
    })
}

impl ShippedWindow {
    pub(super) fn message(
        &self,
        codec: &dyn PhysicalExtensionCodec,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<WindowMessage> {
        let unknown = || not_impl_datafusion_err!("a worker cannot run this window");
        let bounded = self.0.downcast_ref::<BoundedWindowAggExec>();
        let (calls, keys) = match (bounded, self.0.downcast_ref::<WindowAggExec>()) {
            (Some(window), _) if window.input_order_mode == InputOrderMode::Sorted => {
                (window.window_expr(), window.partition_keys())
            }
            (_, Some(window)) => (window.window_expr(), window.partition_keys()),
            _ => return Err(unknown()),
        };
        let message = |call: &Call| {
            let clauses = Clauses::of(call).ok_or_else(unknown)?;
            let call = reversed_if(clauses.is_reversed, call.clone()).ok_or_else(unknown)?;
            let mut call = serialize_physical_window_expr(&call, codec, converter)?;
            call.ignore_nulls = clauses.ignores_nulls;
            Ok(CallMessage {
                call,
                filter: clauses.filter,
                is_reversed: clauses.is_reversed,
            })
        };
        Ok(WindowMessage {
            calls: calls.iter().map(message).collect::<Result<_>>()?,
            is_bounded: bounded.is_some(),
            is_partitioned: !keys.is_empty(),
        })
    }
}

impl WindowMessage {
    pub(super) fn over(
        self,
        input: Plan,
        context: &PhysicalPlanDecodeContext<'_>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let malformed = || exec_datafusion_err!("a window is malformed");
        let (schema, mut calls) = (input.schema(), vec![]);
        for message in &self.calls {
            let mut call = parse_physical_window_expr(&message.call, context, &schema, converter)?;
            if let Some(column) = message.filter {
                call = filtered(&call, column as usize, &schema).ok_or_else(malformed)?;
            }
            calls.push(reversed_if(message.is_reversed, call).ok_or_else(malformed)?);
        }
        if calls.is_empty() {
            return exec_err!("a window is malformed");
        }
        let (mode, is_partitioned) = (InputOrderMode::Sorted, self.is_partitioned);
        Ok(match self.is_bounded {
            true => Arc::new(BoundedWindowAggExec::try_new(
                calls,
                input,
                mode,
                is_partitioned,
            )?),
            false => Arc::new(WindowAggExec::try_new(calls, input, is_partitioned)?),
        })
    }
}

impl DisplayAs for ShippedWindow {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_as(format, f)
    }
}

impl ExecutionPlan for ShippedWindow {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.0.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self(with_inputs(&self.0, vec![input])?)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.0.execute(partition, context)
    }
}
