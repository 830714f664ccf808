//! Puts our window in the place of DataFusion's, and drops its sort unless something above relies on the order.
//!
//! ```text
//! before                       after
//!   Window: lag                  Window: mode=Hashed, lag
//!     Sort: account, time          Repartition: account
//!       Repartition: account
//! ```

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};

use super::exec::{Mode, WindowExec};
use super::rank_filter::place_top_k;
use super::spec::Window;
use super::top_k::PartitionTopK;
use crate::{PassThrough, Plan, with_inputs};

/// Gives a finished plan our windows and their top-k. A stage is a part of a query, whose
/// partitions the next stage may merge by their order.
pub fn place_windows(plan: Plan, is_stage: bool) -> Result<Plan> {
    if !plan.exists(|node| Ok(is_window(node)))? {
        return Ok(plan);
    }
    let needs_order = is_stage || may_be_ordered(&plan);
    placed(&place_top_k(plan)?, needs_order)
}

/// For how many operators `operator` stands, of the plan that [`place_windows`] was given.
pub fn operators_planned(operator: &Plan) -> usize {
    match operator.downcast_ref::<WindowExec>().map(|it| it.mode) {
        Some(Mode::Hashed { replaces_sort }) => 1 + usize::from(replaces_sort),
        _ => usize::from(!operator.is::<PassThrough<PartitionTopK>>()),
    }
}

/// A query with `ORDER BY` ends in one partition, but may have no sort of its own.
fn may_be_ordered(query: &Plan) -> bool {
    query.output_partitioning().partition_count() == 1
}

fn placed(plan: &Plan, needs_order: bool) -> Result<Plan> {
    let inputs = plan.children();
    if let Some(window) = Window::of(plan)
        && !inputs[0].boundedness().is_unbounded()
    {
        let is_cut = sorted_input(inputs[0]);
        // Where a `LIMIT` has moved below the window, only the first rows of its output are right.
        let can_hash = !window.partition_by.is_empty() && window.has_plain_keys();
        if !needs_order && is_cut == Some(false) && can_hash {
            let unsorted = without_sort(inputs[0]);
            let replaces_sort = !Arc::ptr_eq(unsorted, inputs[0]);
            let (mode, input) = (Mode::Hashed { replaces_sort }, placed(unsorted, false)?);
            return Ok(WindowExec::in_place_of(plan, window, mode, input));
        }
        // Rows that are in order by themselves may be wanted one by one, as below a `LIMIT`.
        if is_cut.is_some() || plan.is::<WindowAggExec>() || !window.streams() {
            let input = placed(inputs[0], true)?;
            return Ok(WindowExec::in_place_of(plan, window, Mode::Sorted, input));
        }
    }
    let new = (inputs.iter().enumerate())
        .map(|(at, input)| placed(input, relies_on_order(plan, at, needs_order)))
        .collect::<Result<Vec<_>>>()?;
    let is_same = (new.iter().zip(inputs)).all(|(new, old)| Arc::ptr_eq(new, old));
    match is_same {
        true => Ok(plan.clone()),
        false => with_inputs(plan, new),
    }
}

fn is_window(plan: &Plan) -> bool {
    plan.is::<BoundedWindowAggExec>() || plan.is::<WindowAggExec>()
}

/// Whether a limit cuts the rows, or `None` if they do not come from a sort.
fn sorted_input(plan: &Plan) -> Option<bool> {
    let is_cut = plan.fetch().is_some();
    if plan.is::<SortExec>() {
        return Some(is_cut);
    }
    let passes =
        is_window(plan) || plan.is::<ProjectionExec>() || plan.is::<SortPreservingMergeExec>();
    passes.then_some(())?;
    Some(sorted_input(plan.children()[0])? || is_cut)
}

fn without_sort(plan: &Plan) -> &Plan {
    let partitions = |plan: &Plan| plan.output_partitioning().partition_count();
    match plan.downcast_ref::<SortExec>() {
        Some(sort) if partitions(sort.input()) == partitions(plan) => sort.input(),
        _ => plan,
    }
}

/// Whether the order of `plan`'s input `at` must stay, given whether its own must.
fn relies_on_order(plan: &Plan, at: usize, needs_order: bool) -> bool {
    if plan.is::<AnalyzeExec>() {
        return may_be_ordered(plan.children()[at]);
    }
    // These two use an order if there is one, and look again when they get a new input.
    if plan.is::<SortExec>() {
        return false;
    }
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let is_streaming = *aggregate.input_order_mode() != InputOrderMode::Linear;
        return (is_streaming && needs_order)
            || (aggregate.aggr_expr().iter()).any(|call| !call.order_bys().is_empty());
    }
    let passes_order =
        plan.output_ordering().is_some() || plan.maintains_input_order().get(at) == Some(&true);
    let counts_rows = plan.fetch().is_some() || plan.is::<GlobalLimitExec>() || is_window(plan);
    (passes_order && (needs_order || counts_rows))
        || matches!(plan.required_input_ordering().get(at), Some(Some(_)))
}
