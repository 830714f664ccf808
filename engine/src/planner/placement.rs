//! Makes the operators for a plan whose scans are decided, in this process or on the workers.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;
use nearside_optimizer_rules::{Options, plan_scans, plan_sharing, showing_estimates};
use nearside_physical_plans::Footers;

use crate::cluster::Workers;

type Plan = Arc<dyn ExecutionPlan>;
type AnyPlanner = Arc<dyn QueryPlanner + Send + Sync>;

#[derive(Debug)]
pub(super) struct Placement {
    local: Arc<Local>,
    workers: Option<Workers>,
}

impl Placement {
    pub(super) fn new(embedders: Option<AnyPlanner>, workers: Option<Workers>) -> Self {
        let default = || SessionStateBuilder::new().build().query_planner().clone();
        Self {
            local: Arc::new(Local {
                planner: embedders.unwrap_or_else(default),
                looks_in_cache: workers.is_some(),
            }),
            workers,
        }
    }

    pub(super) async fn plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Plan> {
        if let (Some(workers), Some(state)) = (&self.workers, session.as_any().downcast_ref()) {
            let planners = [self.local.clone(), self.local.planner.clone()];
            return workers.plan(plan, state, planners).await;
        }
        self.local.create_physical_plan(plan, session).await
    }
}

/// DataFusion's planner or the embedder's, for what runs in this process.
#[derive(Debug)]
struct Local {
    planner: AnyPlanner,
    /// In a session with workers, the tables of other formats have only been listed.
    looks_in_cache: bool,
}

// Without `#[async_trait]`, for the same reason as `Planner`.
impl QueryPlanner for Local {
    fn create_physical_plan<'a: 'f, 'b: 'f, 'c: 'f, 'f>(
        &'a self,
        plan: &'b LogicalPlan,
        session: &'c dyn Session,
    ) -> BoxFuture<'f, Result<Plan>> {
        self.plan(plan, session)
    }
}

impl Local {
    fn plan<'a>(
        &'a self,
        plan: &'a LogicalPlan,
        session: &'a dyn Session,
    ) -> BoxFuture<'a, Result<Plan>> {
        Box::pin(async move {
            let state = session.as_any().downcast_ref::<SessionState>();
            let analyzing = state.filter(|_| matches!(plan, LogicalPlan::Analyze(_)));
            let analyzing = analyzing.map(showing_estimates);
            let session = analyzing.as_ref().map_or(session, |state| state);
            let options = Options::of(session.config_options());
            let plan = match self.looks_in_cache {
                true => plan_scans(plan, session, &options, Footers::Now).await?,
                false => plan.clone(),
            };
            plan_sharing(plan, self.planner.as_ref(), session).await
        })
    }
}
