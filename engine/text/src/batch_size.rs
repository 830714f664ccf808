//! When a batch is full.

/// The record that passes this is the last of its batch.
const MAX_BATCH_BYTES: usize = 8 << 20;

/// How much the batch that is being built holds.
pub(crate) struct BatchSize {
    pub(crate) rows: usize,
    bytes: usize,
    max_rows: usize,
}

impl BatchSize {
    pub(crate) fn new(max_rows: usize) -> Self {
        Self {
            rows: 0,
            bytes: 0,
            max_rows,
        }
    }

    /// Counts a record, and returns whether another one fits.
    pub(crate) fn add(&mut self, bytes: usize) -> bool {
        self.rows += 1;
        self.bytes += bytes;
        self.rows < self.max_rows && self.bytes < MAX_BATCH_BYTES
    }
}
