//! Makes one operator of an aggregate's two stages, unless its hash partitioning is used above.
//!
//! ```text
//! before                         after
//!   Aggregate, final               Aggregate, fused
//!     Repartition: Hash(kind)        events
//!       Aggregate, partial
//!         events
//! ```

use datafusion::common::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::InterleaveExec;
use datafusion::physical_plan::{Distribution, ExecutionPlanProperties};
use nearside_operators::{FusedAggregateExec, Plan, with_inputs};

/// What the operators above need of some rows.
#[derive(Clone, Copy, Default)]
struct Needs {
    /// That each is in the partition that its hash says.
    partitioning: bool,
    /// Any so many of them.
    limit: Option<usize>,
}

pub(crate) fn fuse_aggregates(plan: &Plan) -> Result<Plan> {
    fuse(plan, Needs::default())
}

fn fuse(plan: &Plan, needs: Needs) -> Result<Plan> {
    let fused = match needs.partitioning {
        true => None,
        false => FusedAggregateExec::of(plan, needs.limit),
    };
    let plan = fused.as_ref().unwrap_or(plan);
    let (mut inputs, mut is_changed) = (vec![], false);
    for (at, input) in plan.children().into_iter().enumerate() {
        let needs = Needs {
            partitioning: needs_partitioning(plan, at, needs.partitioning),
            limit: limit_below(plan, needs.limit),
        };
        let new = fuse(input, needs)?;
        is_changed |= !Plan::ptr_eq(&new, input);
        inputs.push(new);
    }
    match is_changed {
        true => with_inputs(plan, inputs),
        false => Ok(plan.clone()),
    }
}

/// Whether `plan`, or an operator above it, relies on the hash partitioning of an `input`.
pub fn needs_partitioning(plan: &Plan, input: usize, is_needed_above: bool) -> bool {
    match plan
        .input_distribution_requirements()
        .child_distribution(input)
    {
        Some(Distribution::SinglePartition) => false,
        Some(Distribution::UnspecifiedDistribution) => {
            let is_exchange = plan.is::<RepartitionExec>() || plan.is::<CoalescePartitionsExec>();
            let has_partitions = plan.output_partitioning().partition_count() > 1;
            plan.is::<InterleaveExec>() || (is_needed_above && has_partitions && !is_exchange)
        }
        _ => true,
    }
}

fn limit_below(plan: &Plan, above: Option<usize>) -> Option<usize> {
    if let Some(limit) = plan.downcast_ref::<GlobalLimitExec>() {
        return limit.fetch()?.checked_add(limit.skip());
    }
    let keeps_rows = plan.is::<LocalLimitExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<ProjectionExec>();
    plan.fetch().or(above).filter(|_| keeps_rows)
}
