//! Shares a memory limit between the operators of all queries.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{
    MemoryLimit, MemoryPool, MemoryReservation, TrackConsumersPool,
};

/// An operator that can spill may hold this many times what it leaves free.
const HELD_FOR_FREE: usize = 2;

pub(super) fn pool_of(bytes: u64) -> Arc<dyn MemoryPool> {
    let pool = DynamicThresholds {
        limit: usize::try_from(bytes).unwrap_or(usize::MAX),
        reserved: AtomicUsize::new(0),
        unspillable: AtomicUsize::new(0),
    };
    Arc::new(TrackConsumersPool::new(pool, NonZeroUsize::MIN))
}

/// Choudhury and Hahne's rule for shared buffers: a consumer's threshold follows what is free. So
/// the largest is the first to be refused, some memory is always left for a newcomer, and nobody
/// has to know how many there will be.
#[derive(Debug)]
struct DynamicThresholds {
    limit: usize,
    reserved: AtomicUsize,
    /// The bytes of the consumers that cannot spill.
    unspillable: AtomicUsize,
}

impl DynamicThresholds {
    fn admits(&self, reservation: &MemoryReservation, bytes: usize, reserved: usize) -> bool {
        if !reservation.consumer().can_spill() {
            // A refusal may end its query, so no number of spillers takes its quarter away.
            let unspillable = self.unspillable.load(Relaxed).saturating_add(bytes);
            return reserved <= self.limit || unspillable <= self.limit / 4;
        }
        // The last eighth is for what cannot be refused, such as the working memory of operators.
        let free = (self.limit / 8 * 7).saturating_sub(reserved);
        reservation.size().saturating_add(bytes) <= free.saturating_mul(HELD_FOR_FREE)
    }

    fn note_growth(&self, reservation: &MemoryReservation, bytes: usize) {
        if !reservation.consumer().can_spill() {
            self.unspillable.fetch_add(bytes, Relaxed);
        }
    }
}

impl fmt::Display for DynamicThresholds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.reserved(), self.limit)
    }
}

impl MemoryPool for DynamicThresholds {
    fn name(&self) -> &str {
        "nearside"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.reserved.fetch_add(bytes, Relaxed);
        self.note_growth(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.reserved.fetch_sub(bytes, Relaxed);
        if !reservation.consumer().can_spill() {
            self.unspillable.fetch_sub(bytes, Relaxed);
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let grown = |reserved: usize| {
            let reserved = reserved.checked_add(bytes)?;
            (self.admits(reservation, bytes, reserved)).then_some(reserved)
        };
        if self.reserved.fetch_update(Relaxed, Relaxed, grown).is_err() {
            return resources_err!("it has its share of the memory limit");
        }
        self.note_growth(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

#[cfg(test)]
mod tests {
    use datafusion::execution::memory_pool::MemoryConsumer;

    use super::*;

    const MIB: usize = 1 << 20;

    /// A spiller that has taken all that it is given.
    fn greedy(pool: &Arc<dyn MemoryPool>) -> MemoryReservation {
        let memory = MemoryConsumer::new("").with_can_spill(true).register(pool);
        while memory.try_grow(MIB).is_ok() {}
        memory
    }

    #[test]
    fn each_spiller_leaves_a_third_of_what_was_free() {
        let pool = pool_of(216 << 20);
        let spillers = [(); 3].map(|()| greedy(&pool));
        assert_eq!(spillers.each_ref().map(|it| it.size() / MIB), [126, 42, 14]);
        drop(spillers);
        assert_eq!(pool.reserved(), 0);
    }

    #[test]
    fn the_largest_is_refused_while_a_small_one_grows() {
        let pool = pool_of(216 << 20);
        let large = greedy(&pool);
        let small = MemoryConsumer::new("").with_can_spill(true).register(&pool);
        assert!(large.try_grow(MIB).is_err());
        small.try_grow(20 * MIB).unwrap();
    }

    #[test]
    fn what_cannot_spill_has_its_quarter_when_spillers_are_past_the_limit() {
        let pool = pool_of(96 << 20);
        let spiller = greedy(&pool);
        spiller.grow(100 * MIB);
        let other = MemoryConsumer::new("").register(&pool);
        for _ in 0..2 {
            other.try_grow(24 * MIB).unwrap();
            assert!(other.try_grow(1).is_err());
            other.free();
        }
        spiller.free();
        other.try_grow(96 * MIB).unwrap();
        assert!(other.try_grow(1).is_err());
    }
}
