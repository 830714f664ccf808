//! Keeps DataFusion from moving a `LIMIT` to where it cuts off rows that are still needed.
//!
//! ```text
//! Sort: total, fetch=1                       Sort: total, fetch=1
//!   Projection: -total AS total    becomes     Projection: -total AS total
//!     Aggregate: max(x) AS total                 Aggregate: max(x) AS total, limit=1
//! ```

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::WindowFrameBound;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;

use crate::plan_tree::Plan;

/// The rule follows a sort's key down to an aggregation by its name alone, also through a
/// projection that computes another value under that name, and through a window.
pub(crate) fn misleads_top_k(plan: &Plan) -> Result<bool> {
    plan.exists(|node| {
        let Some(sort) = node.downcast_ref::<SortExec>() else {
            return Ok(false);
        };
        match sort.expr().first().expr.downcast_ref::<Column>() {
            Some(key) if sort.fetch().is_some() && sort.expr().len() == 1 => {
                loses_key(sort.input(), key.index())
            }
            _ => Ok(false),
        }
    })
}

/// Whether the rule may reach an aggregation after column `key` has stopped being the sort's key.
fn loses_key(mut node: &Plan, mut key: usize) -> Result<bool> {
    loop {
        let schema = node.schema();
        let name = schema.field(key).name();
        let namesakes = schema.fields().iter().filter(|it| it.name() == name);
        if namesakes.count() > 1 {
            return reaches_aggregation(node);
        }
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            let exprs = projection.expr();
            match exprs[key].expr.downcast_ref::<Column>() {
                Some(source) if !exprs[key + 1..].iter().any(|it| it.alias == source.name()) => {
                    key = source.index();
                }
                _ => return reaches_aggregation(node),
            }
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            let [(group, _)] = aggregate.group_expr().expr() else {
                return Ok(false);
            };
            match group.downcast_ref::<Column>() {
                _ if aggregate.aggr_expr().len() > 1 => return Ok(false),
                Some(source) if aggregate.aggr_expr().is_empty() && source.name() == name => {
                    key = source.index();
                }
                // The partial aggregation below has the same columns.
                _ if aggregate.mode().input_mode() == AggregateInputMode::Partial => {}
                _ => return reaches_aggregation(aggregate.input()),
            }
        } else if !node.is::<RepartitionExec>() && !node.is::<CoalescePartitionsExec>() {
            return reaches_aggregation(node);
        }
        node = node.children()[0];
    }
}

/// Whether only operators that drop no row lie between `plan` and an aggregation.
fn reaches_aggregation(plan: &Plan) -> Result<bool> {
    let end = plan.apply(|node| {
        Ok(match node.cardinality_effect() {
            _ if node.is::<AggregateExec>() => TreeNodeRecursion::Stop,
            CardinalityEffect::Equal | CardinalityEffect::GreaterEqual => {
                TreeNodeRecursion::Continue
            }
            _ => TreeNodeRecursion::Jump,
        })
    });
    Ok(end? == TreeNodeRecursion::Stop)
}

/// The rule keeps as many rows as one window looks ahead. Two windows look further, and a frame
/// with a huge offset overflows the count.
pub(crate) fn misleads_window_limit(plan: &Plan) -> Result<bool> {
    let is_far = |end: &WindowFrameBound| match end {
        WindowFrameBound::Following(ScalarValue::UInt64(Some(rows))) => *rows > u32::MAX.into(),
        _ => false,
    };
    let mut windows = 0;
    plan.exists(|node| {
        let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() else {
            return Ok(false);
        };
        windows += 1;
        let mut frames = window.window_expr().iter().map(|it| it.get_window_frame());
        Ok(windows > 1 || frames.any(|frame| is_far(&frame.end_bound)))
    })
}
