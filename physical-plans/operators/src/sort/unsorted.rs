//! The rows of the next run, as they came.

use std::collections::HashSet;

use arrow::array::{Array, ArrayData, RecordBatch};
use arrow::row::Rows;
use datafusion::common::Result;

use super::gather::Pick;
use super::keys::{SortKeys, sort_rows};
use crate::row_bytes;

/// A run is sorted and gathered in the processor's cache, in a few milliseconds.
pub(super) const RUN_ROWS: usize = 1 << 17;
const RUN_BYTES: usize = 8 << 20;
/// A row's number, its batch's, and its packed key or its pick.
const SCRATCH_BYTES: usize = 24;

pub(super) struct Unsorted {
    pub(super) batches: Vec<RecordBatch>,
    pub(super) keys: Rows,
    row_bytes: usize,
    /// The allocations that the batches keep alive. Many batches may share one.
    buffers: HashSet<usize>,
    buffer_bytes: usize,
}

impl Unsorted {
    pub(super) fn new(keys: &SortKeys) -> Self {
        Self {
            batches: vec![],
            keys: keys.empty(),
            row_bytes: 0,
            buffers: HashSet::new(),
            buffer_bytes: 0,
        }
    }

    pub(super) fn push(&mut self, keys: &SortKeys, batch: RecordBatch) -> Result<()> {
        keys.append(&mut self.keys, &batch)?;
        self.row_bytes += row_bytes(&batch);
        for column in batch.columns() {
            self.count(&column.to_data());
        }
        self.batches.push(batch);
        Ok(())
    }

    fn count(&mut self, array: &ArrayData) {
        self.buffer_bytes += size_of::<ArrayData>();
        for buffer in (array.buffers().iter()).chain(array.nulls().map(|it| it.buffer())) {
            if self.buffers.insert(buffer.data_ptr().as_ptr().addr()) {
                self.buffer_bytes += buffer.capacity().max(buffer.len());
            }
        }
        array
            .child_data()
            .iter()
            .for_each(|child| self.count(child));
    }

    pub(super) fn is_full(&self) -> bool {
        self.keys.num_rows() >= RUN_ROWS || self.row_bytes >= RUN_BYTES
    }

    /// What it takes while its sorted copy is made.
    pub(super) fn peak_bytes(&self) -> usize {
        self.buffer_bytes + self.row_bytes + self.keys.size() + self.keys.num_rows() * SCRATCH_BYTES
    }

    /// The first `fetch` in order, of the rows whose keys are below `cutoff`.
    pub(super) async fn order(&self, cutoff: Option<&[u8]>, fetch: Option<usize>) -> Vec<Pick> {
        let mut rows: Vec<u32> = (0..self.keys.num_rows() as u32).collect();
        if let Some(cutoff) = cutoff {
            rows.retain(|&row| self.keys.row(row as usize).data() < cutoff);
        }
        sort_rows(&self.keys, &mut rows).await;
        rows.truncate(fetch.unwrap_or(usize::MAX));
        let (mut starts, mut owners) = (vec![], Vec::with_capacity(self.keys.num_rows()));
        for (batch, number) in self.batches.iter().zip(0_u32..) {
            starts.push(owners.len());
            owners.resize(owners.len() + batch.num_rows(), number);
        }
        let pick = |row: u32| {
            let batch = owners[row as usize] as usize;
            (batch, row as usize - starts[batch])
        };
        rows.into_iter().map(pick).collect()
    }
}
