//! Walks one stage of a staged plan, down to the exchanges that feed it.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_distributed::NetworkBoundaryExt;
use nearside_operators::Plan;

/// Those of the stage that ends in `plan`, with its exchanges.
pub(super) fn operators_of(plan: &Plan) -> Vec<&Plan> {
    let mut operators = vec![plan];
    if !plan.is_network_boundary() {
        operators.extend(plan.children().into_iter().flat_map(operators_of));
    }
    operators
}

/// Replaces operators of the stage that ends in `plan`, from the top down.
pub(super) fn rewrite_stage(
    plan: Plan,
    replacement: impl Fn(&Plan) -> Result<Option<Plan>>,
) -> Result<Plan> {
    let rewritten = plan.transform_down(|node| {
        if node.is_network_boundary() {
            return Ok(Transformed::new(node, false, TreeNodeRecursion::Jump));
        }
        Ok(replacement(&node)?.map_or(Transformed::no(node), Transformed::yes))
    });
    Ok(rewritten?.data)
}
