//! The memory limit: where it comes from, and how it is divided.

mod machine;
mod pool;
mod table;

use std::sync::Arc;

use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};

pub(crate) use table::{counted, counting_insert, is_counted, table_memory};

const MAX_QUEUE_BYTES: u64 = 512 << 20;
const MAX_FOOTER_BYTES: u64 = 512 << 20;

/// A limit, divided between queries and what outlives them.
pub(crate) struct Budget {
    pub(crate) pool: Arc<dyn MemoryPool>,
    /// For chunks on their way to the cache.
    pub(crate) queue_bytes: u64,
    pub(crate) footer_bytes: u64,
}

impl Budget {
    /// A limit that is `given` wins over one that the embedder's pool has, and that over the machine's.
    pub(crate) fn of(given: Option<u64>, embedders: &Arc<dyn MemoryPool>) -> Self {
        let is_unlimited = embedders.name() == "unbounded";
        let limit = given.or_else(|| default_limit().filter(|_| is_unlimited));
        let part = |parts, most: u64| limit.map_or(most, |limit| most.min(limit / parts));
        let (queue_bytes, footer_bytes) = (part(16, MAX_QUEUE_BYTES), part(32, MAX_FOOTER_BYTES));
        let pool = limit.map(|limit| pool::pool_of(limit - queue_bytes - footer_bytes));
        Self {
            pool: pool.unwrap_or_else(|| embedders.clone()),
            queue_bytes,
            footer_bytes,
        }
    }
}

/// The rest of the machine's is for what no operator counts, and for other programs.
pub(crate) fn default_limit() -> Option<u64> {
    Some(machine::memory_bytes()? / 10 * 7)
}

pub(crate) fn limit_of(pool: &dyn MemoryPool) -> Option<u64> {
    match pool.memory_limit() {
        MemoryLimit::Finite(bytes) => Some(bytes as u64),
        _ => None,
    }
}
