//! A window over rows in any order. They are radix-partitioned by the hash of their partition keys,
//! and each part is then ordered and evaluated while it is in the processor's cache.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, interleave_record_batch};
use datafusion::common::Result;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::{columns, gathered, hashes, sort_columns};
use super::order::{SortKeys, by_group};
use super::partitions::runs;
use super::run::{MAX_BATCH_BYTES, Run};
use super::sorted;
use crate::leaf::BatchStream;

const RADIX_BITS: u32 = 10;
const RADIXES: usize = 1 << RADIX_BITS;
/// Enough to give each part a run of rows, and few enough to be scattered within the cache.
const BATCHES_IN_CHUNK: usize = 8;
const MAX_CHUNK_BYTES: usize = 64 << 20;

pub(super) fn evaluate(run: Run, input: BatchStream) -> BatchStream {
    stream::once(read(run, input)).try_flatten().boxed()
}

/// Rows in the order of their radixes.
struct Chunk {
    batch: RecordBatch,
    hashes: Vec<u64>,
    bounds: Vec<u32>,
}

impl Chunk {
    fn of(run: &Run, batches: &[RecordBatch]) -> Result<Self> {
        let _timer = run.time.timer();
        let (mut all, mut places) = (Vec::<u64>::new(), Vec::<(u32, u32)>::new());
        for (number, batch) in batches.iter().enumerate() {
            let keys = columns(&run.window.partition_by, batch)?;
            all.extend(hashes(&keys, batch.num_rows())?);
            places.extend((0..batch.num_rows() as u32).map(|row| (number as u32, row)));
        }
        let radix = |hash: &u64| (hash >> (u64::BITS - RADIX_BITS)) as u32;
        let radixes: Vec<u32> = all.iter().map(radix).collect();
        let (rows, bounds) = by_group(all.into_iter().zip(places), &radixes, RADIXES);
        let (hashes, places): (Vec<u64>, Vec<(usize, usize)>) = (rows.into_iter())
            .map(|(hash, (number, row))| (hash, (number as usize, row as usize)))
            .unzip();
        let batches: Vec<&RecordBatch> = batches.iter().collect();
        Ok(Self {
            batch: interleave_record_batch(&batches, &places)?,
            hashes,
            bounds,
        })
    }

    fn rows(&self, radixes: &Range<usize>) -> Range<usize> {
        self.bounds[radixes.start] as usize..self.bounds[radixes.end] as usize
    }
}

async fn read(run: Run, mut input: BatchStream) -> Result<BatchStream> {
    let reservation = run.reservation();
    let (mut chunks, mut held, mut rows) = (vec![], RecordBatchMemoryCounter::new(), 0);
    let (mut waiting, mut waiting_rows) = (vec![], 0);
    let mut waiting_memory = RecordBatchMemoryCounter::new();
    loop {
        let batch = input.try_next().await?;
        let has_ended = batch.is_none();
        if let Some(batch) = batch {
            waiting_rows += batch.num_rows();
            waiting_memory.count_batch(&batch);
            waiting.push(batch);
        }
        let is_full = waiting_rows / BATCHES_IN_CHUNK >= run.batch_size()
            || waiting_memory.memory_usage() > MAX_CHUNK_BYTES;
        if waiting_rows > 0 && (is_full || has_ended) {
            let chunk = Chunk::of(&run, &std::mem::take(&mut waiting))?;
            held.count_batch(&chunk.batch);
            chunks.push(chunk);
            rows += std::mem::take(&mut waiting_rows);
            waiting_memory = RecordBatchMemoryCounter::new();
        }
        let bytes = held.memory_usage() + rows * size_of::<u64>();
        let needed = bytes + 2 * waiting_memory.memory_usage();
        if reservation.try_resize(needed).is_err() {
            // The sort takes these rows at once, and reserves them in its own name.
            drop(reservation);
            let size = run.batch_size();
            let copies = (chunks.into_iter())
                .flat_map(move |chunk| copies(chunk.batch, 0..chunk.hashes.len(), size));
            let rest = stream::iter((!has_ended).then_some(input)).flatten();
            let all = stream::iter(copies.chain(waiting.into_iter().map(Ok))).chain(rest);
            let all = run.sort(all.boxed())?;
            return Ok(sorted::evaluate(run, all));
        }
        if has_ended {
            let parts = Parts {
                working: reservation.new_empty(),
                _reservation: reservation,
                row_bytes: bytes / rows.max(1),
                run,
                chunks,
                next: 0,
            };
            return Ok(parts.into_stream());
        }
    }
}

/// `rows` of `batch` in batches that share no buffer with it.
fn copies(
    batch: RecordBatch,
    rows: Range<usize>,
    size: usize,
) -> impl Iterator<Item = Result<RecordBatch>> + Send + 'static {
    let end = rows.end;
    rows.step_by(size).map(move |start| {
        let rows = start as u32..end.min(start + size) as u32;
        gathered(&batch, rows.collect())
    })
}

struct Parts {
    run: Run,
    chunks: Vec<Chunk>,
    /// The first radix that is still to be evaluated.
    next: usize,
    row_bytes: usize,
    _reservation: MemoryReservation,
    working: MemoryReservation,
}

impl Parts {
    fn into_stream(self) -> BatchStream {
        let steps = stream::try_unfold(self, |mut parts| async move {
            tokio::task::yield_now().await;
            let output = parts.step()?;
            Result::<_>::Ok(output.map(|output| (output, parts)))
        });
        steps.try_flatten().boxed()
    }

    /// Evaluates the next radixes that together fill a batch.
    fn step(&mut self) -> Result<Option<BatchStream>> {
        let (start, size, mut rows) = (self.next, self.run.batch_size(), 0);
        while self.next < RADIXES && rows < size {
            let radix = self.next..self.next + 1;
            rows += (self.chunks.iter())
                .map(|chunk| chunk.rows(&radix).len())
                .sum::<usize>();
            self.next += 1;
        }
        if rows == 0 {
            return Ok(None);
        }
        let (radixes, bytes) = (start..self.next, rows * self.row_bytes);
        let window = &self.run.window;
        // Like any operator, it has a few batches in hand that are not counted.
        let needed = match rows / BATCHES_IN_CHUNK > size {
            true => window.working_bytes(rows, bytes),
            false => 0,
        };
        let fits = rows <= window.max_rows()
            && bytes <= MAX_BATCH_BYTES
            && self.working.try_resize(needed).is_ok();
        if fits && let Some(output) = self.evaluate(&radixes)? {
            return Ok(Some(output));
        }
        self.working.free();
        let slices: Vec<_> = (self.chunks.iter())
            .map(|chunk| copies(chunk.batch.clone(), chunk.rows(&radixes), size))
            .collect();
        let all = stream::iter(slices.into_iter().flatten()).boxed();
        Ok(Some(sorted::evaluate(
            self.run.clone(),
            self.run.sort(all)?,
        )))
    }

    /// `None` if two partitions have the same hash.
    fn evaluate(&self, radixes: &Range<usize>) -> Result<Option<BatchStream>> {
        let (window, _timer) = (&self.run.window, self.run.time.timer());
        let (mut slices, mut hashes) = (vec![], Vec::<u64>::new());
        for chunk in &self.chunks {
            let rows = chunk.rows(radixes);
            if !rows.is_empty() {
                slices.push(chunk.batch.slice(rows.start, rows.len()));
                hashes.extend_from_slice(&chunk.hashes[rows]);
            }
        }
        let batch = concat_batches(&window.input_schema, &slices)?;
        let (groups, count) = numbered(&hashes);
        let keys = SortKeys::new(&sort_columns(&window.order_by, &batch)?, hashes.len())?;
        let (order, bounds) = keys.order(&groups, count);
        drop(keys);
        let batch = gathered(&batch, order)?;
        // Keys are compared only now, when each is next to its equals.
        match runs(&columns(&window.partition_by, &batch)?, hashes.len())? == bounds {
            true => self.run.evaluate(&batch, &bounds).map(Some),
            false => Ok(None),
        }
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
