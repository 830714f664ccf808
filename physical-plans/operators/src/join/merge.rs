//! Restores the order of the probe side after a spill, for a plan that may count on it.
//!
//! The rows of each table come in that order, so they are written as sorted runs and merged by the
//! number of their probe row. Among equal numbers the earlier run comes first, which keeps the
//! order of the build side too.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{concat_batches, interleave};
use arrow::datatypes::UInt64Type;
use datafusion::common::Result;
use futures::TryStreamExt;

use super::output::{Batches, Output};
use super::radix::{MIN_PARTITIONS, MIN_PIECE_BYTES, Spilled, write};
use super::run::Run;
use crate::{Memory, Spill, SpilledBatch, batch_of, compacted, row_bytes, yield_if_due};

/// Enough to merge the table and all the partitions of one level at once.
const MAX_RUNS: usize = 80;

/// Writes rows, and starts a new run wherever their numbers fall.
struct RunWriter {
    runs: Vec<Spilled>,
    last: u64,
    pending: Vec<RecordBatch>,
    memory: Memory,
    piece_bytes: usize,
    spill: Spill,
}

struct Merge {
    /// What is left of each run's current batch, and its further batches.
    runs: Vec<(Option<RecordBatch>, std::vec::IntoIter<SpilledBatch>)>,
    _memory: Memory,
}

fn numbers(batch: &RecordBatch) -> &[u64] {
    let last = batch.column(batch.num_columns() - 1);
    last.as_primitive::<UInt64Type>().values()
}

/// Yields `rows` by their last column, and without it.
pub(super) async fn in_probe_order(
    run: &Run,
    mut rows: Batches,
    output: &mut Output,
) -> Result<()> {
    let most = (run.working_bytes / MIN_PIECE_BYTES).clamp(MIN_PARTITIONS, MAX_RUNS);
    let piece_bytes = (run.working_bytes / most).max(MIN_PIECE_BYTES);
    let mut writer = RunWriter::new(run, piece_bytes);
    while let Some(batch) = rows.try_next().await? {
        writer.push(batch)?;
    }
    let mut runs = writer.finish()?;
    while runs.len() > most {
        let (mut writer, mut rest) = (RunWriter::new(run, piece_bytes), runs.into_iter());
        while rest.len() > 0 {
            let mut merge = Merge::new(run, rest.by_ref().take(most).collect());
            while let Some(batch) = merge.next()? {
                writer.push(batch)?;
                yield_if_due().await;
            }
        }
        runs = writer.finish()?;
    }
    let mut merge = Merge::new(run, runs);
    while let Some(batch) = merge.next()? {
        let columns = batch.columns()[..batch.num_columns() - 1].to_vec();
        let batch = batch_of(run.join.schema.clone(), columns, batch.num_rows())?;
        output.emit(batch).await;
        yield_if_due().await;
    }
    Ok(())
}

impl RunWriter {
    fn new(run: &Run, piece_bytes: usize) -> Self {
        Self {
            runs: vec![vec![]],
            last: 0,
            pending: vec![],
            memory: run.memory(),
            piece_bytes,
            spill: run.spill(),
        }
    }

    /// The numbers within `batch` do not fall.
    fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let (Some(&first), Some(&last)) = (numbers(&batch).first(), numbers(&batch).last()) else {
            return Ok(());
        };
        if first < self.last {
            self.flush()?;
            self.runs.push(vec![]);
        }
        self.last = last;
        self.memory.resize(self.memory.size() + row_bytes(&batch));
        // Its strings would keep those of a whole table alive.
        self.pending.push(compacted(&batch)?);
        if self.memory.size() >= self.piece_bytes {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        if let (Some(first), Some(run)) = (pending.first(), self.runs.last_mut()) {
            let batch = concat_batches(first.schema_ref(), &pending)?;
            write(&mut self.spill, &batch, self.piece_bytes, run)?;
        }
        self.memory.resize(0);
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Spilled>> {
        self.flush()?;
        Ok(self.runs)
    }
}

impl Merge {
    fn new(run: &Run, runs: Vec<Spilled>) -> Self {
        let (memory, largest) = (run.memory(), |run: &Spilled| {
            run.iter().map(SpilledBatch::bytes).max()
        });
        memory.resize(runs.iter().filter_map(largest).sum());
        Self {
            runs: runs.into_iter().map(|it| (None, it.into_iter())).collect(),
            _memory: memory,
        }
    }

    /// All the rows up to the end of the current batch that ends first.
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        for (current, rest) in &mut self.runs {
            if current.is_none() {
                *current = rest.next().map(|batch| batch.read()).transpose()?;
            }
        }
        self.runs.retain(|(current, _)| current.is_some());
        let ends = (self.runs.iter().enumerate())
            .filter_map(|(nth, (current, _))| Some((*numbers(current.as_ref()?).last()?, nth)));
        let Some(end) = ends.min() else {
            return Ok(None);
        };
        let (mut sources, mut rows) = (vec![], vec![]);
        for (nth, (current, _)) in self.runs.iter_mut().enumerate() {
            let Some(batch) = current else { continue };
            let count = numbers(batch).partition_point(|&number| (number, nth) <= end);
            if count > 0 {
                let taken = numbers(batch)[..count].iter().enumerate();
                rows.extend(taken.map(|(row, &number)| (number, (sources.len(), row))));
                let left = batch.num_rows() - count;
                sources.push(batch.clone());
                *current = (left > 0).then(|| batch.slice(count, left));
            }
        }
        rows.sort_by_key(|&(number, _)| number);
        let rows: Vec<(usize, usize)> = rows.into_iter().map(|(_, row)| row).collect();
        let column = |nth: usize| {
            let arrays: Vec<&dyn Array> =
                sources.iter().map(|it| it.column(nth).as_ref()).collect();
            Ok(interleave(&arrays, &rows)?)
        };
        let columns = (0..sources[0].num_columns()).map(column);
        batch_of(
            sources[0].schema(),
            columns.collect::<Result<_>>()?,
            rows.len(),
        )
        .map(Some)
    }
}
