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

use super::role::ConsumerRole;
use super::sorts::Sorts;

/// DataFusion sorts runs of this size, each under its own reservation, which may have to grow.
const SORTED_RUN_BYTES: usize = 1 << 20;

/// A repartition that spills can deadlock (apache/datafusion#24883). It waits for its consumers
/// unless one falls far behind the others, so it is refused only past this backlog for one.
const REPARTITION_BACKLOG_BYTES: usize = 256 << 20;

/// How far consumers that have nothing to give back may pass the limit. They need a few batches
/// each, however small the limit is.
const OVERDRAFT_BYTES: usize = 256 << 20;

pub(super) fn pool_of(bytes: u64) -> Arc<dyn MemoryPool> {
    let limit = usize::try_from(bytes).unwrap_or(usize::MAX);
    let pool = Headroom {
        pool: GreedyMemoryPool::new(limit),
        limit,
        spillers: AtomicUsize::new(0),
        unspillable: AtomicUsize::new(0),
        sorts: Sorts::default(),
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
    /// The bytes of the consumers that cannot spill.
    unspillable: AtomicUsize,
    sorts: Sorts,
}

impl Headroom {
    /// A quarter of the limit is always theirs, or sorts that are past it would end the query.
    fn try_grow_unspillable(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        match self.unspillable.load(Relaxed).saturating_add(bytes) <= self.limit / 4 {
            true => self.pool.grow(reservation, bytes),
            false => self.pool.try_grow(reservation, bytes)?,
        }
        self.unspillable.fetch_add(bytes, Relaxed);
        Ok(())
    }

    /// Such a consumer cannot make a run to spill, and asks for a batch or for rows that are in
    /// memory already. A refusal would free nothing and end its query.
    fn has_nothing_to_give(&self, reservation: &MemoryReservation) -> bool {
        let least = self.limit / 4 / self.spillers.load(Relaxed).max(1);
        reservation.size() <= least.max(SORTED_RUN_BYTES)
            || self.sorts.cannot_do_with_less(reservation.consumer())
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
        self.sorts.register(consumer);
        self.spillers
            .fetch_add(ConsumerRole::of(consumer).spills().into(), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.sorts.unregister(consumer);
        self.spillers
            .fetch_sub(ConsumerRole::of(consumer).spills().into(), Relaxed);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        match ConsumerRole::of(reservation.consumer()) {
            ConsumerRole::Repartition | ConsumerRole::PartitionMerge => return,
            ConsumerRole::Writer | ConsumerRole::Unspillable => {
                _ = self.unspillable.fetch_add(bytes, Relaxed)
            }
            ConsumerRole::Sorter | ConsumerRole::SortMerge | ConsumerRole::Spiller => {}
        }
        self.pool.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        match ConsumerRole::of(reservation.consumer()) {
            ConsumerRole::Repartition | ConsumerRole::PartitionMerge => return,
            ConsumerRole::SortMerge => self.sorts.merge_shrank(reservation.consumer()),
            ConsumerRole::Writer | ConsumerRole::Unspillable => {
                _ = self.unspillable.fetch_sub(bytes, Relaxed)
            }
            ConsumerRole::Sorter | ConsumerRole::Spiller => {}
        }
        self.pool.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let fits = |sixths| {
            let most = match self.has_nothing_to_give(reservation) {
                true => self
                    .limit
                    .saturating_add(OVERDRAFT_BYTES.max(self.limit / 8)),
                false => self.limit / 6 * sixths,
            };
            self.reserved().saturating_add(bytes) <= most
        };
        let role = ConsumerRole::of(reservation.consumer());
        let is_granted = match role {
            ConsumerRole::Unspillable => return self.try_grow_unspillable(reservation, bytes),
            ConsumerRole::Writer | ConsumerRole::PartitionMerge => true,
            ConsumerRole::Sorter | ConsumerRole::Spiller => fits(4),
            ConsumerRole::SortMerge => fits(5),
            ConsumerRole::Repartition => {
                let backlog = reservation.size().saturating_add(bytes);
                backlog <= REPARTITION_BACKLOG_BYTES.max(self.limit / 8)
            }
        };
        if !is_granted {
            if role == ConsumerRole::Sorter {
                self.sorts.sorter_was_refused(reservation.consumer());
            }
            return resources_err!("it has its share of the memory limit");
        }
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;
    /// More than the quarter of the limit that a lone consumer may always have.
    const RUN: usize = 25 * MIB;

    #[test]
    fn a_sort_gets_its_first_batch_from_a_full_pool_and_no_second() {
        let pool = pool_of(96 << 20);
        let join = MemoryConsumer::new("HashJoinInput").register(&pool);
        let sorts: Vec<_> = (0..8)
            .map(|_| MemoryConsumer::new("ExternalSorter").with_can_spill(true))
            .map(|sort| sort.register(&pool))
            .collect();
        join.try_grow(96 * MIB).unwrap();
        sorts[0].try_grow(5 * MIB).unwrap();
        assert!(sorts[0].try_grow(5 * MIB).is_err());
        sorts[1].try_grow(50 * MIB).unwrap();
        assert!(sorts[2].try_grow(OVERDRAFT_BYTES).is_err());
        assert!(join.try_grow(1).is_err());
        drop((join, sorts));
        assert_eq!(pool.reserved(), 0);
    }

    /// A sorter with rows, its merge, and a join that has taken the rest of the pool.
    fn crowded_sort() -> [MemoryReservation; 3] {
        let pool = pool_of(96 << 20);
        let sorter = MemoryConsumer::new("ExternalSorter[0]").with_can_spill(true);
        let sorter = sorter.register(&pool);
        let merge = MemoryConsumer::new("ExternalSorterMerge[0]").register(&pool);
        let join = MemoryConsumer::new("HashJoinInput").register(&pool);
        merge.try_grow(MIB).unwrap();
        sorter.try_grow(40 * MIB).unwrap();
        join.try_grow(50 * MIB).unwrap();
        [sorter, merge, join]
    }

    #[test]
    fn a_merge_is_held_to_its_share_only_once_its_rows_have_been_spilled() {
        let [sorter, merge, _join] = crowded_sort();
        assert!(sorter.try_grow(MIB).is_err());
        merge.free();
        sorter.free();
        for _ in 0..2 {
            merge.try_grow(RUN).unwrap();
        }
        merge.free();
        drop(sorter);
        merge.try_grow(RUN).unwrap();
        assert!(merge.try_grow(RUN).is_err());
    }

    #[test]
    fn a_sort_whose_rows_fitted_returns_them_from_a_full_pool() {
        let [sorter, merge, _join] = crowded_sort();
        merge.free();
        sorter.try_grow(MIB).unwrap();
        drop(sorter);
        for _ in 0..2 {
            merge.try_grow(RUN).unwrap();
        }
    }

    #[test]
    fn a_repartition_spills_only_a_long_backlog() {
        let pool = pool_of(96 << 20);
        let output = MemoryConsumer::new("RepartitionExec[0]").with_can_spill(true);
        let output = output.register(&pool);
        output.try_grow(REPARTITION_BACKLOG_BYTES).unwrap();
        assert!(output.try_grow(1).is_err());
    }

    #[test]
    fn what_cannot_spill_has_its_share_when_sorts_are_past_the_limit() {
        let pool = pool_of(96 << 20);
        let sort = MemoryConsumer::new("ExternalSorter").with_can_spill(true);
        let sort = sort.register(&pool);
        sort.try_grow(100 * MIB).unwrap();
        let join = MemoryConsumer::new("HashJoinInput").register(&pool);
        for _ in 0..2 {
            join.try_grow(24 * MIB).unwrap();
            assert!(join.try_grow(1).is_err());
            join.free();
        }
        let writer = MemoryConsumer::new("ParquetSink(ArrowColumnWriter)").register(&pool);
        writer.try_grow(30 * MIB).unwrap();
    }
}
