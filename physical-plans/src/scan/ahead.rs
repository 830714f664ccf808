//! The memory of row groups that scans fetch before their turn.

use std::sync::Arc;

use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// Fetching ahead only saves time, so it leaves most of a limit to the operators.
const PARTS_OF_THE_LIMIT: usize = 8;

#[derive(Debug)]
pub(super) struct AheadMemory {
    reservation: MemoryReservation,
    most: usize,
}

/// Returns its bytes when dropped.
pub(super) struct Share(Arc<AheadMemory>, usize);

impl AheadMemory {
    pub(super) fn of(pool: &Arc<dyn MemoryPool>) -> Arc<Self> {
        Arc::new(Self {
            reservation: MemoryConsumer::new("row groups fetched ahead").register(pool),
            most: match pool.memory_limit() {
                MemoryLimit::Finite(limit) => limit / PARTS_OF_THE_LIMIT,
                _ => usize::MAX,
            },
        })
    }

    pub(super) fn take(self: &Arc<Self>, bytes: u64) -> Option<Share> {
        let bytes = usize::try_from(bytes).ok()?;
        (self.reservation.size().checked_add(bytes)? <= self.most).then_some(())?;
        self.reservation.try_grow(bytes).ok()?;
        Some(Share(self.clone(), bytes))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.reservation.shrink(self.1);
    }
}
