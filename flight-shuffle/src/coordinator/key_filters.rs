//! Decides where a join's keys are collected in a plan for workers.

use std::collections::HashSet;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion_distributed::{DistributedLeafExec, NetworkBoundaryExt, NetworkBroadcastExec};
use nearside_operators::{PassThrough, Plan, rewrite_up, with_inputs};
use nearside_physical_plans::{KeyCollector, KeySource, ShippedScan};

use super::stage_tree::{operators_of, rewrite_stage};

/// Has keys collected where their rows are made. Above the merge, a build side
/// would pass through one task on its way to all.
pub(super) fn collect_before_merging(plan: Plan) -> Result<Plan> {
    rewrite_up(plan, |node| match node.children()[..] {
        [merge] if node.is::<PassThrough<KeyCollector>>() && is_merge(merge) => {
            let collected = with_inputs(node, vec![merge.children()[0].clone()])?;
            with_inputs(merge, vec![collected]).map(Some)
        }
        _ => Ok(None),
    })
}

/// Every task of a broadcast join gets all the keys. So it makes its own filter, unless a scan of
/// another stage needs that too.
pub(super) fn collect_after_broadcasts(staged: Plan) -> Result<Plan> {
    let (mut seen, mut in_several) = (HashSet::new(), HashSet::new());
    staged.apply(|node| {
        let slots = input_stage(node).map(awaited_in).unwrap_or_default();
        in_several.extend(slots.into_iter().filter(|&slot| !seen.insert(slot)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    rewrite_up(staged, |exchange| {
        let Some(stage) = input_stage(exchange) else {
            return Ok(None);
        };
        let own = &awaited_in(stage) - &in_several;
        let moved = rewrite_stage(stage.clone(), |node| collected_above(node, &own))?;
        let is_changed = !Plan::ptr_eq(&moved, stage);
        is_changed
            .then(|| with_inputs(exchange, vec![moved]))
            .transpose()
    })
}

fn is_merge(plan: &Plan) -> bool {
    plan.is::<CoalescePartitionsExec>() && plan.fetch().is_none()
}

fn input_stage(exchange: &Plan) -> Option<&Plan> {
    exchange.as_network_boundary()?.input_stage().local_plan()
}

/// The slots at which the scans of one stage wait.
fn awaited_in(stage: &Plan) -> HashSet<usize> {
    let leaves = operators_of(stage).into_iter();
    let scans = leaves.filter_map(|node| {
        let leaf = node.downcast_ref::<DistributedLeafExec>()?;
        leaf.variants().first()?.downcast_ref::<ShippedScan>()
    });
    let slots = scans.flat_map(ShippedScan::slots);
    slots.map(|slot| slot.number()).collect()
}

/// The `merge` of a broadcast, with the keys for `slots` collected above it and not below.
fn collected_above(merge: &Plan, slots: &HashSet<usize>) -> Result<Option<Plan>> {
    let only_input = |plan: &Plan| match plan.children()[..] {
        [input] => Some(input.clone()),
        _ => None,
    };
    let find = || {
        let exchange = only_input(merge).filter(|it| it.is::<NetworkBroadcastExec>())?;
        let broadcast = only_input(&exchange).filter(|_| is_merge(merge))?;
        Some((only_input(&broadcast)?, broadcast, exchange))
    };
    let Some((collector, broadcast, exchange)) = find() else {
        return Ok(None);
    };
    let Some(keys) = collector.downcast_ref::<PassThrough<KeyCollector>>() else {
        return Ok(None);
    };
    let is_own = |source: &KeySource| slots.contains(&source.slot.number());
    let (own, sent): (Vec<_>, Vec<_>) = keys.stage().sources().iter().cloned().partition(is_own);
    if own.is_empty() {
        return Ok(None);
    }
    let mut rows = collector.children()[0].clone();
    if !sent.is_empty() {
        rows = PassThrough::over(rows, KeyCollector::new(sent));
    }
    for above in [&broadcast, &exchange, merge] {
        rows = with_inputs(above, vec![rows])?;
    }
    Ok(Some(PassThrough::over(
        rows,
        KeyCollector::for_own_task(own),
    )))
}
