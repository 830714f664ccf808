//! Gives the sums of a query without groups a faster loop, and spares them a cast.
//!
//! ```text
//! before                                    after
//!   Aggregate: sum(CAST(quantity AS Int64))   Aggregate: VectorSum(quantity)
//!     sales                                     sales
//! ```

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::CastExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use nearside_physical_plans::{VectorSum, with_narrow_decimals};

use crate::fast_paths;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct VectorSums;

impl PhysicalOptimizerRule for VectorSums {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !fast_paths::allowed_in(&plan, config)? {
            return Ok(plan);
        }
        let transformed = plan.transform_up(|node| {
            let takes_rows = |aggregate: &&AggregateExec| {
                aggregate.group_expr().is_true_no_grouping()
                    && matches!(
                        aggregate.mode(),
                        AggregateMode::Partial | AggregateMode::Single
                    )
            };
            let Some(aggregate) = node.downcast_ref::<AggregateExec>().filter(takes_rows) else {
                return Ok(Transformed::no(node));
            };
            let input = aggregate.input().schema();
            let functions = aggregate
                .aggr_expr()
                .iter()
                .map(|stock| vectorized(stock, &input).unwrap_or_else(|| stock.clone()));
            Ok(Transformed::yes(Arc::new(
                aggregate.with_new_aggr_exprs(functions.collect::<Vec<_>>()),
            ) as Plan))
        });
        Ok(transformed?.data)
    }

    fn name(&self) -> &str {
        "nearside_vector_sums"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn vectorized(
    stock: &AggregateFunctionExpr,
    input: &SchemaRef,
) -> Option<Arc<AggregateFunctionExpr>> {
    (stock.fun().inner().is::<Sum>() && !stock.is_distinct()).then_some(())?;
    let [mut argument] = <[_; 1]>::try_from(stock.expressions()).ok()?;
    if let Some(cast) = argument.downcast_ref::<CastExpr>()
        && cast.cast_type() == &DataType::Int64
        && cast.expr().data_type(input).ok()? == DataType::Int32
    {
        argument = cast.expr().clone();
    }
    let sum = VectorSum::of(&argument.data_type(input).ok()?, stock.field().data_type())?;
    let builder = AggregateExprBuilder::new(sum, vec![with_narrow_decimals(&argument, input)])
        .schema(input.clone())
        .alias(stock.name());
    builder.build().ok().map(Arc::new)
}
