//! Makes full batches of the rows that survived a row group's filter.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use datafusion::common::{Result, internal_datafusion_err};
use nearside_columns::{Chunk, MAX_DECODED_BYTES, Rows, SLICE_ROWS, Selection, gather};
use nearside_qat_io::ChunkBytes;
use parquet::arrow::arrow_reader::RowSelection;

use super::PreparedFragment;
use crate::Fragment;
use crate::parquet_file::{ColumnReader, Pages};

/// Projected columns whose bytes are in memory. They are decoded when the first batch is asked
/// for, so that a row group that was fetched ahead stays small.
pub(super) struct FetchedPages {
    /// Each one's position in the fragment, and in the file.
    pub(super) columns: Vec<(usize, usize)>,
    pub(super) pages: Pages,
    pub(super) bytes: ChunkBytes,
}

enum OutputColumn {
    Loaded(Chunk),
    /// Its slices hold only their selected rows.
    Selected(Chunk),
    /// Decodes only the selected rows, a batch at a time.
    Decoding(Box<ColumnReader>),
}

pub(super) struct BatchAssembler {
    fragment: Arc<Fragment>,
    batch_rows: usize,
    /// One for each of the fragment's columns that is projected.
    columns: Vec<Option<OutputColumn>>,
    fetched: Option<FetchedPages>,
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
        Self {
            fragment: prepared.fragment.clone(),
            batch_rows: prepared.batch_rows,
            columns: columns.collect(),
            fetched: Some(fetched),
            selections,
            slice: 0,
            yielded: 0,
        }
    }

    fn decode(&mut self, mut fetched: FetchedPages) -> Result<()> {
        let (pages, bytes) = (&mut fetched.pages, &fetched.bytes);
        let (selections, rows) = (&self.selections, pages.file.rows(pages.row_group));
        let is_partial = selections.iter().map(Selection::len).sum::<usize>() < rows;
        let mut room = MAX_DECODED_BYTES;
        for &(column, stored) in &fetched.columns {
            let data_type = self.fragment.data_type(column);
            let chunk = pages.decode(stored, data_type, bytes, selections, &mut room);
            self.columns[column] = Some(match chunk {
                Some(chunk) => OutputColumn::Selected(chunk),
                None => {
                    if is_partial && pages.selection.is_none() {
                        pages.selection = Some(parquet_selection(selections, rows));
                    }
                    let wanted = self.fragment.mapped_type(column);
                    let reader = pages.reader(stored, wanted, bytes, self.batch_rows)?;
                    OutputColumn::Decoding(Box::new(reader))
                }
            });
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(fetched) = self.fetched.take() {
            self.decode(fetched)?;
        }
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
                pieces.push((self.slice, rows, taken));
            }
            if self.yielded == selection.len() {
                (self.slice, self.yielded) = (self.slice + 1, 0);
            }
        }
        if rows == 0 {
            return Ok(None);
        }

        let array = |column: &mut OutputColumn| match column {
            OutputColumn::Decoding(reader) => reader.next(rows),
            OutputColumn::Loaded(chunk) => {
                let pieces = pieces
                    .iter()
                    .map(|(slice, rows, _)| (&chunk.slices[*slice], rows.clone()));
                Ok(gather(&chunk.data_type, &pieces.collect::<Vec<_>>())?)
            }
            OutputColumn::Selected(chunk) => {
                let pieces = pieces
                    .iter()
                    .map(|(slice, _, taken)| (&chunk.slices[*slice], Rows::Run(taken.clone())));
                Ok(gather(&chunk.data_type, &pieces.collect::<Vec<_>>())?)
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
