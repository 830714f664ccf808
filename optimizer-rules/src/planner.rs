//! Gathers, decides, and then hands the plan to the embedder's planner.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use crate::show_estimates::ShowEstimates;
use crate::{Options, common_subplans, gather};

#[derive(Debug)]
pub(crate) struct Planner {
    pub(crate) inner: Option<Arc<dyn QueryPlanner + Send + Sync>>,
}

impl Planner {
    pub(crate) async fn plan_as_it_is(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match &self.inner {
            Some(inner) => inner.create_physical_plan(plan, session).await,
            None => {
                DefaultPhysicalPlanner::default()
                    .create_physical_plan(plan, session)
                    .await
            }
        }
    }
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let options = Options::of(session.config_options());
        let showing_estimates = match (plan, session.as_any().downcast_ref::<SessionState>()) {
            (LogicalPlan::Analyze(_), Some(state)) => Some(
                SessionStateBuilder::new_from_existing(state.clone())
                    .with_physical_optimizer_rule(Arc::new(ShowEstimates))
                    .build(),
            ),
            _ => None,
        };
        let session = showing_estimates.as_ref().map_or(session, |state| state);

        let mut plan = gather::plan_scans(plan, session, &options).await?;
        let mut numbered = 0;
        plan = common_subplans::share_materialized(plan, self, session, &mut numbered).await?;
        if options.common_subplans {
            plan = common_subplans::share(plan, self, session, &mut numbered).await?;
        }
        self.plan_as_it_is(&plan, session).await
    }
}
