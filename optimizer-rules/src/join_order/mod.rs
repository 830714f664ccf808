//! Orders joins by cost and chooses their build sides.
//!
//! ```text
//! SELECT ... FROM lineitem, orders, customer
//! WHERE l_orderkey = o_orderkey AND o_custkey = c_custkey AND c_name = 'x'
//!
//! as written                     after
//!   HashJoin                       HashJoin
//!     HashJoin                       HashJoin
//!       lineitem                       customer, c_name = 'x'
//!       orders                         orders
//!     customer, c_name = 'x'         lineitem
//! ```
//!
//! Inner, semi and anti joins that touch form one graph, which is planned
//! afresh. The cost counts on each build side's keys filtering the scans of the
//! probe side, so plans start from the most selective filters. Other joins keep
//! their place, and only their sides may be swapped.

mod build;
mod graph;
mod search;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::HashJoinExec;

use graph::Graph;
pub(crate) use graph::{map_columns, must_stay};

use self::build::partition_mode;
use crate::Options;
use crate::estimate::{Estimate, cost_of_join};
use crate::join_view::JoinView;
use crate::plan_tree::{Plan, reads_our_tables};

pub(crate) fn order_joins(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let applies = Options::of(config).join_order
        && config.optimizer.join_reordering
        && reads_our_tables(&plan)?
        && !plan.exists(|node| Ok(node.boundedness().is_unbounded()))?;
    if applies {
        reorder(plan, config)
    } else {
        Ok(plan)
    }
}

fn reorder(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    if let Some(graph) = Graph::of(&plan, |input| reorder(input, config))? {
        let rebuilt = build::plan_of(&graph, &search::best_tree(&graph), &plan.schema(), config)?;
        // A projection inside the graph can have added field metadata, which the new plan lacks.
        if rebuilt.schema() == plan.schema() {
            return Ok(rebuilt);
        }
    }
    let plan = plan
        .map_children(|input| reorder(input, config).map(Transformed::yes))?
        .data;
    choose_sides(plan, config)
}

fn choose_sides(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let (Some(join), Some(view)) = (plan.downcast_ref::<HashJoinExec>(), JoinView::of(&plan))
    else {
        return Ok(plan);
    };
    // NOT IN works only with the whole outer side in one hash table.
    if join.null_aware || !join.join_type().supports_swap() {
        return Ok(plan);
    }
    let (left, right) = (Estimate::of(view.left), Estimate::of(view.right));
    let keys = view.key_values(&left, &right);
    let flipped: Vec<_> = keys.iter().map(|&(a, b)| (b, a)).collect();
    let (left, right) = ((left.rows, left.cost), (right.rows, right.cost));
    let kept = cost_of_join(left, right, &keys, view.join_type, 0.0);
    let swapped = cost_of_join(right, left, &flipped, view.join_type.swap(), 0.0);
    if swapped.total() < kept.total() {
        return join.swap_inputs(partition_mode(right.0, left.0, config));
    }
    join.builder()
        .with_partition_mode(partition_mode(left.0, right.0, config))
        .build_exec()
}
