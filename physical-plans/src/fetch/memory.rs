//! What scans count against the memory pool.

use std::sync::Arc;

use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// Fetching early only saves time, so it leaves most of a limit to the operators.
const AHEAD_PARTS: u64 = 8;
/// A scan's partitions together read row groups whole within this part of the limit.
const READING_PARTS: u64 = 3;
const MIN_READING_BYTES: u64 = 8 << 20;

#[derive(Debug)]
pub(crate) struct ScanMemory {
    pub(crate) ahead: Arc<Allowance>,
    /// Small files and samples, which were fetched while a query was planned.
    pub(crate) kept: Arc<Allowance>,
    /// What a scan cannot do without.
    pub(crate) reading: Arc<Allowance>,
    limit: u64,
}

impl ScanMemory {
    pub(crate) fn of(pool: &Arc<dyn MemoryPool>) -> Self {
        let limit = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit as u64,
            _ => u64::MAX,
        };
        let allowance = |name: &str| {
            let consumer = MemoryConsumer::new(name).with_can_spill(true);
            Arc::new(Allowance {
                reservation: consumer.register(pool),
                most: limit / AHEAD_PARTS,
            })
        };
        Self {
            ahead: allowance("row groups fetched ahead"),
            kept: allowance("small files and samples"),
            reading: allowance("row groups and footers being read"),
            limit,
        }
    }

    /// What each of a scan's `partitions` may hold of the row group that it is reading.
    pub(crate) fn reading_bytes(&self, partitions: usize) -> u64 {
        (self.limit / READING_PARTS / partitions.max(1) as u64).max(MIN_READING_BYTES)
    }
}

#[derive(Debug)]
pub(crate) struct Allowance {
    reservation: MemoryReservation,
    most: u64,
}

/// Returns its bytes when dropped.
#[derive(Debug)]
pub(crate) struct Share(Arc<Allowance>, usize);

impl Allowance {
    pub(crate) fn try_take(self: &Arc<Self>, bytes: u64) -> Option<Share> {
        ((self.reservation.size() as u64).checked_add(bytes)? <= self.most).then_some(())?;
        let bytes = usize::try_from(bytes).ok()?;
        self.reservation.try_grow(bytes).ok()?;
        Some(Share(self.clone(), bytes))
    }

    /// Even past the limit. A damaged footer may state any size, which must not overflow the pool.
    pub(crate) fn take(self: &Arc<Self>, bytes: u64) -> Share {
        let bytes = bytes.min(u32::MAX.into()) as usize;
        self.reservation.grow(bytes);
        Share(self.clone(), bytes)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.reservation.shrink(self.1);
    }
}
