//! Our operators as bytes, for the plan of one task.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalExprNode;
use nearside_operators::{Barrier, CompactStrings, PassThrough};
use parking_lot::Mutex;
use prost::{Message, Oneof};

use crate::scan::{ParsedScanMessage, ScanMessage};
use crate::{KeyCollector, KeyOutlet, KeySlot, KeySource, NodeResults, ParsedScan, ShippedScan};

type Plan = Arc<dyn ExecutionPlan>;
type Slots = BTreeMap<usize, Arc<KeySlot>>;

#[derive(Clone, PartialEq, Message)]
struct OperatorMessage {
    #[prost(oneof = "OperatorKind", tags = "1, 2, 3, 4, 5, 6")]
    operator: Option<OperatorKind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum OperatorKind {
    #[prost(message, boxed, tag = "1")]
    Scan(Box<ScanMessage>),
    #[prost(message, tag = "2")]
    KeyCollector(KeysMessage),
    #[prost(string, tag = "3")]
    NodeResults(String),
    #[prost(message, tag = "4")]
    CompactStrings(()),
    #[prost(message, tag = "5")]
    Barrier(()),
    #[prost(message, boxed, tag = "6")]
    ParsedScan(Box<ParsedScanMessage>),
}

#[derive(Clone, PartialEq, Message)]
struct KeysMessage {
    #[prost(message, repeated, tag = "1")]
    keys: Vec<KeyMessage>,
    #[prost(bool, tag = "2")]
    is_for_own_task: bool,
}

#[derive(Clone, PartialEq, Message)]
struct KeyMessage {
    #[prost(message, required, tag = "1")]
    expr: PhysicalExprNode,
    #[prost(bool, tag = "2")]
    null_matches: bool,
    #[prost(uint32, tag = "3")]
    slot: u32,
}

/// Encodes or decodes one task's plan, and notes the key filters in it.
#[derive(Debug, Default)]
pub struct OperatorCodec {
    outlet: Option<KeyOutlet>,
    awaited: Mutex<Slots>,
    collected: Mutex<Slots>,
    /// Those that the task fills for itself.
    own: Mutex<Slots>,
}

impl OperatorCodec {
    /// For a worker, whose collectors send their keys to `outlet`.
    pub fn sending_keys_to(outlet: KeyOutlet) -> Self {
        Self {
            outlet: Some(outlet),
            ..Self::default()
        }
    }

    /// The slots at which the plan's scans wait for the coordinator, by number.
    pub fn awaited(&self) -> Slots {
        let (mut slots, own) = (self.awaited.lock().clone(), self.own.lock());
        slots.retain(|number, _| !own.contains_key(number));
        slots
    }

    /// The slots for which the encoded plan sends keys to the coordinator, by number.
    pub fn collected(&self) -> Slots {
        self.collected.lock().clone()
    }

    fn awaited_slot(&self, number: usize) -> Arc<KeySlot> {
        let mut slots = self.awaited.lock();
        slots
            .entry(number)
            .or_insert_with(|| KeySlot::new(number))
            .clone()
    }

    fn own_slot(&self, number: usize) -> Arc<KeySlot> {
        let slot = self.awaited_slot(number);
        self.own.lock().insert(number, slot.clone());
        slot
    }
}

fn scan_below(plan: &Plan) -> Option<&ShippedScan> {
    plan.downcast_ref()
        .or_else(|| scan_below(plan.children().first()?))
}

impl PhysicalExtensionCodec for OperatorCodec {
    fn try_encode(
        &self,
        plan: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let numbered = |slot: &Arc<KeySlot>| (slot.number(), slot.clone());
        let operator = if let Some(scan) = plan.downcast_ref::<ShippedScan>() {
            self.awaited
                .lock()
                .extend(scan.slots().iter().map(numbered));
            OperatorKind::Scan(Box::new(ScanMessage::clone(&scan.message)))
        } else if let Some(scan) = plan.downcast_ref::<ParsedScan>() {
            OperatorKind::ParsedScan(Box::new(scan.message.clone()))
        } else if let Some(collector) = plan.downcast_ref::<PassThrough<KeyCollector>>() {
            let (mut keys, is_for_own_task) = (vec![], collector.stage().is_for_own_task());
            let slots = if is_for_own_task {
                &self.own
            } else {
                &self.collected
            };
            for source in collector.stage().sources() {
                slots.lock().extend([numbered(&source.slot)]);
                keys.push(KeyMessage {
                    expr: converter.physical_expr_to_proto(&source.key, self)?,
                    null_matches: source.null_matches,
                    slot: source.slot.number() as u32,
                });
            }
            OperatorKind::KeyCollector(KeysMessage {
                keys,
                is_for_own_task,
            })
        } else if let Some(results) = plan.downcast_ref::<PassThrough<NodeResults>>() {
            OperatorKind::NodeResults(results.stage().description.clone())
        } else if plan.is::<PassThrough<CompactStrings>>() {
            OperatorKind::CompactStrings(())
        } else if plan.is::<PassThrough<Barrier>>() {
            OperatorKind::Barrier(())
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
        Ok(match (message.operator, inputs) {
            (Some(OperatorKind::Scan(message)), []) => {
                let slots = message.key_filters.iter();
                let slots = slots
                    .map(|keys| self.awaited_slot(keys.slot as usize))
                    .collect();
                Arc::new(ShippedScan::received(*message, slots)?)
            }
            (Some(OperatorKind::ParsedScan(message)), []) => {
                Arc::new(ParsedScan::received(*message)?)
            }
            (
                Some(OperatorKind::KeyCollector(KeysMessage {
                    keys,
                    is_for_own_task,
                })),
                [input],
            ) => {
                let context = PhysicalPlanDecodeContext::new(context, self);
                let sources = keys.iter().map(|key| {
                    Ok(KeySource {
                        key: converter.proto_to_physical_expr(
                            &key.expr,
                            &input.schema(),
                            &context,
                        )?,
                        null_matches: key.null_matches,
                        slot: match is_for_own_task {
                            true => self.own_slot(key.slot as usize),
                            false => KeySlot::new(key.slot as usize),
                        },
                    })
                });
                let sources = sources.collect::<Result<_>>()?;
                if is_for_own_task {
                    return Ok(PassThrough::over(
                        input.clone(),
                        KeyCollector::for_own_task(sources),
                    ));
                }
                let mut collector = KeyCollector::new(sources);
                collector.outlet = self.outlet.clone();
                PassThrough::over(input.clone(), collector)
            }
            (Some(OperatorKind::NodeResults(description)), [input])
                if let Some(scan) = scan_below(input) =>
            {
                let bypass = scan.bypass.clone();
                PassThrough::over(
                    input.clone(),
                    NodeResults {
                        bypass,
                        description,
                    },
                )
            }
            (Some(OperatorKind::CompactStrings(())), [input]) => {
                PassThrough::over(input.clone(), CompactStrings)
            }
            (Some(OperatorKind::Barrier(())), [input]) => PassThrough::over(input.clone(), Barrier),
            _ => return exec_err!("an operator is malformed"),
        })
    }
}
