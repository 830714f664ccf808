//! Has `datafusion-distributed` cut a plan into stages.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion_distributed::{
    BroadcastExec, DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExt,
    NetworkBoundaryExt, RouteTasksEvent, RouteTasksEventResponse, ScaleUpLeafNodeEvent,
    ScaleUpLeafNodeEventResponse, SessionStateBuilderExt,
};
use nearside_operators::{Plan, rewrite_up};
use nearside_physical_plans::TaskCount;
use url::Url;

use super::attempt::Attempt;
use super::members::Member;
use super::{Cluster, Planners, key_filters, portability, shares, skew, windows};
use crate::Fault;
use crate::channel::Channels;

/// With one task or one partition the planners put in no exchange.
const MIN_WAYS: usize = 2;

/// Where the tasks of a full stage run, in their order.
struct Seats {
    urls: Vec<Url>,
    names: Vec<String>,
}

impl Seats {
    fn of(members: &[Member]) -> Self {
        let seated = members.iter().cycle().take(members.len().max(MIN_WAYS));
        let mut seats = Self {
            urls: vec![],
            names: vec![],
        };
        for member in seated {
            let mut name = member.name.clone();
            while seats.names.contains(&name) {
                name.push('+');
            }
            seats.urls.push(member.url.clone());
            seats.names.push(name);
        }
        seats
    }

    fn divide(
        &self,
        leaf: &Plan,
        tasks: usize,
        least_cut: u64,
    ) -> Result<Option<ScaleUpLeafNodeEventResponse>> {
        let divided = shares::divided(leaf, &self.names[..tasks.min(self.names.len())], least_cut)?;
        Ok(divided.map(ScaleUpLeafNodeEventResponse::new))
    }

    fn route(&self, tasks: usize) -> Vec<Url> {
        self.urls.iter().cycle().take(tasks).cloned().collect()
    }
}

/// `None` leaves it to the operator's inputs.
fn task_count(plan: &Plan, seats: usize) -> Option<DesiredTaskCountEventResponse> {
    let is_broadcast = |plan: &Plan| plan.is::<BroadcastExec>();
    // DataFusion takes a lone partition for all the rows, and puts no merge above it.
    if plan.output_partitioning().partition_count() == 1
        && !plan.children().into_iter().any(is_broadcast)
    {
        return Some(DesiredTaskCountEventResponse::maximum(1));
    }
    shares::is_divisible(plan).then(|| DesiredTaskCountEventResponse::desired(seats))
}

/// The distributed planner repeats a build side's merge in every task, and each would keep other rows.
fn limit_above_merging(plan: Plan) -> Result<Plan> {
    rewrite_up(plan, |node| {
        let rows = node.fetch().filter(|_| node.is::<CoalescePartitionsExec>());
        Ok(rows.map(|rows| Arc::new(GlobalLimitExec::new(node.clone(), 0, Some(rows))) as Plan))
    })
}

/// Gives the distributed planner a plan that is already made.
#[derive(Debug)]
struct Made(Plan);

#[async_trait]
impl QueryPlanner for Made {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Plan> {
        Ok(self.0.clone())
    }
}

/// A plan in stages, and what it runs in.
pub(super) struct StagedQuery {
    pub(super) plan: Plan,
    pub(super) session: SessionState,
    pub(super) attempt: Arc<Attempt>,
}

/// Stages for the workers that answer, but for `losses`, or why the query stays in this process.
pub(super) async fn cut(
    cluster: &Arc<Cluster>,
    query: &LogicalPlan,
    session: &SessionState,
    planners: &Planners,
    losses: &[Fault],
) -> Result<Result<StagedQuery, String>> {
    let members = cluster
        .members
        .live(losses, planners.worker_timeout)
        .await?;
    let wants_metrics = matches!(query, LogicalPlan::Analyze(_));
    let options = session.config_options();
    let attempt = Attempt::new(cluster.clone(), options, wants_metrics, Some(planners));
    let seats = Arc::new(Seats::of(&members));
    let (count, mut session) = (seats.urls.len(), session.clone());
    let options = session.config_mut().options_mut();
    let threads = members.iter().map(|member| member.threads);
    options.execution.target_partitions = threads.fold(MIN_WAYS, usize::max);
    options.optimizer.prefer_existing_sort = false;
    // Those filters are shared memory, and do not cross a stage.
    options.set(
        "datafusion.optimizer.enable_dynamic_filter_pushdown",
        "false",
    )?;
    let least_cut = options.optimizer.repartition_file_min_size as u64;
    let mut tasks = TaskCount::default();
    tasks.threads = members.iter().map(|member| member.threads).sum();
    options.extensions.insert(tasks);

    let plan = planners
        .unshared
        .create_physical_plan(query, &session)
        .await?;
    let mut plan = limit_above_merging(key_filters::collect_before_merging(plan)?)?;
    if let Some(ask_node) = planners.samples_at_nodes {
        plan = skew::spread_hot_keys(plan, count, ask_node).await?;
    }
    let plan = portability::with_lasting_nullability(windows::shipped(plan)?);
    let analyzed = plan.downcast_ref::<AnalyzeExec>().map(AnalyzeExec::input);
    if let Some(obstacle) =
        portability::obstacle(analyzed.unwrap_or(&plan), session.config_options())
    {
        return Ok(Err(obstacle));
    }

    let (dividing, routing) = (seats.clone(), seats);
    let session = SessionStateBuilder::new_from_existing(session)
        .with_query_planner(Arc::new(Made(plan.clone())))
        .with_distributed_planner()
        .with_distributed_channel_resolver(Channels(attempt.clone()))
        .with_distributed_max_tasks_per_stage(count)?
        .with_distributed_metrics_collection(analyzed.is_some())?
        // Every task of a stage must run the same operators, for its key filters to be whole.
        .with_distributed_children_isolator_unions(false)?
        .with_distributed_desired_task_count_handler(move |event: DesiredTaskCountEvent<'_>| {
            task_count(event.plan, count).map(Ok)
        })
        .with_distributed_scale_up_leaf_node_handler(move |event: ScaleUpLeafNodeEvent<'_>| {
            dividing
                .divide(event.plan, event.task_count, least_cut)
                .transpose()
        })
        .with_distributed_route_tasks_handler(move |event: RouteTasksEvent<'_>| {
            Some(Ok(RouteTasksEventResponse::new(
                routing.route(event.task_count),
            )))
        })
        .build();
    let plan = session
        .query_planner()
        .create_physical_plan(query, &session)
        .await?;
    Ok(match plan.exists(|node| Ok(node.is_network_boundary()))? {
        true => Ok(StagedQuery {
            plan: windows::unshipped_in_last_stage(key_filters::collect_after_broadcasts(plan)?)?,
            session,
            attempt,
        }),
        false => Err("no part of it divides between workers".to_owned()),
    })
}
