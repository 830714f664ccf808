//! Offers a scan's storage nodes the operators right above it that shrink its rows:
//! a partial aggregate, a top-k, a limit, or expressions narrower than their inputs.
//!
//! ```text
//! SELECT l_returnflag, sum(l_quantity) FROM lineitem GROUP BY 1
//!
//! before                     after
//!   Aggregate, final           Aggregate, final
//!     Aggregate, partial         NodeResultsExec: merges=[aggregate]
//!       lineitem                   Aggregate, partial
//!                                    lineitem, at_node=aggregate
//! ```
//!
//! The operators stay for the row groups that the engine reads itself, and the
//! scan takes up the offer for each row group where it pays.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use nearside_operators::PassThrough;
use nearside_physical_plans::{Reduction, ScanSource};

use crate::Options;
use crate::plan_tree::{Plan, with_child};

/// What a value of no fixed width is taken to need.
const VARIABLE_BYTES: usize = 24;

pub(crate) fn reduce_at_node(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    if !Options::of(config).node_reductions {
        return Ok(plan);
    }
    // From the top, so that the longest run of operators is offered.
    let transformed = plan.transform_down(|node| {
        let offered = match ScanSource::with_limit_pushed(node.as_ref()) {
            Some(scan) => Some(scan),
            None => offer(&node)?,
        };
        Ok(offered.map_or(Transformed::no(node), Transformed::yes))
    });
    Ok(transformed?.data)
}

fn offer(operator: &Plan) -> Result<Option<Plan>> {
    let [input] = operator.children()[..] else {
        return Ok(None);
    };
    let scan = below_projections(input);
    let Some(empty) = ScanSource::reducible(scan.as_ref()) else {
        return Ok(None);
    };
    if let Some(aggregate) = operator.downcast_ref::<AggregateExec>()
        && *aggregate.mode() == AggregateMode::Single
    {
        return offer_in_two_stages(aggregate);
    }
    let is_projection = operator.is::<ProjectionExec>();
    if is_projection && row_bytes(&operator.schema()) >= row_bytes(&scan.schema()) {
        return Ok(None);
    }

    let offered = reduction_of(operator, empty)
        .and_then(|reduction| ScanSource::with_reduction(scan.as_ref(), reduction));
    let Some((scan, stage)) = offered else {
        return Ok(None);
    };
    let merged = |plan| match stage {
        Some(stage) => PassThrough::over(plan, stage),
        None => plan,
    };
    let input = with_scan(input, scan)?;
    // Each row group's top rows still compete with the others'.
    Ok(Some(match operator.is::<SortExec>() {
        true => with_child(operator, 0, merged(input))?,
        false => merged(with_child(operator, 0, input)?),
    }))
}

/// With one partition DataFusion aggregates in one stage, which takes no partial results.
fn offer_in_two_stages(single: &AggregateExec) -> Result<Option<Plan>> {
    let stage = |mode, keys, input| {
        let (calls, filters) = (single.aggr_expr().to_vec(), single.filter_expr().to_vec());
        let stage =
            AggregateExec::try_new(mode, keys, calls, filters, input, single.input_schema());
        stage.map(|stage| Arc::new(stage.with_limit_options(single.limit_options())) as Plan)
    };
    let keys = single.group_expr();
    let partial = stage(AggregateMode::Partial, keys.clone(), single.input().clone())?;
    let Some(partial) = offer(&partial)? else {
        return Ok(None);
    };
    let last = stage(AggregateMode::Final, keys.as_final(), partial)?;
    Ok((last.schema() == single.schema()).then_some(last))
}

fn below_projections(plan: &Plan) -> &Plan {
    let projection = plan.downcast_ref::<ProjectionExec>();
    projection.map_or(plan, |projection| below_projections(projection.input()))
}

fn with_scan(plan: &Plan, scan: Plan) -> Result<Plan> {
    match plan.downcast_ref::<ProjectionExec>() {
        Some(projection) => with_child(plan, 0, with_scan(projection.input(), scan)?),
        None => Ok(scan),
    }
}

/// The steps from the scan up to `operator`.
fn reduction_of(operator: &Plan, empty: Reduction) -> Option<Reduction> {
    match operator.children().first() {
        Some(input) => reduction_of(input, empty)?.then(operator.as_ref()),
        None => Some(empty),
    }
}

fn row_bytes(schema: &SchemaRef) -> usize {
    let widths = schema.fields().iter().map(|field| match field.data_type() {
        DataType::Boolean => 1,
        other => other.primitive_width().unwrap_or(VARIABLE_BYTES),
    });
    widths.sum()
}
