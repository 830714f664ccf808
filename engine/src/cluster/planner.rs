//! Puts the choice between this process and the workers into a session.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use nearside_flight_shuffle::{Cluster, Planners};
use nearside_optimizer_rules::{Options, Pushdown, plan_scans};

type Planner = Arc<dyn QueryPlanner + Send + Sync>;

/// Adds Nearside's rules and planner to `session`, and above them the workers if there are any.
pub(crate) fn install(
    mut session: SessionStateBuilder,
    pushdown: Pushdown,
    cluster: Option<Arc<Cluster>>,
) -> SessionStateBuilder {
    let stock = || SessionStateBuilder::new().build().query_planner().clone();
    let embedders = session.query_planner().clone();
    let mut session = nearside_optimizer_rules::install(session, pushdown);
    let Some((cluster, local)) = cluster.zip(session.query_planner().clone()) else {
        return session;
    };
    let unshared = embedders.unwrap_or_else(stock);
    session.with_query_planner(Arc::new(ClusterPlanner {
        cluster,
        local,
        unshared,
    }))
}

#[derive(Debug)]
struct ClusterPlanner {
    cluster: Arc<Cluster>,
    local: Planner,
    unshared: Planner,
}

#[async_trait]
impl QueryPlanner for ClusterPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(state) = session.as_any().downcast_ref::<SessionState>() else {
            return self.local.create_physical_plan(plan, session).await;
        };
        let options = Options::of(session.config_options());
        let planners = Planners {
            local: self.local.clone(),
            unshared: self.unshared.clone(),
            least_bytes: options.min_distributed_bytes,
            gzip: options.gzip_links,
            fast_paths: options.fast_paths,
        };
        let plan = plan_scans(plan, session, &options).await?;
        self.cluster.plan(&plan, state, &planners).await
    }
}
