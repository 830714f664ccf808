//! The operators that only a plan for workers has, and their wire form.

mod known_order;
mod salt;
mod window;

use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use nearside_operators::Plan;
use prost::{Message, Oneof};

pub(crate) use self::known_order::KnownOrderExec;
use self::known_order::KnownOrderMessage;
pub(crate) use self::salt::{Salt, SaltExec};
pub(crate) use self::window::ShippedWindow;
use self::window::WindowMessage;

#[derive(Clone, PartialEq, Message)]
struct OperatorMessage {
    #[prost(oneof = "OperatorKind", tags = "1, 2, 3")]
    operator: Option<OperatorKind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum OperatorKind {
    #[prost(message, tag = "1")]
    Window(WindowMessage),
    #[prost(message, tag = "2")]
    KnownOrder(KnownOrderMessage),
    #[prost(message, tag = "3")]
    Salt(Salt),
}

#[derive(Debug)]
pub(crate) struct ClusterCodec;

impl PhysicalExtensionCodec for ClusterCodec {
    fn try_encode(
        &self,
        plan: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let operator = if let Some(window) = plan.downcast_ref::<ShippedWindow>() {
            OperatorKind::Window(window.message(self, converter)?)
        } else if let Some(order) = plan.downcast_ref::<KnownOrderExec>() {
            OperatorKind::KnownOrder(order.message(self, converter)?)
        } else if let Some(salting) = plan.downcast_ref::<SaltExec>() {
            OperatorKind::Salt(salting.salt)
        } else {
            return not_impl_err!("a worker cannot run {}", plan.name());
        };
        let operator = Some(operator);
        out.extend(OperatorMessage { operator }.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let message = OperatorMessage::decode(bytes)
            .map_err(|error| exec_datafusion_err!("an operator is malformed: {error}"))?;
        let (Some(operator), [input]) = (message.operator, inputs) else {
            return exec_err!("an operator is malformed");
        };
        let (input, context) = (
            Arc::clone(input),
            PhysicalPlanDecodeContext::new(context, self),
        );
        match operator {
            OperatorKind::Window(window) => window.over(input, &context, converter),
            OperatorKind::KnownOrder(order) => order.over(input, &context, converter),
            OperatorKind::Salt(salt) => SaltExec::over(input, salt),
        }
    }
}
