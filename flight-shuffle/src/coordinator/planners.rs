//! The planners of a session, and when a query is worth sending to the workers.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;

use super::portability::Portability;

/// How a session makes physical plans.
#[derive(Debug, Clone)]
pub struct Planners {
    /// For what runs in this process.
    pub local: Arc<dyn QueryPlanner + Send + Sync>,
    /// For workers. It shares no subplan, since that would not survive serialization.
    pub unshared: Arc<dyn QueryPlanner + Send + Sync>,
    /// A query that scans fewer Parquet bytes stays in this process.
    pub least_bytes: u64,
    /// Workers compress what they send.
    pub gzip: bool,
    /// Workers run operators by their fast paths.
    pub fast_paths: bool,
}

impl Planners {
    /// Why `query` stays in this process, as far as its logical plan shows.
    pub(super) fn obstacle(
        &self,
        query: &LogicalPlan,
        session: &SessionState,
    ) -> Result<Option<String>> {
        let Portability {
            scanned_bytes,
            obstacle,
        } = Portability::of(query, session.config_options())?;
        Ok(match scanned_bytes < self.least_bytes.max(1) {
            true => Some(format!(
                "it scans {scanned_bytes} bytes, fewer than nearside.min_distributed_bytes"
            )),
            false => obstacle,
        })
    }
}
