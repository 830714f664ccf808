//! Makes batches of a modest size from rows of other batches.

use arrow::array::{Array, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;

use crate::stored::has_children;
use crate::{batch_of, compacted_column, row_bytes, working_bytes};

/// A batch's position, and a row of it.
pub(super) type Pick = (usize, usize);

#[derive(Clone)]
pub(crate) struct Gather {
    schema: SchemaRef,
    batch_size: usize,
    pub(super) bytes: usize,
    /// How many rows of the latest width make a batch.
    pub(super) rows: usize,
}

impl Gather {
    /// For an operator's output.
    pub(crate) fn output(schema: SchemaRef, context: &TaskContext) -> Self {
        let batch_size = context.session_config().batch_size().max(1);
        Self {
            schema,
            batch_size,
            bytes: (working_bytes(context) / 2).max(128 << 10),
            rows: batch_size,
        }
    }

    /// For a sorted run. A merge holds a batch of each of its runs, so these are smaller.
    pub(super) fn run(schema: SchemaRef, context: &TaskContext) -> Self {
        Self {
            bytes: (working_bytes(context) / 32).max(32 << 10),
            ..Self::output(schema, context)
        }
    }

    /// A batch of the first of `picks`, which it removes.
    pub(super) fn next(
        &mut self,
        from: &[RecordBatch],
        picks: &mut &[Pick],
    ) -> Result<RecordBatch> {
        loop {
            let (taken, rest) = picks.split_at(self.rows.min(picks.len()));
            let batch = match self.interleaved(from, taken) {
                Ok(batch) => batch,
                // Offsets or a dictionary's keys may overflow.
                Err(_) if taken.len() > 1 => {
                    self.rows = taken.len() / 2;
                    continue;
                }
                Err(error) => return Err(error),
            };
            let bytes = row_bytes(&batch).max(1);
            self.rows = (self.bytes.saturating_mul(taken.len()) / bytes).clamp(1, self.batch_size);
            if bytes <= 2 * self.bytes || taken.len() <= 1 {
                *picks = rest;
                return Ok(batch);
            }
        }
    }

    fn interleaved(&self, from: &[RecordBatch], picks: &[Pick]) -> Result<RecordBatch> {
        let columns = (0..self.schema.fields().len()).map(|at| {
            let arrays: Vec<&dyn Array> = from.iter().map(|it| it.column(at).as_ref()).collect();
            let column = interleave(&arrays, picks)?;
            match has_children(&column) {
                true => compacted_column(&column),
                false => Ok(column),
            }
        });
        let schema = match from {
            [only] => only.schema(),
            _ => self.schema.clone(),
        };
        batch_of(schema, columns.collect::<Result<_>>()?, picks.len())
    }
}
