//! The workers of a session.

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;
use nearside_flight_shuffle::{Cluster, Planners, Sharing, Subplan};
use nearside_optimizer_rules::{Materialize, Options, Pushdown, share_subplans};
use nearside_tables::Lake;

use crate::{Builder, Result, Statistics};

type AnyPlanner = Arc<dyn QueryPlanner + Send + Sync>;

#[derive(Debug, Clone)]
pub(crate) struct Workers(Arc<Cluster>);

impl Workers {
    /// `None` if `settings` name none.
    pub(crate) fn of(
        settings: &Builder,
        lake: &Lake,
        runtime: &RuntimeEnv,
    ) -> Result<Option<Self>> {
        let addresses = settings.cluster.workers.clone();
        if addresses.is_empty() {
            return Ok(None);
        }
        let exchange = settings.exchange(lake, runtime, None)?;
        Ok(Some(Self(Cluster::new(addresses, exchange)?)))
    }

    /// `local` plans what stays in this process, and `unshared` what goes to the workers.
    pub(crate) async fn plan(
        &self,
        plan: &LogicalPlan,
        session: &SessionState,
        [local, unshared]: [AnyPlanner; 2],
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let options = Options::of(session.config_options());
        let planners = Planners {
            sharing: Some(Arc::new(CommonSubplans(unshared.clone()))),
            samples_at_nodes: (options.sample_row_groups > 0)
                .then_some(options.pushdown != Pushdown::Never),
            local,
            unshared,
            least_bytes: options.min_distributed_bytes,
            gzip: options.gzip_links,
            fast_paths: options.fast_paths,
            worker_timeout: Duration::from_millis(options.worker_timeout_ms.clamp(100, 30_000)),
            max_held_bytes: options.max_held_result_bytes,
        };
        self.0.plan(plan, session, &planners).await
    }

    /// What they have reported, and what this process has received from them.
    pub(crate) fn statistics(&self) -> Statistics {
        let usage = self.0.usage();
        Statistics {
            storage_bytes: usage.storage_bytes,
            storage_requests: usage.storage_requests,
            pushed_row_groups: usage.pushed_row_groups,
            cache_bytes: usage.cache_bytes,
            shuffle_bytes: usage.shuffle_bytes,
            ..Statistics::default()
        }
    }
}

/// Those that one process would share.
#[derive(Debug)]
struct CommonSubplans(AnyPlanner);

impl Sharing for CommonSubplans {
    fn split<'a>(
        &'a self,
        query: &'a LogicalPlan,
        session: &'a SessionState,
        max_rows: f64,
    ) -> BoxFuture<'a, datafusion::common::Result<(LogicalPlan, Vec<Subplan>)>> {
        Box::pin(async move {
            let sharing = share_subplans(query.clone(), self.0.as_ref(), session, max_rows);
            let (rest, shared) = sharing.await?;
            let subplans = shared.into_iter().map(|subplan| Subplan {
                plan: subplan.plan,
                reader: subplan.reader,
                is_required: subplan.is_required,
                rows: subplan.rows,
            });
            Ok((rest, subplans.collect()))
        })
    }

    fn is_mark(&self, node: &LogicalPlan) -> bool {
        Materialize::of(node).is_some()
    }
}
