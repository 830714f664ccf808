//! An aggregate that finds each row's group without a hash table.
//!
//! The accumulators are the stock operator's, and so are the states between the stages. When the keys
//! stop suiting, or memory runs out, the states so far and the rest of the input go to the
//! stock operator, which can spill.

mod dense;
mod recent;
mod run;
mod table;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, aggregate_expressions,
};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

use self::dense::DenseKeys;
use self::recent::RecentKeys;
use super::{Expression, Plan, Way};
use crate::chunk::is_integer;

/// Numbers the distinct keys from 0.
trait Groups: Send {
    /// Gives each row its group. If these keys do not suit it returns false, has added no
    /// group, and is good only for [`Self::take_keys`].
    fn assign(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<bool>;

    /// Whether the input seems to be in key order, and to have passed all groups but the last.
    fn is_behind(&self, _keys: &[ArrayRef]) -> bool {
        false
    }

    fn count(&self) -> usize;

    fn bytes(&self) -> usize;

    fn take_keys(self: Box<Self>) -> Result<Vec<ArrayRef>>;
}

#[derive(Debug, Clone)]
struct Direct {
    key_schema: SchemaRef,
    keys: Vec<Expression>,
    calls: Vec<Arc<AggregateFunctionExpr>>,
    arguments: Vec<Vec<Expression>>,
    takes_rows: bool,
    is_dense: bool,
}

pub(super) fn way(stock: &Plan) -> Option<Arc<dyn Way>> {
    let aggregate = stock.downcast_ref::<AggregateExec>()?;
    let (group_by, calls) = (aggregate.group_expr(), aggregate.aggr_expr());
    let is_plain = |call: &Arc<AggregateFunctionExpr>| {
        call.groups_accumulator_supported() && call.order_bys().is_empty() && !call.is_distinct()
    };
    let suits = group_by.is_single()
        && !group_by.is_empty()
        && aggregate.limit_options().is_none()
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate.filter_expr().iter().all(Option::is_none)
        && calls.iter().all(is_plain);
    suits.then_some(())?;

    let input = aggregate.input().schema();
    let key_schema = group_by.group_schema(&input).ok()?;
    let takes_rows = aggregate.mode().input_mode() == AggregateInputMode::Raw;
    let is_dense = matches!(&key_schema.fields()[..], [key] if is_integer(key.data_type()));
    // Few groups make few states, so only the first stage has anything to gain from them.
    (is_dense || takes_rows && RecentKeys::takes(&key_schema)).then_some(())?;
    let arguments = aggregate_expressions(calls, aggregate.mode(), key_schema.fields().len());
    Some(Arc::new(Direct {
        keys: group_by.input_exprs(),
        calls: calls.to_vec(),
        arguments: arguments.ok()?,
        key_schema,
        takes_rows,
        is_dense,
    }))
}

impl Direct {
    fn groups(&self) -> Result<Box<dyn Groups>> {
        Ok(match self.is_dense {
            true => Box::new(DenseKeys::new(self.key_schema.field(0).data_type())),
            false => Box::new(RecentKeys::new(&self.key_schema)?),
        })
    }
}

impl Way for Direct {
    fn name(&self) -> &'static str {
        match self.is_dense {
            true => "dense_keys",
            false => "recent_keys",
        }
    }

    fn execute(
        &self,
        stock: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        run::start(self, stock, partition, context, metrics)
    }
}
