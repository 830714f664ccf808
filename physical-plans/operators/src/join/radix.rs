//! Sorts the rows of either side into partitions by the hash of their keys.

use arrow::array::{Array, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat_batches, take};
use datafusion::common::{JoinSide, Result};

use super::dictionary::hashes;
use super::numbering::mixed;
use super::run::Run;
use super::spec::JoinSpec;
use super::values::{integers, null_rows};
use crate::{Memory, Spill, SpilledBatch, batch_of, compacted, row_bytes, yield_if_due};

/// In place of a partition's number.
pub(super) const NOWHERE: u8 = u8::MAX;
pub(super) const MIN_PARTITIONS: usize = 8;
const MAX_PARTITIONS: usize = 64;
/// A smaller batch costs more to write than its bytes do.
pub(super) const MIN_PIECE_BYTES: usize = 16 << 10;
const MAX_PIECE_ROWS: usize = 8192;

/// Rows on disk, in the order in which they came.
pub(super) type Spilled = Vec<SpilledBatch>;

/// Partitions of different levels have nothing to do with each other.
#[derive(Clone, Copy)]
pub(super) struct Radix {
    pub(super) level: u64,
    pub(super) partitions: usize,
}

/// Gathers rows until each partition has enough for a batch.
pub(super) struct Scatter<'a> {
    run: &'a Run,
    /// For each partition, slices of the batches so far.
    slices: Vec<Vec<RecordBatch>>,
    memory: Memory,
}

impl Radix {
    /// The first level, with as many partitions as the working memory has room for.
    pub(super) fn of(run: &Run) -> Self {
        let partitions = match run.join.keys.is_empty() {
            true => 1,
            false => (run.working_bytes / MIN_PIECE_BYTES).clamp(MIN_PARTITIONS, MAX_PARTITIONS),
        };
        Self {
            level: 0,
            partitions,
        }
    }

    /// Each row's partition. A row whose NULL key matches nothing goes [`NOWHERE`], unless it is a
    /// build row that the output may have.
    pub(super) fn places(
        &self,
        join: &JoinSpec,
        side: JoinSide,
        batch: &RecordBatch,
    ) -> Result<Vec<u8>> {
        let (seed, is_build) = (mixed(1, self.level as i64), side == JoinSide::Left);
        let (mut all, mut unmatched) = (vec![seed; batch.num_rows()], None);
        for key in &join.keys {
            let array = batch.column(if is_build { key.build } else { key.probe });
            let mut values = integers(array).map_or_else(|| hashes(array, seed), Ok)?;
            match key.nulls_are_equal {
                true => null_rows(array).into_iter().for_each(|row| values[row] = 0),
                false => {
                    unmatched =
                        NullBuffer::union(unmatched.as_ref(), array.logical_nulls().as_ref())
                }
            }
            for (hash, value) in all.iter_mut().zip(values) {
                *hash = mixed(*hash, value);
            }
        }
        let place = |hash: u64| (((hash >> 32) * self.partitions as u64) >> 32) as u8;
        let mut places: Vec<u8> = all.into_iter().map(place).collect();
        if let Some(unmatched) = unmatched {
            let are_kept = is_build && join.marks_build_rows();
            for row in (!unmatched.inner()).set_indices() {
                places[row] = match are_kept {
                    true => place(mixed(seed, row as i64)),
                    false => NOWHERE,
                };
            }
        }
        Ok(places)
    }
}

/// Those `rows` of `batch`.
pub(super) fn taken(batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
    let rows = UInt32Array::from(rows);
    let columns = batch.columns().iter().map(|it| Ok(take(it, &rows, None)?));
    batch_of(batch.schema(), columns.collect::<Result<_>>()?, rows.len())
}

/// Adds the rows of `batch` to `spilled`, in pieces of about so many `bytes` at most.
pub(super) fn write(
    spill: &mut Spill,
    batch: &RecordBatch,
    bytes: usize,
    spilled: &mut Spilled,
) -> Result<()> {
    let rows = batch.num_rows();
    let pieces = (row_bytes(batch).div_ceil(bytes)).max(rows.div_ceil(MAX_PIECE_ROWS));
    let step = rows.div_ceil(pieces.max(1)).max(1);
    for start in (0..rows).step_by(step) {
        spilled.push(spill.write(&batch.slice(start, step.min(rows - start)))?);
    }
    Ok(())
}

/// A block has whole pieces, and the table of one should fit in the working memory.
pub(super) fn piece_bytes(run: &Run) -> usize {
    (run.working_bytes / 8).max(MIN_PIECE_BYTES)
}

impl<'a> Scatter<'a> {
    pub(super) fn new(run: &'a Run, radix: Radix) -> Self {
        Self {
            run,
            slices: vec![vec![]; radix.partitions],
            memory: run.memory(),
        }
    }

    /// `places` are the partitions of the rows. Each keeps their order.
    pub(super) fn push(&mut self, batch: &RecordBatch, places: &[u8]) -> Result<()> {
        /// What it takes to describe a slice of a column.
        const SLICE_BYTES: usize = 128;
        let mut counts = [0_usize; 256];
        places.iter().for_each(|&it| counts[it as usize] += 1);
        let (mut next, mut total) = ([0; 256], 0);
        for (next, count) in next.iter_mut().zip(counts) {
            *next = total;
            total += count;
        }
        let mut rows = vec![0; total];
        for (row, &place) in (0..).zip(places) {
            rows[next[place as usize]] = row;
            next[place as usize] += 1;
        }
        rows.truncate(total - counts[NOWHERE as usize]);
        let sorted = compacted(&taken(batch, rows)?)?;
        let mut bytes = row_bytes(&sorted);
        for ((slices, count), end) in self.slices.iter_mut().zip(counts).zip(next) {
            if count > 0 {
                slices.push(sorted.slice(end - count, count));
                bytes += (1 + sorted.num_columns()) * SLICE_BYTES;
            }
        }
        self.memory.resize(self.memory.size() + bytes);
        Ok(())
    }

    pub(super) fn is_full(&self) -> bool {
        self.memory.size() >= self.run.working_bytes
    }

    /// Hands over each partition's rows, in a batch that shares no buffer with the others.
    pub(super) async fn flush(
        &mut self,
        mut keep: impl FnMut(usize, RecordBatch) -> Result<()>,
    ) -> Result<()> {
        for (partition, slices) in self.slices.iter_mut().enumerate() {
            let mut slices = std::mem::take(slices);
            if let Some(first) = slices.first() {
                let schema = first.schema();
                if slices.len() == 1 {
                    // Arrow does not copy a single one.
                    slices.push(first.slice(0, 0));
                }
                keep(partition, concat_batches(&schema, &slices)?)?;
                yield_if_due().await;
            }
        }
        self.memory.resize(0);
        Ok(())
    }

    /// Writes each partition's rows, and adds them to its entry of `spilled`.
    pub(super) async fn spill(&mut self, spill: &mut Spill, spilled: &mut [Spilled]) -> Result<()> {
        let bytes = piece_bytes(self.run);
        self.flush(|partition, batch| write(spill, &batch, bytes, &mut spilled[partition]))
            .await
    }
}
