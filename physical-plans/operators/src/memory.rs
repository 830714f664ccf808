//! How an operator holds memory: a little whatever the pool says, and more while the pool agrees.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};

/// One operator's working memory, in all its partitions, is this part of the limit.
const WORKING_PARTS: usize = 16;
const MIN_WORKING_BYTES: usize = 64 << 10;
const MAX_WORKING_BYTES: usize = 8 << 20;

/// What one partition of an operator may always hold. It is enough to spill with and to read back,
/// so no operator waits for another's memory or fails for the lack of it.
pub fn working_bytes(context: &TaskContext) -> usize {
    let partitions = context.session_config().target_partitions().max(1);
    match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(limit) => {
            (limit / WORKING_PARTS / partitions).clamp(MIN_WORKING_BYTES, MAX_WORKING_BYTES)
        }
        _ => MAX_WORKING_BYTES,
    }
}

/// The memory of an operator that can do with less. It is returned on drop.
#[derive(Debug)]
pub struct Memory {
    reservation: MemoryReservation,
    working_bytes: usize,
}

impl Memory {
    /// Holds nothing yet.
    pub fn new(operator: &str, context: &TaskContext) -> Self {
        let consumer = MemoryConsumer::new(operator).with_can_spill(true);
        Self {
            reservation: consumer.register(context.memory_pool()),
            working_bytes: working_bytes(context),
        }
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.reservation.size()
    }

    /// Holds `bytes` in all. If the pool refuses, nothing changes, and the operator should spill.
    #[must_use]
    pub fn try_resize(&self, bytes: usize) -> bool {
        if bytes <= self.working_bytes {
            self.reservation.resize(bytes);
            return true;
        }
        self.reservation.try_resize(bytes).is_ok()
    }

    /// [`Self::try_resize`] to `bytes` more.
    #[must_use]
    pub fn try_grow(&self, bytes: usize) -> bool {
        self.try_resize(self.size().saturating_add(bytes))
    }

    /// Holds `bytes` in all, even past the limit. This is for shrinking, and for what is in memory
    /// already and cannot be split, such as one batch.
    pub fn resize(&self, bytes: usize) {
        self.reservation.resize(bytes);
    }
}

/// The bytes of a batch's own rows, which is about what it takes once [compacted](crate::compacted).
/// As it is, it may keep far larger buffers alive.
pub fn row_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(column_bytes).sum()
}

/// [`row_bytes`] of one column. For a nested type it may count children outside its slice.
pub fn column_bytes(column: &ArrayRef) -> usize {
    const VIEW_BYTES: usize = 16;
    if let Some(strings) = column.as_string_view_opt() {
        return column.len() * VIEW_BYTES + strings.total_buffer_bytes_used();
    }
    if let Some(binary) = column.as_binary_view_opt() {
        return column.len() * VIEW_BYTES + binary.total_buffer_bytes_used();
    }
    if let Some(width) = column.data_type().primitive_width() {
        return column.len() * width + column.nulls().map_or(0, |_| column.len().div_ceil(8));
    }
    let sliced = column.to_data().get_slice_memory_size();
    sliced.unwrap_or_else(|_| column.get_buffer_memory_size())
}
