//! Makes full batches of the rows that survived a row group's filter.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use datafusion::common::{Result, internal_datafusion_err};
use parquet::arrow::arrow_reader::RowSelection;

use super::{Fragment, Program};
use crate::chunk::{Chunk, Rows, SLICE_ROWS, gather};
use crate::filter::Selection;
use crate::parquet_file::ColumnReader;

pub(super) enum Column {
    Loaded(Chunk),
    /// Decodes only the selected rows, a batch at a time.
    Decoding(Box<ColumnReader>),
}

pub(super) struct Output {
    fragment: Arc<Fragment>,
    batch_rows: usize,
    /// One for each of the fragment's columns that is projected.
    columns: Vec<Option<Column>>,
    selections: Vec<Selection>,
    /// The next slice, and how many of its selected rows have been yielded.
    slice: usize,
    yielded: usize,
}

impl Output {
    pub(super) fn new(
        program: &Program,
        mut columns: Vec<Option<Column>>,
        selections: Vec<Selection>,
    ) -> Self {
        for (position, column) in columns.iter_mut().enumerate() {
            column.take_if(|_| !program.fragment.projection.contains(&position));
        }
        Self {
            fragment: program.fragment.clone(),
            batch_rows: program.batch_rows,
            columns,
            selections,
            slice: 0,
            yielded: 0,
        }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut pieces = vec![];
        let mut rows = 0;
        while let Some(selection) = self
            .selections
            .get(self.slice)
            .filter(|_| rows < self.batch_rows)
        {
            let taken = self.yielded..selection.len().min(self.yielded + self.batch_rows - rows);
            rows += taken.len();
            self.yielded = taken.end;
            if !taken.is_empty() {
                pieces.push(match selection {
                    Selection::All(_) => (self.slice, Rows::Run(taken)),
                    Selection::Some(picked) => (self.slice, Rows::Picked(&picked[taken])),
                });
            }
            if self.yielded == selection.len() {
                (self.slice, self.yielded) = (self.slice + 1, 0);
            }
        }
        if rows == 0 {
            return Ok(None);
        }

        let array = |column: &mut Column| match column {
            Column::Decoding(reader) => reader.next(rows),
            Column::Loaded(chunk) => {
                let pieces = pieces
                    .iter()
                    .map(|(slice, rows)| (&chunk.slices[*slice], rows.clone()));
                gather(&chunk.data_type, &pieces.collect::<Vec<_>>())
            }
        };
        let arrays = self
            .columns
            .iter_mut()
            .map(|column| column.as_mut().map(array).transpose());
        let arrays: Vec<Option<ArrayRef>> = arrays.collect::<Result<_>>()?;
        let projected = self
            .fragment
            .projection
            .iter()
            .map(|&column| arrays[column].clone());
        let projected = projected.collect::<Option<_>>();
        let projected =
            projected.ok_or_else(|| internal_datafusion_err!("a column was not loaded"))?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(Some(RecordBatch::try_new_with_options(
            self.fragment.output.clone(),
            projected,
            &options,
        )?))
    }
}

impl Iterator for Output {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}

/// The same rows, as the `parquet` reader takes them.
pub(super) fn parquet_selection(selections: &[Selection], rows: usize) -> RowSelection {
    let mut selected = BooleanBufferBuilder::new(rows);
    for (slice, selection) in selections.iter().enumerate() {
        let start = slice * SLICE_ROWS;
        selected.append_n(
            (rows - start).min(SLICE_ROWS),
            matches!(selection, Selection::All(_)),
        );
        if let Selection::Some(picked) = selection {
            picked
                .iter()
                .for_each(|&row| selected.set_bit(start + row as usize, true));
        }
    }
    RowSelection::from_boolean_buffer(selected.finish())
}
