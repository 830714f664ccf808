//! The operators above a scan that a storage node may run on each row group.
//!
//! They also stay in the engine's plan, for the row groups that come from the
//! cache or the store. What nodes have reduced goes round them, through a
//! [`NodeResults`] stage.

mod node_results;
mod pipeline;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};

pub(crate) use node_results::Bypass;
pub use node_results::NodeResults;
pub(crate) use pipeline::ReductionPipeline;

use crate::Fragment;
use crate::wire::encode_physical;
use crate::wire::reduction::{
    AggregateMessage, CallMessage, First, Named, Project, ReductionMessage, ReductionStep, SortKey,
    StepMessage,
};

/// Steps that a node can run exactly as the engine would.
#[derive(Debug, Clone)]
pub struct Reduction {
    fragment: Arc<Fragment>,
    steps: Vec<ReductionStep>,
    output: SchemaRef,
}

impl Reduction {
    pub(crate) fn new(fragment: Arc<Fragment>) -> Self {
        Self {
            output: fragment.output().clone(),
            fragment,
            steps: vec![],
        }
    }

    /// With one more step: a projection, a partial aggregate or a top-k of what it yields so far.
    /// `None` if a node cannot run it.
    pub fn then(&self, operator: &dyn ExecutionPlan) -> Option<Self> {
        let step = if let Some(projection) = operator.downcast_ref::<ProjectionExec>() {
            let columns = projection.expr().iter();
            let columns = columns.map(|column| self.named(&column.expr, &column.alias));
            ReductionStep::Project(Project {
                columns: columns.collect::<Option<_>>()?,
            })
        } else if let Some(aggregate) = operator.downcast_ref() {
            ReductionStep::Aggregate(self.aggregate(aggregate)?)
        } else {
            let sort = operator.downcast_ref::<SortExec>()?;
            let order = sort.expr().iter().map(|key| {
                Some(SortKey {
                    expr: self.encode(&key.expr)?,
                    descending: key.options.descending,
                    nulls_first: key.options.nulls_first,
                })
            });
            ReductionStep::First(First {
                rows: sort.fetch()? as u64,
                order: order.collect::<Option<_>>()?,
            })
        };
        self.with_step(step, operator.schema())
    }

    /// With a last step that keeps any `rows` rows.
    pub(crate) fn limited(&self, rows: usize) -> Option<Self> {
        let (rows, order) = (rows as u64, vec![]);
        self.with_step(
            ReductionStep::First(First { rows, order }),
            self.output.clone(),
        )
    }

    fn with_step(&self, step: ReductionStep, output: SchemaRef) -> Option<Self> {
        let mut longer = self.clone();
        longer.steps.push(step);
        longer.output = output;
        ReductionPipeline::new(&longer.message()?, &self.fragment).ok()?;
        Some(longer)
    }

    fn aggregate(&self, aggregate: &AggregateExec) -> Option<AggregateMessage> {
        // Any other kind promises something of its output that rows from elsewhere would break.
        let is_plain = *aggregate.mode() == AggregateMode::Partial
            && *aggregate.input_order_mode() == InputOrderMode::Linear
            && aggregate.limit_options().is_none()
            && !aggregate.group_expr().has_grouping_set();
        is_plain.then_some(())?;
        let keys = aggregate.group_expr().expr().iter();
        let keys = keys.map(|(key, name)| self.named(key, name));
        let calls = aggregate.aggr_expr().iter().zip(aggregate.filter_expr());
        let calls = calls.map(|(call, filter)| self.call(call, filter.as_ref()));
        Some(AggregateMessage {
            keys: keys.collect::<Option<_>>()?,
            calls: calls.collect::<Option<_>>()?,
        })
    }

    fn call(
        &self,
        call: &AggregateFunctionExpr,
        filter: Option<&Arc<dyn PhysicalExpr>>,
    ) -> Option<CallMessage> {
        let function = call.fun().name();
        let is_plain = pipeline::aggregate_function(function)?.as_ref() == call.fun()
            && !call.is_distinct()
            && !call.ignore_nulls()
            && call.order_bys().is_empty();
        is_plain.then_some(())?;
        let arguments = call.expressions();
        let arguments = arguments.iter().map(|argument| self.encode(argument));
        Some(CallMessage {
            function: function.to_owned(),
            arguments: arguments.collect::<Option<_>>()?,
            filter: match filter {
                Some(filter) => Some(self.encode(filter)?),
                None => None,
            },
        })
    }

    fn named(&self, expr: &Arc<dyn PhysicalExpr>, name: &str) -> Option<Named> {
        Some(Named {
            expr: self.encode(expr)?,
            name: name.to_owned(),
        })
    }

    fn encode(&self, expr: &Arc<dyn PhysicalExpr>) -> Option<Bytes> {
        encode_physical(expr, &self.output, &self.fragment.options).ok()
    }

    pub(crate) fn message(&self) -> Option<ReductionMessage> {
        let steps = self.steps.iter().cloned();
        Some(ReductionMessage {
            steps: steps.map(|step| StepMessage { step: Some(step) }).collect(),
            output: Some(self.output.as_ref().try_into().ok()?),
        })
    }

    /// The reduction that gave `message`.
    pub(crate) fn from_message(
        fragment: Arc<Fragment>,
        message: ReductionMessage,
    ) -> datafusion::common::Result<Self> {
        Ok(Self {
            output: Arc::new((&message.output.unwrap_or_default()).try_into()?),
            steps: message
                .steps
                .into_iter()
                .filter_map(|step| step.step)
                .collect(),
            fragment,
        })
    }

    pub(crate) fn output(&self) -> &SchemaRef {
        &self.output
    }

    /// Whether it yields some of the scan's own rows, which then need no way round.
    pub(crate) fn only_drops_rows(&self) -> bool {
        self.steps
            .iter()
            .all(|step| matches!(step, ReductionStep::First(_)))
    }

    /// As `EXPLAIN` shows it.
    pub(crate) fn description(&self) -> String {
        let steps = self.steps.iter().map(|step| match step {
            ReductionStep::Project(_) => "expressions".to_owned(),
            ReductionStep::Aggregate(_) => "aggregate".to_owned(),
            ReductionStep::First(first) if first.order.is_empty() => {
                format!("limit {}", first.rows)
            }
            ReductionStep::First(first) => format!("top {}", first.rows),
        });
        steps.collect::<Vec<_>>().join(", ")
    }
}
