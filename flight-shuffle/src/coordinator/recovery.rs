//! What of a plan's work still counts when a worker is lost, and how that worker's tasks divide.
//!
//! An operator that is not named here is taken for one that gives other rows in every run.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion_distributed::{
    DistributedExec, DistributedLeafExec, NetworkBoundaryExt, NetworkCoalesceExec,
    NetworkShuffleExec,
};
use nearside_operators::{PassThrough, Plan};
use nearside_physical_plans::{KeyCollector, ParsedScan, ShippedScan};

use super::members::Member;
use super::stage_tree::{operators_of, rewrite_stage};
use crate::protocol::Detour;

/// Each piece builds its own copy of the task's broadcast joins.
const MAX_PIECES: usize = 16;

/// Without a limit, they give the same rows for the same rows, in whatever order those come.
const REPEATABLE: [&str; 24] = [
    "AggregateExec",
    "BarrierExec",
    "BroadcastExec",
    "BufferExec",
    "CoalescePartitionsExec",
    "CompactStringsExec",
    "CooperativeExec",
    "CrossJoinExec",
    "FilterExec",
    "HashJoinExec",
    "InterleaveExec",
    "KeyFilterExec",
    "NestedLoopJoinExec",
    "NetworkBroadcastExec",
    "NetworkCoalesceExec",
    "NetworkShuffleExec",
    "NodeResultsExec",
    "ProjectionExec",
    "RepartitionExec",
    "SortExec",
    "SortMergeJoinExec",
    "SortPreservingMergeExec",
    "UnionExec",
    "UnnestExec",
];

#[derive(Debug, Default)]
pub(super) struct Recovery {
    /// The stages whose inputs come out the same in every run. Only for those can one task's
    /// output from before the loss stand beside another's from after it.
    pub(super) resumable: HashSet<u32>,
    /// For each stage, the most pieces that one of its tasks can have.
    divisions: BTreeMap<u32, usize>,
}

impl Recovery {
    /// `None` if nothing of `staged` can be used again.
    pub(super) fn of(logical: &LogicalPlan, staged: &Plan) -> Result<Option<Self>> {
        if !staged.is::<DistributedExec>() || is_volatile(logical)? {
            return Ok(None);
        }
        // A scan in the coordinator's own stage cannot start again.
        let can_restart = |node: &&Plan| !node.children().is_empty() || is_constant(node);
        // Rows that a key filter has dropped must stay unwanted.
        let has_chance_keys = |node: &Plan| {
            let collector = node.downcast_ref::<PassThrough<KeyCollector>>();
            Ok(collector.is_some_and(|it| !it.stage().is_for_own_task()) && !is_repeatable(node))
        };
        if !operators_of(staged).iter().all(can_restart) || staged.exists(has_chance_keys)? {
            return Ok(None);
        }
        let mut recovery = Self::default();
        staged.apply(|node| {
            if let Some(stage) = node.as_network_boundary().map(|it| it.input_stage())
                && let Some(plan) = stage.local_plan()
            {
                let (number, operators) = (stage.num() as u32, operators_of(plan));
                let mut inputs = operators.iter().filter(|node| node.is_network_boundary());
                if inputs.all(|input| is_repeatable(input)) {
                    recovery.resumable.insert(number);
                }
                // Pieces are to a stage as more tasks are, but their rows are not merged in order.
                if stage.task_count() > 1 && plan.output_ordering().is_none() {
                    let most = operators.into_iter().map(most_pieces).min();
                    recovery.divisions.insert(number, most.unwrap_or(1));
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Some(recovery))
    }

    /// Pieces that `earlier` gave to one of the `survivors` stay where they are.
    pub(super) fn detour(&self, earlier: &Detour, survivors: &[Member]) -> Detour {
        let survivors: Vec<String> = survivors.iter().map(|it| it.url.to_string()).collect();
        let mut detour = earlier.clone();
        if detour.stand_ins.is_empty() {
            detour.stand_ins = survivors.clone();
            let pieces =
                |(&stage, &most): (&u32, &usize)| (stage, most.min(survivors.len()) as u32);
            detour.pieces = self.divisions.iter().map(pieces).collect();
        }
        let vacant = (detour.stand_ins.iter_mut()).filter(|url| !survivors.contains(url));
        for (seat, survivor) in vacant.zip(survivors.iter().cycle()) {
            seat.clone_from(survivor);
        }
        Detour {
            round: earlier.round + 1,
            survivors,
            ..detour
        }
    }
}

/// `staged` with the coordinator's own operators as they were before they ran.
pub(super) fn restarted(staged: Plan) -> Result<Plan> {
    rewrite_stage(staged, |node| node.clone().reset_state().map(Some))
}

fn is_volatile(logical: &LogicalPlan) -> Result<bool> {
    let mut found = false;
    logical.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            found |= expr.is_volatile();
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(found)
}

fn is_constant(node: &Plan) -> bool {
    let source = node
        .downcast_ref::<DataSourceExec>()
        .map(DataSourceExec::data_source);
    source.is_some_and(|source| source.is::<MemorySourceConfig>())
        || node.is::<EmptyExec>()
        || node.is::<PlaceholderRowExec>()
}

/// One of `count` scans that together read what `scan` does. `None` for another operator.
pub(super) fn piece_of(scan: &Plan, index: usize, count: usize) -> Option<Plan> {
    match scan.downcast_ref::<ParsedScan>() {
        Some(scan) => Some(Arc::new(scan.piece(index, count))),
        None => Some(Arc::new(
            scan.downcast_ref::<ShippedScan>()?.piece(index, count),
        )),
    }
}

/// Whether `node` is a leaf that is divided between tasks, with no limit, into such shares.
fn has_shares(node: &Plan, is_share: impl Fn(&Plan) -> bool) -> bool {
    let leaf = node.downcast_ref::<DistributedLeafExec>();
    leaf.is_some_and(|it| it.original().fetch().is_none() && it.variants().iter().all(is_share))
}

fn is_unlimited_scan(node: &Plan) -> bool {
    has_shares(node, |share| {
        let parsed = share.downcast_ref::<ParsedScan>();
        share.is::<ShippedScan>() || parsed.is_some_and(|scan| !scan.has_limit())
    })
}

fn is_repeatable(plan: &Plan) -> bool {
    if plan.children().is_empty() {
        return is_unlimited_scan(plan) || is_constant(plan) || has_shares(plan, is_constant);
    }
    // Partial states may differ, as they add up to the same.
    let is_exact = |aggregate: &AggregateExec| {
        aggregate.limit_options().is_none()
            && (aggregate.mode().output_mode() == AggregateOutputMode::Partial
                || aggregate.aggr_expr().iter().all(|it| ignores_order(it)))
    };
    REPEATABLE.contains(&plan.name())
        && plan.fetch().is_none()
        && plan.downcast_ref::<AggregateExec>().is_none_or(is_exact)
        && plan.children().into_iter().all(is_repeatable)
}

fn ignores_order(aggregate: &AggregateFunctionExpr) -> bool {
    match aggregate.fun().name() {
        "count" | "min" | "max" | "bool_and" | "bool_or" | "bit_and" | "bit_or" | "bit_xor" => true,
        "sum" | "avg" => !aggregate.field().data_type().is_floating(),
        _ => false,
    }
}

fn most_pieces(node: &Plan) -> usize {
    if node.is::<NetworkShuffleExec>() {
        return MAX_PIECES.min(node.output_partitioning().partition_count());
    }
    let divides = REPEATABLE.contains(&node.name())
        && node.fetch().is_none()
        && !node.is::<NetworkCoalesceExec>();
    match divides || is_unlimited_scan(node) {
        true => MAX_PIECES,
        false => 1,
    }
}
