//! Shares a memory limit between operators that can spill and those that cannot.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
    TrackConsumersPool,
};

pub(super) fn pool_of(bytes: u64) -> Arc<dyn MemoryPool> {
    let limit = usize::try_from(bytes).unwrap_or(usize::MAX);
    let pool = Headroom {
        pool: GreedyMemoryPool::new(limit),
        limit,
        spillers: AtomicUsize::new(0),
    };
    Arc::new(TrackConsumersPool::new(pool, NonZeroUsize::MIN))
}

/// Spilling takes memory too: a sort merges its runs, as many at once as it can get memory for.
/// In a greedy pool one partition's sort leaves another's none, and the query fails. So operators
/// that can spill do so when two thirds of the limit are taken, and merges stop at five sixths.
#[derive(Debug)]
struct Headroom {
    pool: GreedyMemoryPool,
    limit: usize,
    spillers: AtomicUsize,
}

/// The sixths of the limit beyond which `consumer` is refused. `None` if it cannot make do with less.
fn ceiling(consumer: &MemoryConsumer) -> Option<usize> {
    match consumer.can_spill() {
        true => Some(4),
        false => consumer
            .name()
            .starts_with("ExternalSorterMerge")
            .then_some(5),
    }
}

impl fmt::Display for Headroom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pool.fmt(f)
    }
}

impl MemoryPool for Headroom {
    fn name(&self) -> &str {
        "nearside"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.spillers
            .fetch_add(ceiling(consumer).is_some().into(), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.spillers
            .fetch_sub(ceiling(consumer).is_some().into(), Relaxed);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.pool.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.pool.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        // It holds a batch of each input, whose buffers the sorts below have counted already.
        if reservation
            .consumer()
            .name()
            .starts_with("SortPreservingMerge")
        {
            self.pool.grow(reservation, additional);
            return Ok(());
        }
        let Some(sixths) = ceiling(reservation.consumer()) else {
            return self.pool.try_grow(reservation, additional);
        };
        // Each may have a little whatever the others hold, or it could not make a run to spill.
        let least = self.limit / 4 / self.spillers.load(Relaxed).max(1);
        if reservation.size().saturating_add(additional) <= least {
            self.pool.grow(reservation, additional);
            return Ok(());
        }
        if reservation.size() > 0
            && self.reserved().saturating_add(additional) > self.limit / 6 * sixths
        {
            return resources_err!("it has its share of the memory limit");
        }
        self.pool.try_grow(reservation, additional)
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}
