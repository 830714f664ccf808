//! A server's limits.

use std::time::Duration;

/// What no client can raise. The memory limit is the session's.
#[derive(Debug, Clone)]
pub struct Limits {
    /// Further queries queue.
    pub concurrent_queries: usize,
    /// With the time in the queue, and that spent waiting for the client to read.
    pub query_timeout: Duration,
    /// How long an idle session keeps its settings and temporary views.
    pub session_timeout: Duration,
}
