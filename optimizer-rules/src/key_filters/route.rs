//! Follows a join key down a plan, by column position, to the scans that yield it.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{JoinSide, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::buffer::BufferExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use nearside_operators::{Barrier, CompactStrings, PassThrough};
use nearside_physical_plans::{KeyCollector, KeySlot, ScanSource, keeps_key_values};

use crate::join_view::JoinView;
use crate::legality::legality;
use crate::plan_tree::{Plan, with_child};

/// `plan` with the filter of `slot` on every scan column that `key` may be filtered through.
/// `None` if there is none.
pub(super) fn route(
    plan: &Plan,
    key: &Arc<dyn PhysicalExpr>,
    slot: &Arc<KeySlot>,
) -> Result<Option<Plan>> {
    match column_of(key, &plan.schema()) {
        Some(column) => route_column(plan, column, slot),
        None => Ok(None),
    }
}

fn route_column(plan: &Plan, column: usize, slot: &Arc<KeySlot>) -> Result<Option<Plan>> {
    // Filtering below a limit would let other rows in.
    if plan.fetch().is_some() {
        return Ok(None);
    }
    if let Some(scan) = ScanSource::with_key_filter(plan.as_ref(), column, slot) {
        return Ok(Some(scan));
    }
    let mut routed = None;
    for (child, column) in origins(plan, column).unwrap_or_default() {
        let current = routed.as_ref().unwrap_or(plan);
        if let Some(input) = route_column(current.children()[child], column, slot)? {
            routed = Some(with_child(current, child, input)?);
        }
    }
    Ok(routed)
}

/// The children and their columns to which a filter on `column` of `plan` may move.
fn origins(plan: &Plan, column: usize) -> Option<Vec<(usize, usize)>> {
    if let Some(join) = JoinView::of(plan) {
        return join_origins(&join, column);
    }
    if plan.is::<UnionExec>() || plan.is::<InterleaveExec>() {
        return Some(
            (0..plan.children().len())
                .map(|child| (child, column))
                .collect(),
        );
    }

    let input = plan.children().first()?.schema();
    let partitioned_by = |windows: &[Arc<dyn WindowExpr>]| {
        let is_column = |key: &Arc<dyn PhysicalExpr>| {
            key.downcast_ref::<Column>()
                .is_some_and(|c| c.index() == column)
        };
        windows
            .iter()
            .all(|window| window.partition_by().iter().any(is_column))
            .then_some(column)
    };
    let origin = if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        column_of(&projection.expr()[column].expr, &input)?
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        filter
            .projection()
            .as_ref()
            .map_or(column, |projection| projection[column])
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        // Whole groups go or stay. A rollup's totals and a top-k's members depend on the others.
        let grouping = aggregate.group_expr();
        (!grouping.has_grouping_set() && aggregate.limit_options().is_none()).then_some(())?;
        column_of(&grouping.expr().get(column)?.0, &input)?
    } else if let Some(window) = plan.downcast_ref::<WindowAggExec>() {
        partitioned_by(window.window_expr())?
    } else if let Some(window) = plan.downcast_ref::<BoundedWindowAggExec>() {
        partitioned_by(window.window_expr())?
    } else {
        let keeps_rows = plan.is::<RepartitionExec>()
            || plan.is::<CoalescePartitionsExec>()
            || plan.is::<SortExec>()
            || plan.is::<SortPreservingMergeExec>()
            || plan.is::<CooperativeExec>()
            || plan.is::<BufferExec>()
            || plan.is::<PassThrough<Barrier>>()
            || plan.is::<PassThrough<CompactStrings>>()
            || plan.is::<PassThrough<KeyCollector>>();
        keeps_rows.then_some(column)?
    };
    Some(vec![(0, origin)])
}

fn join_origins(join: &JoinView<'_>, column: usize) -> Option<Vec<(usize, usize)>> {
    let output = join.outputs().swap_remove(column);
    let allowed = |side| legality(join.join_type, join.null_aware, side);
    allowed(output.side).may_filter_early.then_some(())?;

    let own = usize::from(output.side == JoinSide::Right);
    let mut origins = vec![(own, output.index)];
    // Rows of the other side with such a key could only match rows that are being dropped.
    // Under an outer or anti join their absence would make rows appear, if only until the filter's own join.
    if allowed(output.side).may_drop_unmatched && allowed(output.side.negate()).may_drop_unmatched {
        for (left, right) in join.on {
            let columns = [
                column_of(left, &join.left.schema()),
                column_of(right, &join.right.schema()),
            ];
            if columns[own] == Some(output.index) {
                origins.extend(columns[1 - own].map(|partner| (1 - own, partner)));
            }
        }
    }
    origins.dedup();
    Some(origins)
}

/// The column whose values `expr` yields unchanged.
fn column_of(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else {
        return expr.downcast_ref::<Column>().map(Column::index);
    };
    keeps_key_values(&cast.expr().data_type(schema).ok()?, cast.cast_type()).then_some(())?;
    column_of(cast.expr(), schema)
}
