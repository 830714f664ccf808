//! Puts a barrier where DataFusion would carry a fact about rows past an operator that ends it.
//!
//! It drops a sort, or groups in one pass, by what it takes for constant or ordered. But an outer
//! join and a grouping set put NULL into a constant, a union loses the order of a sort that is moved
//! below it, and a join repeats the order of its build side for each row of the other. And a
//! projection hands the uniqueness of a grouping key to whichever column takes its position.
//!
//! ```text
//! before                            after
//!   Sort: flag                        Sort: flag
//!     HashJoin: Left                    HashJoin: Left
//!       users                             users
//!       Projection: id, 1 AS flag         Barrier
//!                                           Projection: id, 1 AS flag
//! ```

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use nearside_operators::{Barrier, PassThrough};

use crate::join_view::JoinView;
use crate::plan_tree::Plan;

pub(crate) fn place_barriers(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    // A false unique key does harm only where one order may be taken for another.
    let hides_keys = orders_in(&plan) > 1;
    let plan = plan.transform_up(|node| {
        let aggregate = node.downcast_ref::<AggregateExec>();
        let has_sets = aggregate.is_some_and(|it| it.group_expr().groups().len() > 1);
        if has_sets || node.is::<UnionExec>() || (hides_keys && makes_unique_key(&node)) {
            return Ok(Transformed::yes(PassThrough::over(node, Barrier)));
        }
        let mut hidden = inputs_to_hide(&node).into_iter();
        node.map_children(|input| {
            Ok(match hidden.next() {
                Some(true) => Transformed::yes(PassThrough::over(input, Barrier)),
                _ => Transformed::no(input),
            })
        })
    });
    Ok(plan?.data)
}

/// How many operators give an order or need one.
fn orders_in(plan: &Plan) -> usize {
    let is_window = plan.is::<BoundedWindowAggExec>() || plan.is::<WindowAggExec>();
    let is_ordered_aggregate =
        plan.is::<AggregateExec>() && plan.required_input_ordering().iter().any(Option::is_some);
    let below = plan.children().into_iter().map(orders_in).sum::<usize>();
    below + usize::from(plan.is::<SortExec>() || is_window || is_ordered_aggregate)
}

fn makes_unique_key(plan: &Plan) -> bool {
    match plan.downcast_ref::<AggregateExec>() {
        Some(aggregate) => aggregate.mode().output_mode() == AggregateOutputMode::Final,
        None => {
            plan.children().is_empty() && !plan.equivalence_properties().constraints().is_empty()
        }
    }
}

/// For the left and the right side of a join.
fn inputs_to_hide(plan: &Plan) -> [bool; 2] {
    let merge_join = plan.downcast_ref::<SortMergeJoinExec>();
    let (left, right, join_type) = match (JoinView::of(plan), merge_join) {
        (Some(join), _) => (join.left, join.right, join.join_type),
        (_, Some(join)) => (join.left(), join.right(), join.join_type()),
        _ => return [false; 2],
    };
    let pads_right = matches!(join_type, JoinType::Left | JoinType::Full);
    [
        has_constants(left) || will_be_ordered(left),
        has_constants(right) || (pads_right && will_be_ordered(right)),
    ]
}

/// Or an equality with an expression. Two equal columns are still equal when both are NULL.
///
/// Even an inner join keeps a constant only while the operator below it has the literal, so a
/// later rule may lose a fact for which a sort has been dropped.
fn has_constants(plan: &Plan) -> bool {
    let facts = plan.equivalence_properties();
    let mut members = facts.eq_group().iter().flat_map(|class| class.iter());
    !facts.constants().is_empty() || members.any(|member| !member.is::<Column>())
}

/// The sort that a window needs has not been placed yet.
fn will_be_ordered(plan: &Plan) -> bool {
    let needs = plan.required_input_ordering().into_iter();
    let mut inputs = plan
        .children()
        .into_iter()
        .zip(plan.maintains_input_order())
        .zip(needs);
    plan.output_ordering().is_some()
        || inputs
            .any(|((input, keeps), needs)| keeps && (needs.is_some() || will_be_ordered(input)))
}
