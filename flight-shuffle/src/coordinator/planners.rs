//! The planners of a session, and what it asks of the workers.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{LogicalPlan, TableSource};
use futures::future::BoxFuture;

/// A part of a query that runs ahead of it.
#[derive(Clone)]
pub struct Subplan {
    /// It may read the subplans that come before it.
    pub plan: LogicalPlan,
    /// What the query scans in its place.
    pub reader: Arc<dyn TableSource>,
    /// If not, it may as well be computed in each of its places.
    pub is_required: bool,
    /// An estimate.
    pub rows: f64,
}

/// Finds the subplans that a query should compute once.
pub trait Sharing: std::fmt::Debug + Send + Sync {
    /// `query` without them, and they. One with over `max_rows` is among them only if it is required.
    fn split<'a>(
        &'a self,
        query: &'a LogicalPlan,
        session: &'a SessionState,
        max_rows: f64,
    ) -> BoxFuture<'a, Result<(LogicalPlan, Vec<Subplan>)>>;

    /// Whether `node` only marks a required subplan.
    fn is_mark(&self, node: &LogicalPlan) -> bool;
}

/// How a session makes physical plans.
#[derive(Debug, Clone)]
pub struct Planners {
    /// For what runs in this process.
    pub local: Arc<dyn QueryPlanner + Send + Sync>,
    /// For workers. It shares no subplan, since that would not survive serialization.
    pub unshared: Arc<dyn QueryPlanner + Send + Sync>,
    /// `None` for the parts of a query that has been split.
    pub sharing: Option<Arc<dyn Sharing>>,
    /// Whether a storage node may take samples. `None` if none are taken at all.
    pub samples_at_nodes: Option<bool>,
    /// A query that scans fewer stored bytes stays in this process.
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
