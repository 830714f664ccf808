//! Makes full batches of the rows that survived a row group's filter.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use datafusion::common::{Result, internal_datafusion_err};
use nearside_columns::{Chunk, Form, PageDecoder, Rows, SLICE_ROWS, Selection, gather};
use nearside_qat_io::ChunkBytes;
use parquet::arrow::arrow_reader::RowSelection;

use super::PreparedFragment;
use crate::Fragment;
use crate::parquet_file::{ColumnReader, Pages};

/// With fewer selected rows than one in this many, they must not keep a large dictionary alive.
const FEW_ROWS: usize = 4;

/// Projected columns whose bytes are in memory. They are decoded a batch at a time, so that a
/// row group that was fetched ahead stays small, and a batch is used while the processor's cache has it.
pub(super) struct FetchedPages {
    /// Each one's position in the fragment, and in the file.
    pub(super) columns: Vec<(usize, usize)>,
    pub(super) pages: Pages,
    pub(super) bytes: ChunkBytes,
}

enum OutputColumn {
    Loaded(Chunk),
    /// It has not been begun. The number is its position in the file.
    Fetched(usize),
    Decoding(usize, Box<PageDecoder>),
    /// By the `parquet` reader.
    Reading(Box<ColumnReader>),
}

pub(super) struct BatchAssembler {
    fragment: Arc<Fragment>,
    batch_rows: usize,
    /// One for each of the fragment's columns that is projected.
    columns: Vec<Option<OutputColumn>>,
    fetched: FetchedPages,
    /// How many have been yielded. All but the last are full.
    batches: usize,
    selections: Vec<Selection>,
    /// The next slice, and how many of its selected rows have been yielded.
    slice: usize,
    yielded: usize,
}

impl BatchAssembler {
    pub(super) fn new(
        prepared: &PreparedFragment,
        chunks: Vec<Option<Chunk>>,
        fetched: FetchedPages,
        selections: Vec<Selection>,
    ) -> Self {
        let columns = chunks.into_iter().enumerate().map(|(position, chunk)| {
            let projected = chunk.filter(|_| prepared.fragment.projection.contains(&position));
            projected.map(OutputColumn::Loaded)
        });
        let mut columns: Vec<_> = columns.collect();
        for &(column, stored) in &fetched.columns {
            columns[column] = Some(OutputColumn::Fetched(stored));
        }
        Self {
            fragment: prepared.fragment.clone(),
            batch_rows: prepared.batch_rows,
            columns,
            fetched,
            batches: 0,
            selections,
            slice: 0,
            yielded: 0,
        }
    }

    /// The next batch of `column`, which has `rows` rows in these `pieces` of slices.
    fn next_array(
        &self,
        (column, state): (usize, &mut OutputColumn),
        pieces: &[(usize, Rows)],
        rows: usize,
    ) -> Result<ArrayRef> {
        let (pages, bytes) = (&self.fetched.pages, &self.fetched.bytes);
        loop {
            *state = match state {
                OutputColumn::Loaded(chunk) => {
                    let pieces = pieces
                        .iter()
                        .map(|(slice, rows)| (&chunk.slices[*slice], rows.clone()));
                    return Ok(gather(&chunk.data_type, &pieces.collect::<Vec<_>>())?);
                }
                &mut OutputColumn::Fetched(stored) => {
                    let form = match self.selected_rows() * FEW_ROWS < self.all_rows() {
                        true => Form::Compact,
                        false => Form::Arrow,
                    };
                    match pages.decoder(stored, self.fragment.data_type(column), bytes, form) {
                        Some(decoder) => OutputColumn::Decoding(stored, Box::new(decoder)),
                        None => self.reader(column, stored)?,
                    }
                }
                OutputColumn::Decoding(stored, decoder) => {
                    match pages.quietly(|| decoder.next_array(pieces)) {
                        Some(array) => return Ok(array),
                        None => self.reader(column, *stored)?,
                    }
                }
                OutputColumn::Reading(reader) => return reader.next(rows),
            };
        }
    }

    /// The `parquet` reader, at the next batch.
    fn reader(&self, column: usize, stored: usize) -> Result<OutputColumn> {
        let mut pages = self.fetched.pages.clone();
        if pages.selection.is_none() && self.selected_rows() < self.all_rows() {
            pages.selection = Some(parquet_selection(&self.selections, self.all_rows()));
        }
        let wanted = self.fragment.mapped_type(column);
        let mut reader = pages.reader(stored, wanted, &self.fetched.bytes, self.batch_rows)?;
        // With a shorter selection it might ask for other pages than were fetched.
        for _ in 0..self.batches {
            reader.next(self.batch_rows)?;
        }
        Ok(OutputColumn::Reading(Box::new(reader)))
    }

    fn selected_rows(&self) -> usize {
        self.selections.iter().map(Selection::len).sum()
    }

    fn all_rows(&self) -> usize {
        self.fetched.pages.file.rows(self.fetched.pages.row_group)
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
                let rows = match selection {
                    Selection::All(_) => Rows::Run(taken.clone()),
                    Selection::Some(picked) => Rows::Picked(&picked[taken.clone()]),
                };
                pieces.push((self.slice, rows));
            }
            if self.yielded == selection.len() {
                (self.slice, self.yielded) = (self.slice + 1, 0);
            }
        }
        if rows == 0 {
            return Ok(None);
        }

        let mut columns = std::mem::take(&mut self.columns);
        let arrays = columns.iter_mut().enumerate().map(|(column, state)| {
            let array = |state| self.next_array((column, state), &pieces, rows);
            state.as_mut().map(array).transpose()
        });
        let arrays: Result<Vec<Option<ArrayRef>>> = arrays.collect();
        (self.columns, self.batches) = (columns, self.batches + 1);
        let arrays = arrays?;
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

impl Iterator for BatchAssembler {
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
