//! A window over rows in any order. They are radix-partitioned by the hash of their partition keys,
//! and each part is then ordered and evaluated while it is in the processor's cache.
//!
//! A part that is too large for that is partitioned again. If one key has most of its rows, no hash
//! would split it, so that key's rows are sorted instead.

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat_batches, filter_record_batch};
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::{columns, gathered, sort_columns};
use super::chunks::{Chunks, PART_BYTES, hashes_at};
use super::order::SortKeys;
use super::pages::{Stored, read_all};
use super::partitions::{equal_to, runs};
use super::run::Run;
use super::{output, sorted};
use crate::leaf::BatchStream;
use crate::{Memory, yield_if_due};

/// Rows that so many levels have not told apart have the same hash.
const MAX_LEVEL: usize = 6;

/// `level` is how often the rows have been partitioned before.
pub(super) fn evaluate(run: Run, level: usize, input: BatchStream) -> BatchStream {
    let parts = stream::once(async move {
        let chunks = Chunks::read(&run, level, input).await?;
        let parts = Parts { run, level, chunks };
        Result::<_>::Ok(stream::try_unfold(parts, |mut parts| async move {
            let output = parts.step().await?;
            Result::<_>::Ok(output.map(|output| (output, parts)))
        }))
    });
    parts.try_flatten().try_flatten().boxed()
}

struct Parts {
    run: Run,
    level: usize,
    chunks: Chunks,
}

impl Parts {
    /// The output for the next part.
    async fn step(&mut self) -> Result<Option<BatchStream>> {
        yield_if_due().await;
        let memory = self.run.memory();
        let (extent, fits) = loop {
            let Some(extent) = self.chunks.next_extent() else {
                return Ok(None);
            };
            let needed = match self.run.is_small(extent.rows, extent.bytes) {
                true => self.run.window.working_bytes(extent.rows, extent.bytes),
                // Room for a copy, with its hashes or sort keys.
                false => 2 * (extent.bytes + extent.rows * size_of::<u64>()),
            };
            // Like any operator, it has a few batches in hand whatever the pool says.
            if extent.rows / 2 <= self.run.batch_size() && extent.bytes <= 2 * PART_BYTES {
                memory.resize(needed);
                break (extent, true);
            }
            let fits = memory.try_resize(needed);
            if fits || !self.chunks.spill().await? {
                break (extent, fits);
            }
        };
        let rows = self.chunks.take(&extent);
        if !fits || !self.run.is_small(extent.rows, extent.bytes) {
            return self.split(rows).map(Some);
        }
        let hashes = self.chunks.hashes(&extent);
        let output = evaluate_part(&self.run, self.level, rows, hashes, memory);
        self.run.timed(output).await.map(Some)
    }

    /// The output for rows that are too many for one batch.
    fn split(&self, rows: Vec<Stored>) -> Result<BatchStream> {
        let (run, level) = (self.run.clone(), self.level + 1);
        if level > MAX_LEVEL {
            return by_sorting(&run, read_all(rows));
        }
        // A key that has most of the rows is likely to have any one of them.
        let sample = rows[rows.len() / 2].read()?;
        let middle = sample.slice(sample.num_rows() / 2, 1);
        let key = columns(&run.window.partition_by, &gathered(&middle, vec![0])?)?;
        if has_key(&run, &sample, &key)?.count_set_bits() * 2 <= sample.num_rows() {
            return Ok(evaluate(run, level, read_all(rows)));
        }
        let [own, others] = [true, false].map(|is_own| {
            let (run, key) = (run.clone(), key.clone());
            let kept = read_all(rows.clone()).map(move |batch| {
                let batch = batch?;
                let own = has_key(&run, &batch, &key)?;
                let kept = BooleanArray::new(if is_own { own } else { !&own }, None);
                Ok(filter_record_batch(&batch, &kept)?)
            });
            kept.boxed()
        });
        let own = run.sort(&run.window.input_schema, run.window.order_by.clone(), own)?;
        let own = sorted::evaluate(run.clone(), own);
        Ok(stream::iter([own, evaluate(run, level, others)])
            .flatten()
            .boxed())
    }
}

fn has_key(run: &Run, batch: &RecordBatch, key: &[ArrayRef]) -> Result<BooleanBuffer> {
    let is_equal = equal_to(&columns(&run.window.partition_by, batch)?, key)?;
    Ok(BooleanBuffer::collect_bool(batch.num_rows(), is_equal))
}

fn by_sorting(run: &Run, rows: BatchStream) -> Result<BatchStream> {
    let rows = run.sort(&run.window.input_schema, run.window.ordering(), rows)?;
    Ok(sorted::evaluate(run.clone(), rows))
}

/// `hashes` are those of the first of `rows`.
async fn evaluate_part(
    run: &Run,
    level: usize,
    rows: Vec<Stored>,
    mut hashes: Vec<u64>,
    memory: Memory,
) -> Result<BatchStream> {
    let (window, mut batches) = (&run.window, vec![]);
    for stored in &rows {
        batches.push(stored.read()?);
        if matches!(stored, Stored::Spilled(_)) {
            yield_if_due().await;
        }
    }
    let batch = concat_batches(&window.input_schema, &batches)?;
    drop(batches);
    let (known, count) = (hashes.len(), batch.num_rows());
    if known < count {
        hashes.extend(hashes_at(run, level, &batch.slice(known, count - known))?);
    }
    let (groups, group_count) = numbered(&hashes);
    drop(hashes);
    yield_if_due().await;
    let keys = SortKeys::new(&sort_columns(&window.order_by, &batch)?, count)?;
    let (order, bounds) = keys.order(&groups, group_count);
    drop((keys, groups));
    yield_if_due().await;
    let batch = gathered(&batch, order)?;
    // Keys are compared only now, when each is next to its equals. Two may have the same hash.
    match runs(&columns(&window.partition_by, &batch)?, count)? == bounds {
        true => Ok(output::of_small(run, batch, bounds, memory)),
        false => by_sorting(run, read_all(rows)),
    }
}

/// A number for each distinct hash, and how many there are.
fn numbered(hashes: &[u64]) -> (Vec<u32>, usize) {
    const FREE: u32 = u32::MAX;
    let mask = (2 * hashes.len()).next_power_of_two() - 1;
    let (mut slots, mut distinct) = (vec![FREE; mask + 1], Vec::<u64>::new());
    let number = |&hash: &u64| {
        let mut slot = (hash >> 20) as usize & mask;
        while slots[slot] != FREE && distinct[slots[slot] as usize] != hash {
            slot = (slot + 1) & mask;
        }
        if slots[slot] == FREE {
            slots[slot] = distinct.len() as u32;
            distinct.push(hash);
        }
        slots[slot]
    };
    let numbers = hashes.iter().map(number).collect();
    (numbers, distinct.len())
}
