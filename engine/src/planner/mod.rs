//! The session's one query planner: from an optimized logical plan to the plan that runs.

mod placement;

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;
use nearside_optimizer_rules::{
    Options, Pushdown, plan_scans, plan_scans_for_workers, split_structs,
};
use nearside_physical_plans::Footers;

use self::placement::Placement;
use crate::cluster::Workers;
use crate::memory::counting_insert;

/// Adds the planner and its rules to `session`. The embedder's planner still makes the operators.
pub(crate) fn install(
    mut session: SessionStateBuilder,
    pushdown: Pushdown,
    workers: Option<Workers>,
) -> Result<SessionStateBuilder> {
    let mut options = Options::default();
    options.pushdown = pushdown;
    let planner = Planner {
        has_workers: workers.is_some(),
        placement: Placement::new(session.query_planner().take(), workers),
    };
    let session = nearside_optimizer_rules::install(session, options)?;
    Ok(session.with_query_planner(Arc::new(planner)))
}

#[derive(Debug)]
struct Planner {
    has_workers: bool,
    placement: Placement,
}

// What `#[async_trait]` would write, but with the future boxed in a plain method. Under these
// lifetime bounds the compiler caches nothing, and takes seconds to prove a plan `Send`.
impl QueryPlanner for Planner {
    fn create_physical_plan<'a: 'f, 'b: 'f, 'c: 'f, 'f>(
        &'a self,
        plan: &'b LogicalPlan,
        session: &'c dyn Session,
    ) -> BoxFuture<'f, Result<Arc<dyn ExecutionPlan>>> {
        self.plan(plan, session)
    }
}

impl Planner {
    fn plan<'a>(
        &'a self,
        plan: &'a LogicalPlan,
        session: &'a dyn Session,
    ) -> BoxFuture<'a, Result<Arc<dyn ExecutionPlan>>> {
        Box::pin(async move {
            // Files, footers and samples are gathered once, so a retry on workers reads the same versions.
            let options = Options::of(session.config_options());
            let counting = counting_insert(plan)?;
            let plan = counting.as_ref().unwrap_or(plan);
            let split = split_structs(plan)?;
            let plan = split.as_ref().unwrap_or(plan);
            let logical = match self.has_workers {
                true => plan_scans_for_workers(plan, session, &options).await?,
                false => plan_scans(plan, session, &options, Footers::WhenNeeded).await?,
            };
            self.placement.plan(&logical, session).await
        })
    }
}
