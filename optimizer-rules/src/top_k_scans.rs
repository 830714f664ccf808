//! Tells a scan of the sort with a limit above it, if the first key is one of its columns.
//!
//! ```text
//! SELECT * FROM events ORDER BY ts DESC LIMIT 10
//!
//! before                      after
//!   Sort: ts DESC, fetch=10     Sort: ts DESC, fetch=10
//!     events                      events, top_k=[ts DESC, rows=10]
//! ```

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, Result};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use nearside_operators::{Barrier, PassThrough};
use nearside_physical_plans::{CANONICAL_FLOATS, ScanSource, TopK};

use crate::join_view::JoinView;
use crate::legality::legality;
use crate::plan_tree::{Plan, with_child};

pub(crate) fn bound_scans(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    Ok(visit(plan, None)?.data)
}

/// `merged` is the limit of a merge above that takes the first rows of all partitions together.
fn visit(plan: Plan, merged: Option<usize>) -> Result<Transformed<Plan>> {
    let below = if plan.is::<SortPreservingMergeExec>() {
        plan.fetch()
    } else if plan.is::<ProjectionExec>()
        || plan.is::<UnionExec>()
        || plan.is::<PassThrough<Barrier>>()
    {
        merged
    } else {
        None
    };
    let visited = plan.map_children(|input| visit(input, below))?;
    Ok(match bounded(&visited.data, merged)? {
        Some(plan) => Transformed::yes(plan),
        None => visited,
    })
}

fn bounded(plan: &Plan, merged: Option<usize>) -> Result<Option<Plan>> {
    let Some(sort) = plan.downcast_ref::<SortExec>() else {
        return Ok(None);
    };
    // One partition's rows displace another's only if no more than the limit are wanted of all.
    let is_one_limit = plan.output_partitioning().partition_count() == 1
        || merged.is_some_and(|rows| Some(rows) <= plan.fetch());
    let key = Key::of(&sort.expr().first().expr).filter(|_| is_one_limit);
    let Some((key, top_k)) = key.zip(TopK::of(sort)) else {
        return Ok(None);
    };
    let input = route(sort.input(), key, &top_k)?;
    input.map(|input| with_child(plan, 0, input)).transpose()
}

/// The column that the sort's first key comes from.
#[derive(Clone, Copy)]
struct Key {
    column: usize,
    /// Otherwise floats are sorted by their bits, and some NaNs come first.
    is_canonical: bool,
}

impl Key {
    fn of(expr: &Arc<dyn PhysicalExpr>) -> Option<Self> {
        let (operand, is_canonical) = match expr.downcast_ref::<ScalarFunctionExpr>() {
            Some(call) if call.name() == CANONICAL_FLOATS => (call.args().first()?, true),
            _ => (expr, false),
        };
        let column = operand.downcast_ref::<Column>()?.index();
        Some(Self {
            column,
            is_canonical,
        })
    }
}

/// `plan` with `top_k` on each scan that `key` comes from. `None` if there is none.
fn route(plan: &Plan, key: Key, top_k: &TopK) -> Result<Option<Plan>> {
    let is_float = plan.schema().field(key.column).data_type().is_floating();
    // Dropping rows below a limit would let others in.
    if plan.fetch().is_some() {
        return Ok(None);
    } else if plan.children().is_empty() && (key.is_canonical || !is_float) {
        return Ok(ScanSource::with_top_k(plan.as_ref(), key.column, top_k));
    }
    let drops_rows = plan.is::<FilterExec>() || JoinView::of(plan).is_some();
    let top_k = match drops_rows {
        true => top_k.past_filter(),
        false => top_k.clone(),
    };
    let mut routed = None;
    for (child, key) in origins(plan, key).unwrap_or_default() {
        let current = routed.as_ref().unwrap_or(plan);
        if let Some(input) = route(current.children()[child], key, &top_k)? {
            routed = Some(with_child(current, child, input)?);
        }
    }
    Ok(routed)
}

/// The children that `key` comes from, and from which a row may be taken without changing others.
fn origins(plan: &Plan, key: Key) -> Option<Vec<(usize, Key)>> {
    let at = |column| Key { column, ..key };
    if let Some(join) = JoinView::of(plan) {
        let output = join.outputs().swap_remove(key.column);
        let allowed = legality(join.join_type, join.null_aware, output.side);
        let child = usize::from(output.side == JoinSide::Right);
        return (allowed.may_filter_early).then(|| vec![(child, at(output.index))]);
    }
    let key = if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let mut below = Key::of(&projection.expr()[key.column].expr)?;
        below.is_canonical |= key.is_canonical;
        below
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        (filter.projection().as_ref()).map_or(key, |projection| at(projection[key.column]))
    } else {
        let keeps_rows = plan.is::<RepartitionExec>()
            || plan.is::<CoalescePartitionsExec>()
            || plan.is::<CooperativeExec>()
            || plan.is::<UnionExec>()
            || plan.is::<PassThrough<Barrier>>();
        keeps_rows.then_some(key)?
    };
    let children = 0..plan.children().len();
    Some(children.map(|child| (child, key)).collect())
}
