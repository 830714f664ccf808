//! Spreads the rows of a join's most frequent key, which would all go to one thread of one worker.
//!
//! ```text
//! before                          after
//!   HashJoin on key                 HashJoin on key, salt
//!     Repartition: key                Repartition: key, salt
//!       users                           Salt: that key's rows, repeated for each salt
//!     Repartition: key                    users
//!       clicks                        Repartition: key, salt
//!                                       Salt: that key's rows, with the salts in turn
//!                                         clicks
//! ```
//!
//! The join gives the same rows whichever key is taken, so a sample may choose it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use futures::future::join_all;
use nearside_operators::Plan;
use nearside_physical_plans::{PlannedScan, ScanSource, Spread, needs_partitioning};

use crate::operators::{Salt, SaltExec};

/// A key is spread if it has half of a worker's even share of the rows, and this share of them all.
const MIN_SHARE: f64 = 0.05;
/// The build side's rows of the key are repeated, so they must be few.
const MAX_BUILD_SHARE: f64 = 0.001;
/// A hash deals the salts to the partitions, and it takes several for each to come out even.
const SALTS_PER_PARTITION: usize = 8;

/// A join whose probe rows may go to any partition that has their matches.
struct Candidate<'a> {
    join: &'a HashJoinExec,
    /// Of the build side and of the probe side.
    keys: [&'a Column; 2],
}

impl<'a> Candidate<'a> {
    fn of(plan: &'a Plan) -> Option<Self> {
        use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
        let join = plan.downcast_ref::<HashJoinExec>()?;
        // One of several keys says little of them together.
        let [(build, probe)] = join.on() else {
            return None;
        };
        let is_shuffled = |side: &Plan| {
            let shuffle = side.downcast_ref::<RepartitionExec>();
            let is_hashed = matches!(side.output_partitioning(), Partitioning::Hash(..));
            is_hashed && shuffle.is_some_and(|shuffle| !shuffle.preserve_order())
        };
        let fits = matches!(
            join.join_type(),
            Inner | Right | RightSemi | RightAnti | RightMark
        ) && *join.partition_mode() == PartitionMode::Partitioned
            && !join.null_aware
            && is_shuffled(join.left())
            && is_shuffled(join.right())
            && build.data_type(&join.left().schema()).ok()?
                == probe.data_type(&join.right().schema()).ok()?;
        let keys = [build.downcast_ref()?, probe.downcast_ref()?];
        fits.then_some(Self { join, keys })
    }

    async fn hot_hash(&self, tasks: usize, ask_node: bool) -> Option<u64> {
        let share = |spread: &Spread| spread.top_rows as f64 / spread.rows.max(1) as f64;
        let probe = sample(self.join.right(), self.keys[1], ask_node).await?;
        (share(&probe) >= MIN_SHARE.max(0.5 / tasks as f64)).then_some(())?;
        let build = sample(self.join.left(), self.keys[0], ask_node).await?;
        (build.top_rows <= 1 || share(&build) <= MAX_BUILD_SHARE).then_some(probe.top_hash)
    }

    fn salted(&self, hash: u64, tasks: usize) -> Result<Plan> {
        let join = self.join;
        let partitions = join.right().output_partitioning().partition_count();
        let side = |shuffle: &Plan, key: &Column, repeats: bool| {
            let salt = Salt {
                key: key.index() as u32,
                hash,
                count: (tasks * partitions * SALTS_PER_PARTITION) as u32,
                repeats,
            };
            let width = shuffle.schema().fields().len();
            let column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(SaltExec::COLUMN, width));
            let by = Partitioning::Hash(vec![Arc::new(key.clone()), column.clone()], partitions);
            let salted = SaltExec::over(shuffle.children()[0].clone(), salt)?;
            let shuffle: Plan = Arc::new(RepartitionExec::try_new(salted, by)?);
            Result::<_>::Ok((shuffle, column))
        };
        let (build, build_salt) = side(join.left(), self.keys[0], true)?;
        let (probe, probe_salt) = side(join.right(), self.keys[1], false)?;
        let on = vec![join.on()[0].clone(), (build_salt, probe_salt)];

        // The salt of the side whose columns come first moves those after it.
        let first = match join.join_type() {
            JoinType::Inner | JoinType::Right => join.left(),
            _ => join.right(),
        };
        let salt_at = first.schema().fields().len();
        let output: Vec<usize> = match &join.projection {
            Some(columns) => columns.to_vec(),
            None => (0..join.schema().fields().len()).collect(),
        };
        let output = output.iter().map(|&at| at + usize::from(at >= salt_at));
        HashJoinExecBuilder::new(build, probe, on, *join.join_type())
            .with_filter(join.filter().cloned())
            .with_projection(Some(output.collect()))
            .with_null_equality(join.null_equality())
            .with_partition_mode(PartitionMode::Partitioned)
            .with_fetch(join.fetch())
            .build_exec()
    }
}

async fn sample(plan: &Plan, key: &Column, ask_node: bool) -> Option<Spread> {
    let (scan, column) = origin(plan, key.name())?;
    scan.sample_spread(column, ask_node).await.ok()?
}

/// The scan that the column `name` seems to come from, and its position there.
fn origin<'a>(plan: &'a Plan, name: &str) -> Option<(&'a PlannedScan, usize)> {
    let column = plan.schema().index_of(name).ok()?;
    if let Some(source) = ScanSource::of(plan.as_ref()) {
        return Some((source.planned(), column));
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let source = projection.expr()[column].expr.downcast_ref::<Column>()?;
        return origin(projection.input(), source.name());
    }
    // A join's probe side is its larger one.
    let mut inputs = plan.children().into_iter().rev();
    (!plan.is::<AggregateExec>()).then_some(())?;
    inputs.find_map(|input| origin(input, name))
}

/// Leaves out the joins above which rows must stay in the partition of their key.
fn candidates<'a>(plan: &'a Plan, is_needed: bool, found: &mut Vec<(&'a Plan, Candidate<'a>)>) {
    found.extend((Candidate::of(plan).filter(|_| !is_needed)).map(|join| (plan, join)));
    for (at, input) in plan.children().into_iter().enumerate() {
        candidates(input, needs_partitioning(plan, at, is_needed), found);
    }
}

/// `plan` is for so many `tasks` in a stage.
pub(super) async fn spread_hot_keys(plan: Plan, tasks: usize, ask_node: bool) -> Result<Plan> {
    let mut found = vec![];
    candidates(&plan, false, &mut found);
    let mut samples = vec![];
    for (_, join) in &found {
        samples.push(join.hot_hash(tasks, ask_node));
    }
    let hashes = join_all(samples).await;
    let spread = plan.clone().transform_down(|node| {
        let at = found.iter().position(|(join, _)| Arc::ptr_eq(join, &node));
        match at.and_then(|at| Some((&found[at].1, hashes[at]?))) {
            Some((join, hash)) => join.salted(hash, tasks).map(Transformed::yes),
            None => Ok(Transformed::no(node)),
        }
    });
    Ok(spread?.data)
}
