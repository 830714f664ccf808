//! The planners of a session, and what it asks of the workers.

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::context::QueryPlanner;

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
    /// A worker that is silent for so long counts as lost.
    pub worker_timeout: Duration,
    /// So much of a result is held back until it is complete.
    pub max_held_bytes: u64,
}
