//! Sends each probe row where the build rows of its key are: to the table or to disk.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use datafusion::common::{JoinSide, Result};

use super::radix::{NOWHERE, Radix, Scatter, Spilled, taken};
use super::run::Run;
use super::spec::unnamed;
use crate::{Spill, yield_if_due};

pub(super) struct Router<'a> {
    run: &'a Run,
    radix: Radix,
    build: Arc<[Spilled]>,
    probe: Vec<Spilled>,
    scatter: Scatter<'a>,
    spill: Spill,
    rows: u64,
}

impl<'a> Router<'a> {
    /// `build` is what each partition of the build side has on disk.
    pub(super) fn new(run: &'a Run, build: Arc<[Spilled]>) -> Self {
        let radix = Radix::of(run);
        Self {
            run,
            radix,
            build,
            probe: vec![vec![]; radix.partitions],
            scatter: Scatter::new(run, radix),
            spill: run.spill(),
            rows: 0,
        }
    }

    /// Takes a batch of the probe side, and returns the rows that are for the table.
    pub(super) async fn route(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut batch = self.run.probe_rows(batch)?;
        if self.run.join.is_numbered {
            let numbers = self.rows..self.rows + batch.num_rows() as u64;
            self.rows = numbers.end;
            let mut columns = batch.columns().to_vec();
            columns.push(Arc::new(UInt64Array::from_iter_values(numbers)));
            batch = unnamed(columns, batch.num_rows())?;
        }
        let mut places = self.radix.places(&self.run.join, JoinSide::Right, &batch)?;
        let mut held = vec![];
        for (row, place) in (0..).zip(&mut places) {
            if self.build.get(*place as usize).is_none_or(Vec::is_empty) {
                *place = NOWHERE;
                held.push(row);
            }
        }
        self.scatter.push(&batch, &places)?;
        if self.scatter.is_full() {
            self.scatter.spill(&mut self.spill, &mut self.probe).await?;
        }
        yield_if_due().await;
        taken(&batch, held)
    }

    /// The other rows, for each partition.
    pub(super) async fn finish(mut self) -> Result<Vec<Spilled>> {
        self.scatter.spill(&mut self.spill, &mut self.probe).await?;
        Ok(self.probe)
    }
}
