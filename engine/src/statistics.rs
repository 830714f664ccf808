//! Counters of where a session's data came from.

use std::time::Duration;

/// Totals since the session was built. Concurrent queries add to the same ones.
/// What workers read is added as each query ends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// All that was read from storage, a node's replies included.
    pub storage_bytes: u64,
    /// Requests to stores and nodes, listings and version checks included.
    pub storage_requests: u64,
    /// How long the partitions of this process's scans have waited for stores and nodes, added up.
    pub storage_wait: Duration,
    /// Row groups that a storage node filtered.
    pub pushed_row_groups: u64,
    /// Bytes of column chunks that the cache served.
    pub cache_bytes: u64,
    /// Bytes that workers sent to each other and to this process. Zero for a session that runs in one process.
    pub shuffle_bytes: u64,
    /// Rows of Parquet, flat tables and cached files that this process's scans have been given.
    pub rows_to_scan: u64,
    /// Those of them that the scans have reached. A query with a limit may end before the rest.
    pub rows_scanned: u64,
}

impl Statistics {
    /// What has been added since `earlier` was taken.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let added = |count: fn(&Self) -> u64| count(self).saturating_sub(count(earlier));
        Self {
            storage_bytes: added(|it| it.storage_bytes),
            storage_requests: added(|it| it.storage_requests),
            storage_wait: self.storage_wait.saturating_sub(earlier.storage_wait),
            pushed_row_groups: added(|it| it.pushed_row_groups),
            cache_bytes: added(|it| it.cache_bytes),
            shuffle_bytes: added(|it| it.shuffle_bytes),
            rows_to_scan: added(|it| it.rows_to_scan),
            rows_scanned: added(|it| it.rows_scanned),
        }
    }
}
