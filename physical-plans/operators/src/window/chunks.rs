//! The rows of a hashed window, by the radix of their hash. Those that do not fit are on disk, in
//! buckets of neighbouring radixes.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, interleave_record_batch};
use datafusion::common::Result;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use futures::TryStreamExt;

use super::batches::{MIXER, columns, hashes, sliced};
use super::order::by_group;
use super::pages::Stored;
use super::run::Run;
use crate::leaf::BatchStream;
use crate::{Memory, Spill, SpilledBatch, compacted, row_bytes, yield_if_due};

const RADIX_BITS: u32 = 10;
const RADIXES: usize = 1 << RADIX_BITS;
/// Enough to give each part a run of rows, and few enough to be scattered within the cache.
const BATCHES_IN_CHUNK: usize = 8;
const MAX_CHUNK_BYTES: usize = 64 << 20;
/// While a chunk is made, each row has its hash and its place three times over.
const SCATTER_BYTES: usize = 56;
/// There are as many buckets as memory has room for writes of this size.
const WRITE_BYTES: usize = 64 << 10;
const MIN_BUCKETS: usize = 32;
const MAX_BUCKETS: usize = 128;
/// Radixes are taken together until they fill a batch, or have so many bytes.
pub(super) const PART_BYTES: usize = 2 << 20;

/// The hashes of the partition keys. Those of one `level` tell nothing about those of the next.
pub(super) fn hashes_at(run: &Run, level: usize, batch: &RecordBatch) -> Result<Vec<u64>> {
    let mut all = hashes(&columns(&run.window.partition_by, batch)?, batch.num_rows())?;
    for _ in 0..level {
        for hash in &mut all {
            *hash = (*hash ^ (*hash >> 32)).wrapping_mul(MIXER);
        }
    }
    Ok(all)
}

/// Rows in the order of their radixes.
struct Chunk {
    batch: RecordBatch,
    hashes: Vec<u64>,
    bounds: Vec<u32>,
    /// Of the batch's own rows.
    bytes: usize,
}

impl Chunk {
    fn of(run: &Run, level: usize, batches: &[RecordBatch]) -> Result<Self> {
        let _timer = run.time.timer();
        let (mut all, mut places) = (Vec::<u64>::new(), Vec::<(u32, u32)>::new());
        for (number, batch) in batches.iter().enumerate() {
            all.extend(hashes_at(run, level, batch)?);
            places.extend((0..batch.num_rows() as u32).map(|row| (number as u32, row)));
        }
        let radix = |hash: &u64| (hash >> (u64::BITS - RADIX_BITS)) as u32;
        let radixes: Vec<u32> = all.iter().map(radix).collect();
        let (rows, bounds) = by_group(all.into_iter().zip(places), &radixes, RADIXES);
        let (hashes, places): (Vec<u64>, Vec<(usize, usize)>) = (rows.into_iter())
            .map(|(hash, (number, row))| (hash, (number as usize, row as usize)))
            .unzip();
        let batch = interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &places)?;
        Ok(Self {
            bytes: row_bytes(&batch),
            batch,
            hashes,
            bounds,
        })
    }

    fn rows(&self, radixes: &Range<usize>) -> Range<usize> {
        self.bounds[radixes.start] as usize..self.bounds[radixes.end] as usize
    }

    fn slice(&self, radixes: &Range<usize>) -> Option<RecordBatch> {
        let rows = self.rows(radixes);
        (!rows.is_empty()).then(|| self.batch.slice(rows.start, rows.len()))
    }
}

/// Some radixes, which have whole partitions.
pub(super) struct Extent {
    radixes: Range<usize>,
    pub(super) rows: usize,
    pub(super) bytes: usize,
}

pub(super) struct Chunks {
    run: Run,
    chunks: Vec<Chunk>,
    buffers: RecordBatchMemoryCounter,
    /// Of the hashes and bounds of `chunks`, and of the entries of `buckets`.
    index_bytes: usize,
    /// None until the first spill.
    buckets: Vec<Vec<SpilledBatch>>,
    /// The first radix that is still to be taken.
    next: usize,
    memory: Memory,
    spill: Spill,
}

impl Chunks {
    pub(super) async fn read(run: &Run, level: usize, input: BatchStream) -> Result<Self> {
        let mut all = Self {
            run: run.clone(),
            chunks: vec![],
            buffers: RecordBatchMemoryCounter::new(),
            index_bytes: 0,
            buckets: vec![],
            next: 0,
            memory: run.memory(),
            spill: run.spill(),
        };
        let (mut input, mut is_tight) = (sliced(input, run.batch_size()), false);
        let (mut waiting, mut rows, mut buffers) = (vec![], 0, RecordBatchMemoryCounter::new());
        while let Some(batch) = input.try_next().await? {
            let batch = if is_tight { compacted(&batch)? } else { batch };
            rows += batch.num_rows();
            buffers.count_batch(&batch);
            waiting.push(batch);
            let bytes = buffers.memory_usage();
            let needed = 2 * bytes + rows * SCATTER_BYTES;
            let fits = all.memory.try_resize(all.bytes() + needed);
            if fits && rows / BATCHES_IN_CHUNK < run.batch_size() && bytes <= MAX_CHUNK_BYTES {
                continue;
            }
            all.push(Chunk::of(run, level, &std::mem::take(&mut waiting))?);
            (rows, buffers) = (0, RecordBatchMemoryCounter::new());
            if !fits && !std::mem::replace(&mut is_tight, true) {
                // It may be enough to let go of the buffers that the strings came from.
                for chunk in &mut all.chunks {
                    chunk.batch = compacted(&chunk.batch)?;
                    yield_if_due().await;
                }
                all.recount();
            }
            // The next chunk needs room too, or it would be a small one.
            let room = 2 * all.chunks.last().map_or(0, |chunk| chunk.bytes);
            while !fits && !all.memory.try_resize(all.bytes() + room) && all.spill().await? {}
        }
        if rows > 0 {
            all.push(Chunk::of(run, level, &waiting)?);
        }
        all.memory.resize(all.bytes());
        Ok(all)
    }

    fn bytes(&self) -> usize {
        self.buffers.memory_usage() + self.index_bytes
    }

    fn push(&mut self, chunk: Chunk) {
        self.buffers.count_batch(&chunk.batch);
        self.index_bytes += size_of_val(&chunk.hashes[..]) + size_of_val(&chunk.bounds[..]);
        self.chunks.push(chunk);
    }

    fn recount(&mut self) {
        let entries: usize = self.buckets.iter().map(Vec::capacity).sum();
        self.index_bytes = entries * size_of::<SpilledBatch>();
        self.buffers = RecordBatchMemoryCounter::new();
        for chunk in std::mem::take(&mut self.chunks) {
            self.push(chunk);
        }
        self.memory.resize(self.bytes());
    }

    /// Writes the latest chunks, as many as give each bucket a write that is worth its cost. False
    /// if there are none.
    pub(super) async fn spill(&mut self) -> Result<bool> {
        if self.chunks.is_empty() {
            return Ok(false);
        }
        if self.buckets.is_empty() {
            let count = (self.bytes() / WRITE_BYTES).clamp(MIN_BUCKETS, MAX_BUCKETS);
            self.buckets = vec![vec![]; count.next_power_of_two()];
        }
        let (mut leaving, mut bytes) = (vec![], 0);
        while bytes < self.buckets.len() * WRITE_BYTES
            && let Some(chunk) = self.chunks.pop()
        {
            bytes += chunk.bytes;
            leaving.push(chunk);
        }
        let all_rows: usize = leaving.iter().map(|chunk| chunk.hashes.len()).sum();
        let width = RADIXES / self.buckets.len();
        for bucket in self.next / width..self.buckets.len() {
            let radixes = self.next.max(bucket * width)..(bucket + 1) * width;
            let slices: Vec<_> = leaving.iter().filter_map(|it| it.slice(&radixes)).collect();
            // The slices of a key with many of the rows are large enough as they are.
            let rows: usize = slices.iter().map(RecordBatch::num_rows).sum();
            let is_heavy = rows > self.run.batch_size().max(all_rows / 8);
            let together = if is_heavy { 1 } else { slices.len().max(1) };
            for slices in slices.chunks(together) {
                let _timer = self.run.time.timer();
                let batch = concat_batches(&self.run.window.input_schema, slices)?;
                let (rows, size) = (batch.num_rows(), self.run.batch_size());
                for start in (0..rows).step_by(size) {
                    let piece = batch.slice(start, size.min(rows - start));
                    self.buckets[bucket].push(self.spill.write(&piece)?);
                }
            }
            yield_if_due().await;
        }
        drop(leaving);
        self.recount();
        Ok(true)
    }

    /// The next radixes to evaluate. Once there are buckets, they end where one does.
    pub(super) fn next_extent(&self) -> Option<Extent> {
        let width = RADIXES.checked_div(self.buckets.len()).unwrap_or(1);
        let (mut end, mut rows, mut bytes) = (self.next, 0, 0);
        while end < RADIXES && rows < self.run.batch_size() && bytes < PART_BYTES {
            let radixes = end..(end / width + 1) * width;
            for chunk in &self.chunks {
                let own = chunk.rows(&radixes).len();
                rows += own;
                bytes += own * chunk.bytes / chunk.hashes.len();
            }
            for spilled in self.buckets.get(end / width).into_iter().flatten() {
                rows += spilled.rows();
                bytes += spilled.bytes();
            }
            end = radixes.end;
        }
        (rows > 0).then_some(Extent {
            radixes: self.next..end,
            rows,
            bytes,
        })
    }

    /// The rows of [`Self::next_extent`]. Those in memory come first.
    pub(super) fn take(&mut self, extent: &Extent) -> Vec<Stored> {
        let radixes = &extent.radixes;
        let held = self.chunks.iter().filter_map(|chunk| chunk.slice(radixes));
        let mut all: Vec<Stored> = held.map(Stored::Held).collect();
        if let Some(width) = RADIXES.checked_div(self.buckets.len()) {
            for bucket in &mut self.buckets[radixes.start / width..radixes.end / width] {
                all.extend(std::mem::take(bucket).into_iter().map(Stored::Spilled));
            }
        }
        self.next = radixes.end;
        all
    }

    /// Of those rows of `extent` that are in memory.
    pub(super) fn hashes(&self, extent: &Extent) -> Vec<u64> {
        let mut all = Vec::with_capacity(extent.rows);
        for chunk in &self.chunks {
            all.extend_from_slice(&chunk.hashes[chunk.rows(&extent.radixes)]);
        }
        all
    }
}
