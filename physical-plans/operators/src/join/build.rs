//! Reads a join's build side: into one table, and by partition to disk as far as it does not fit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{JoinSide, Result};
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::radix::{Radix, Scatter, Spilled, piece_bytes, write};
use super::run::Run;
use super::spec::narrowed;
use super::table::{JoinTable, MAX_ROWS, TableBuilder, table_bytes};
use crate::{Memory, Spill, compacted, row_bytes, yield_if_due};

#[derive(Clone)]
pub(super) struct Built {
    pub(super) table: Arc<JoinTable>,
    /// For each partition, or empty if the table has them all. One that it has is empty too.
    pub(super) spilled: Arc<[Spilled]>,
}

/// The partitions of a build side that was refused memory.
struct Partitions<'a> {
    run: &'a Run,
    held: Vec<Held>,
    spilled: Vec<Spilled>,
    spill: Spill,
    /// For the table of those that are held.
    memory: Memory,
}

#[derive(Clone, Default)]
struct Held {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

/// Holds what a table of so many `rows` and `bytes` needs, if the pool would give twice that. The
/// table stays while the operators above it run, and they need room too.
pub(super) fn reserve_table(run: &Run, memory: &Memory, rows: usize, bytes: usize) -> bool {
    let bytes = table_bytes(&run.join, rows, bytes);
    let fits = rows <= MAX_ROWS && (bytes <= run.working_bytes || memory.try_resize(2 * bytes));
    if fits {
        memory.resize(bytes);
    }
    fits
}

/// The table is for so many `probes`.
pub(super) async fn build(
    run: Run,
    mut input: SendableRecordBatchStream,
    probes: usize,
) -> Result<Built> {
    let (mut builder, memory) = (TableBuilder::new(&run), run.memory());
    let mut fits = true;
    while fits && let Some(batch) = input.try_next().await? {
        run.build_rows.add(batch.num_rows());
        builder.push(narrowed(&run.join.build, &batch)?)?;
        fits = builder.rows() <= MAX_ROWS && memory.try_resize(builder.peak_bytes());
        yield_if_due().await;
    }
    let built = match fits {
        true => {
            drop(input);
            Built {
                table: builder.finish(memory, probes).await?,
                spilled: Arc::default(),
            }
        }
        false => {
            let partitions = Partitions::of(&run, builder.into_batches(), memory, input).await?;
            partitions.finish(probes).await?
        }
    };
    run.build_bytes.set(built.table.memory.size());
    Ok(built)
}

impl<'a> Partitions<'a> {
    /// Of the batches that are `read` and held by `memory`, and of the rest of the `input`.
    async fn of(
        run: &'a Run,
        read: Vec<(RecordBatch, usize)>,
        memory: Memory,
        mut input: SendableRecordBatchStream,
    ) -> Result<Self> {
        memory.resize(read.iter().map(|(_, bytes)| bytes).sum());
        let radix = Radix::of(run);
        let mut all = Self {
            run,
            held: vec![Held::default(); radix.partitions],
            spilled: vec![vec![]; radix.partitions],
            spill: run.spill(),
            memory: run.memory(),
        };
        let (mut read, mut scatter) = (read.into_iter(), Scatter::new(run, radix));
        loop {
            let batch = if let Some((batch, bytes)) = read.next() {
                memory.resize(memory.size() - bytes);
                batch
            } else if let Some(batch) = input.try_next().await? {
                run.build_rows.add(batch.num_rows());
                narrowed(&run.join.build, &batch)?
            } else {
                break;
            };
            scatter.push(&batch, &radix.places(&run.join, JoinSide::Left, &batch)?)?;
            if scatter.is_full() {
                all.take(&mut scatter).await?;
            }
            yield_if_due().await;
        }
        all.take(&mut scatter).await?;
        Ok(all)
    }

    /// Takes the rows of `scatter`, and spills the largest partitions until the others fit.
    async fn take(&mut self, scatter: &mut Scatter<'_>) -> Result<()> {
        let bytes = piece_bytes(self.run);
        let keep = |partition: usize, batch: RecordBatch| {
            let (held, spilled) = (&mut self.held[partition], &mut self.spilled[partition]);
            if !spilled.is_empty() {
                return write(&mut self.spill, &batch, bytes, spilled);
            }
            held.rows += batch.num_rows();
            held.bytes += row_bytes(&batch);
            held.batches.push(compacted(&batch)?);
            Ok(())
        };
        scatter.flush(keep).await?;
        while !self.fits()
            && let Some(largest) = (0..self.held.len()).max_by_key(|&nth| self.held[nth].rows)
        {
            for batch in std::mem::take(&mut self.held[largest]).batches {
                write(&mut self.spill, &batch, bytes, &mut self.spilled[largest])?;
                yield_if_due().await;
            }
        }
        Ok(())
    }

    fn fits(&self) -> bool {
        let rows = self.held.iter().map(|it| it.rows).sum();
        let bytes = self.held.iter().map(|it| it.bytes).sum();
        // What it has been given already it keeps, whatever others have taken since.
        (rows <= MAX_ROWS && table_bytes(&self.run.join, rows, bytes) <= self.memory.size())
            || reserve_table(self.run, &self.memory, rows, bytes)
    }

    async fn finish(mut self, probes: usize) -> Result<Built> {
        let mut builder = TableBuilder::new(self.run);
        for batch in self.held.into_iter().flat_map(|it| it.batches) {
            builder.push(batch)?;
            yield_if_due().await;
        }
        if self.spilled.iter().all(Vec::is_empty) {
            self.spilled.clear();
        }
        Ok(Built {
            table: builder.finish(self.memory, probes).await?,
            spilled: self.spilled.into(),
        })
    }
}
