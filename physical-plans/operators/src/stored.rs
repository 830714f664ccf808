//! Batches that wait to be read, in memory or on disk.

use arrow::array::{Array, ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::SpillMetrics;
use parking_lot::Mutex;

use crate::{Memory, Spill, SpilledBatch, batch_of, column_bytes, compacted_column};

#[derive(Clone)]
pub(crate) enum StoredBatch {
    /// With the bytes that are counted for it.
    InMemory(RecordBatch, usize),
    Spilled(SpilledBatch),
}

impl StoredBatch {
    /// Copies the columns that keep much more memory alive than their rows need.
    pub(crate) fn in_memory(batch: &RecordBatch) -> Result<Self> {
        let columns = batch.columns().iter().map(owned).collect::<Result<_>>()?;
        let batch = batch_of(batch.schema(), columns, batch.num_rows())?;
        let bytes = size_of::<Self>() + batch.get_array_memory_size();
        Ok(Self::InMemory(batch, bytes))
    }

    pub(crate) fn held_bytes(&self) -> usize {
        match self {
            Self::InMemory(_, bytes) => *bytes,
            Self::Spilled(_) => 0,
        }
    }

    pub(crate) fn read(self) -> Result<RecordBatch> {
        match self {
            Self::InMemory(batch, _) => Ok(batch),
            Self::Spilled(batch) => batch.read(),
        }
    }
}

/// Whether a column's size tells nothing of its own rows until it is compacted.
pub(crate) fn has_children(column: &ArrayRef) -> bool {
    column.data_type().is_nested() || matches!(column.data_type(), DataType::Dictionary(..))
}

fn owned(column: &ArrayRef) -> Result<ArrayRef> {
    if has_children(column) {
        return compacted_column(column);
    }
    if column.get_buffer_memory_size() <= 2 * column_bytes(column) {
        return Ok(column.clone());
    }
    let rows = UInt64Array::from_iter_values(0..column.len() as u64);
    compacted_column(&take(column, &rows, None)?)
}

/// Holds the batches that the pool has room for, and spills the others.
pub(crate) struct BatchStore {
    batches: Vec<StoredBatch>,
    memory: Memory,
    /// Never locked. It lets threads share a store that is complete.
    spill: Mutex<Spill>,
}

impl BatchStore {
    pub(crate) fn new(operator: &str, context: &TaskContext, metrics: SpillMetrics) -> Self {
        Self {
            batches: vec![],
            memory: Memory::new(operator, context),
            spill: Mutex::new(Spill::new(context, metrics)),
        }
    }

    /// None of them is empty.
    pub(crate) fn batches(&self) -> &[StoredBatch] {
        &self.batches
    }

    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let mut stored = StoredBatch::in_memory(batch)?;
        if !self.memory.try_grow(stored.held_bytes()) {
            stored = StoredBatch::Spilled(self.spill.get_mut().write(&stored.read()?)?);
        }
        self.batches.push(stored);
        Ok(())
    }
}
