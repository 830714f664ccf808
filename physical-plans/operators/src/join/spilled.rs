//! Joins the partitions that went to disk.
//!
//! One whose table does not fit is partitioned again. If that would not help, because one key has
//! most of its rows or there is no key, its probe rows pass over one block of it after another.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::common::{JoinSide, Result};

use super::build::reserve_table;
use super::output::Output;
use super::probe::{Pass, Prober};
use super::radix::{MIN_PARTITIONS, Radix, Scatter, Spilled};
use super::run::Run;
use super::spec::{JoinSpec, unnamed};
use super::table::{TableBuilder, table_bytes};
use crate::{Memory, Spill, SpilledBatch, yield_if_due};

/// To partition a row again costs about as much as to read it and look it up so many times.
const PASSES_PER_SPLIT: usize = 3;

/// Rows of both sides, whose join needs no others.
pub(super) struct Part {
    build: Spilled,
    probe: Spilled,
    level: u64,
    /// False once partitioning has left most of the build rows together.
    may_split: bool,
}

/// Whether the rows of each batch of the probe side have matched in any block so far.
struct ProbeMarks {
    batches: Vec<Marks>,
    memory: Memory,
    spill: Spill,
}

#[derive(Clone)]
enum Marks {
    None,
    Held(RecordBatch),
    Spilled(SpilledBatch),
}

fn rows_of(batches: &[SpilledBatch]) -> usize {
    batches.iter().map(SpilledBatch::rows).sum()
}

/// The parts for so many `threads`, the largest last. Each of `probes` has every partition.
pub(super) fn parts(
    join: &JoinSpec,
    build: &[Spilled],
    probes: Vec<Vec<Spilled>>,
    threads: usize,
) -> Vec<Part> {
    let all_rows: usize = build.iter().map(|it| rows_of(it)).sum();
    let part = |build: &[SpilledBatch], probe: &[SpilledBatch]| Part {
        build: build.to_vec(),
        probe: probe.to_vec(),
        level: 0,
        may_split: !join.keys.is_empty(),
    };
    let mut parts = vec![];
    for (partition, build) in build.iter().enumerate() {
        let probe = probes.iter().flat_map(|it| it[partition].iter().cloned());
        let probe: Spilled = probe.collect();
        // Threads share a partition that has most rows, by a side whose rows need no marks.
        let is_shared = rows_of(build) > all_rows / 2 && !probe.is_empty();
        if is_shared && !join.marks_probe_rows() {
            let pieces = build.chunks(build.len().div_ceil(threads));
            parts.extend(pieces.map(|build| part(build, &probe)));
        } else if is_shared && !join.marks_build_rows() {
            let pieces = probe.chunks(probe.len().div_ceil(threads));
            parts.extend(pieces.map(|probe| part(build, probe)));
        } else {
            parts.push(part(build, &probe));
        }
    }
    parts.sort_by_cached_key(|part| rows_of(&part.build) + rows_of(&part.probe));
    parts
}

pub(super) async fn join_spilled(run: &Run, part: Part, output: &mut Output) -> Result<()> {
    let mut parts = vec![part];
    while let Some(part) = parts.pop() {
        let (build_rows, probe_rows) = (rows_of(&part.build), rows_of(&part.probe));
        let has_output = (build_rows > 0 && (probe_rows > 0 || run.join.marks_build_rows()))
            || (probe_rows > 0 && run.join.marks_probe_rows());
        if !has_output {
            continue;
        }
        let (count, _) = next_block(run, &part.build);
        let blocks = part.build.len().div_ceil(count.max(1));
        match part.may_split && blocks * probe_rows > PASSES_PER_SPLIT * (build_rows + probe_rows) {
            true => parts.extend(part.split(run, blocks).await?),
            false => part.join_blocks(run, output).await?,
        }
    }
    Ok(())
}

/// How many of `batches` make the next table, and its memory. That is at least one, if there is.
fn next_block(run: &Run, batches: &[SpilledBatch]) -> (usize, Memory) {
    let (memory, mut rows, mut bytes) = (run.memory(), 0, 0);
    for (count, batch) in batches.iter().enumerate() {
        (rows, bytes) = (rows + batch.rows(), bytes + batch.bytes());
        if count == 0 {
            memory.resize(table_bytes(&run.join, rows, bytes));
        } else if !reserve_table(run, &memory, rows, bytes) {
            return (count, memory);
        }
    }
    (batches.len(), memory)
}

impl Part {
    /// Smaller parts, for one that would take so many `blocks`.
    async fn split(self, run: &Run, blocks: usize) -> Result<Vec<Self>> {
        let radix = Radix {
            level: self.level + 1,
            partitions: (2 * blocks).clamp(MIN_PARTITIONS, Radix::of(run).partitions),
        };
        let (most, mut spill) = (rows_of(&self.build) * 3 / 4, run.spill());
        let build = partitioned(run, radix, JoinSide::Left, self.build, &mut spill).await?;
        let probe = partitioned(run, radix, JoinSide::Right, self.probe, &mut spill).await?;
        let part = |(build, probe): (Spilled, Spilled)| Self {
            may_split: rows_of(&build) < most,
            level: radix.level,
            build,
            probe,
        };
        Ok(build.into_iter().zip(probe).map(part).collect())
    }

    async fn join_blocks(self, run: &Run, output: &mut Output) -> Result<()> {
        let (mut rest, mut marks) = (&self.build[..], None);
        loop {
            let (count, memory) = next_block(run, rest);
            let mut builder = TableBuilder::new(run);
            for batch in &rest[..count] {
                builder.push(batch.read()?)?;
                yield_if_due().await;
            }
            rest = &rest[count..];
            let is_last = rest.is_empty();
            if !is_last && run.join.marks_probe_rows() {
                marks.get_or_insert_with(|| ProbeMarks::new(run, self.probe.len()));
            }
            let mut prober = Prober::new(run, builder.finish(memory, 1).await?);
            for (nth, batch) in self.probe.iter().enumerate() {
                let Some(marks) = &mut marks else {
                    prober.join(batch.read()?, None, output).await?;
                    continue;
                };
                let matched = marks.load(nth, batch.rows())?;
                let mut pass = Pass { matched, is_last };
                prober.join(batch.read()?, Some(&mut pass), output).await?;
                if !is_last && pass.matched.contains(&true) {
                    marks.store(nth, pass.matched)?;
                }
            }
            prober.finish(output).await?;
            if is_last {
                return Ok(());
            }
        }
    }
}

async fn partitioned(
    run: &Run,
    radix: Radix,
    side: JoinSide,
    batches: Spilled,
    spill: &mut Spill,
) -> Result<Vec<Spilled>> {
    let (mut scatter, mut spilled) = (Scatter::new(run, radix), vec![vec![]; radix.partitions]);
    for batch in batches {
        let batch = batch.read()?;
        scatter.push(&batch, &radix.places(&run.join, side, &batch)?)?;
        if scatter.is_full() {
            scatter.spill(spill, &mut spilled).await?;
        }
        yield_if_due().await;
    }
    scatter.spill(spill, &mut spilled).await?;
    Ok(spilled)
}

impl ProbeMarks {
    fn new(run: &Run, batches: usize) -> Self {
        Self {
            batches: vec![Marks::None; batches],
            memory: run.memory(),
            spill: run.spill(),
        }
    }

    fn load(&self, nth: usize, rows: usize) -> Result<Vec<bool>> {
        let marks = match &self.batches[nth] {
            Marks::None => return Ok(vec![false; rows]),
            Marks::Held(marks) => marks.clone(),
            Marks::Spilled(marks) => marks.read()?,
        };
        Ok(marks.column(0).as_boolean().values().iter().collect())
    }

    fn store(&mut self, nth: usize, matched: Vec<bool>) -> Result<()> {
        let rows = matched.len();
        let marks = unnamed(vec![Arc::new(BooleanArray::from(matched))], rows)?;
        let is_held = matches!(self.batches[nth], Marks::Held(_))
            || self.memory.try_grow(marks.get_array_memory_size());
        self.batches[nth] = match is_held {
            true => Marks::Held(marks),
            false => Marks::Spilled(self.spill.write(&marks)?),
        };
        Ok(())
    }
}
