//! Decodes one column of a row group from bytes that have been fetched. No I/O happens here.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use nearside_columns::{Chunk, Form, PageDecoder, Selection};
use nearside_qat_io::{ChunkBytes, Engine, page_reader};
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, RowGroups, RowSelection, RowSelector,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::offset_index::PageLocation;

use super::DataFile;
use crate::filter::ByteMatcher;
use crate::object::guarded;
use crate::struct_field::child_of;
use crate::{FieldMapping, StructField};

/// The `parquet` reader skips between selected runs only when they are long on
/// average (32 rows); otherwise it decodes everything between the first and the last.
const RUN_LENGTH_THAT_SKIPS: usize = 64;

/// The rows of one row group that are to be decoded.
#[derive(Clone)]
pub(crate) struct Pages {
    pub(crate) file: Arc<DataFile>,
    pub(crate) row_group: usize,
    /// All rows if `None`.
    pub(crate) selection: Option<RowSelection>,
    /// With the page index, pages without selected rows are not fetched.
    pub(crate) indexed: Option<Arc<ParquetMetaData>>,
    pub(crate) engine: Arc<dyn Engine>,
    /// See [`crate::conform_in`].
    pub(crate) zone: Option<String>,
}

impl Pages {
    fn locations(&self, leaf: usize) -> Option<&Vec<PageLocation>> {
        self.selection.as_ref()?;
        Some(self.indexed.as_ref()?.offset_index()?[self.row_group][leaf].page_locations())
    }

    fn page_reader(&self, leaf: usize, bytes: &ChunkBytes) -> ParquetResult<Box<dyn PageReader>> {
        let chunk = self.file.metadata.row_group(self.row_group).column(leaf);
        let (rows, locations) = (
            self.file.rows(self.row_group),
            self.locations(leaf).cloned(),
        );
        page_reader(bytes.clone(), chunk, rows, locations, &self.engine)
    }

    /// Whether a column's pages hold values of `data_type` that need no conversion.
    fn holds(&self, column: usize, data_type: &DataType) -> bool {
        self.file.field(column).data_type() == data_type
            && self.file.is_as_stored(self.row_group, column)
    }

    /// The bytes that decoding `columns` will read.
    pub(crate) fn ranges(&self, columns: impl Iterator<Item = usize>) -> Vec<Range<u64>> {
        let visited = self
            .selection
            .as_ref()
            .filter(|_| self.indexed.is_some())
            .map(visited_rows);
        let group = self.file.metadata.row_group(self.row_group);
        let mut ranges = vec![];
        for leaf in columns.flat_map(|column| self.file.leaves(column)) {
            let (start, length) = group.column(leaf).byte_range();
            match visited.as_ref().zip(self.locations(leaf)) {
                Some((visited, pages)) => {
                    let dictionary = pages.first().map(|first| start..first.offset as u64);
                    ranges.extend(dictionary.filter(|range| !range.is_empty()));
                    ranges.extend(visited.scan_ranges(pages));
                }
                None => ranges.push(start..start + length),
            }
        }
        ranges
    }

    /// For each slice of a whole chunk, whether `matcher` may find a value of
    /// `data_type` in it. Empty if it cannot tell.
    pub(crate) fn search(
        &self,
        column: usize,
        data_type: &DataType,
        matcher: &ByteMatcher,
        bytes: &ChunkBytes,
    ) -> Result<Vec<bool>> {
        let (file, rows) = (&self.file, self.file.rows(self.row_group));
        match file.chunks(self.row_group, column) {
            [chunk] if self.holds(column, data_type) && matcher.takes(chunk) => {
                guarded(&file.object, || {
                    let mut pages = page_reader(bytes.clone(), chunk, rows, None, &self.engine)?;
                    matcher.possible_slices(pages.as_mut(), rows)
                })
            }
            _ => Ok(vec![]),
        }
    }

    /// Our own decoder for a column. `None` if the `parquet` reader has to do it.
    pub(crate) fn decoder(
        &self,
        column: usize,
        data_type: &DataType,
        bytes: &ChunkBytes,
        form: Form,
    ) -> Option<PageDecoder> {
        let [chunk] = self.file.chunks(self.row_group, column) else {
            return None;
        };
        self.holds(column, data_type).then_some(())?;
        let pages =
            || self.quietly(|| self.page_reader(self.file.leaves(column).start, bytes).ok());
        PageDecoder::of(chunk.column_descr_ptr(), data_type, form, pages)
    }

    /// Runs our decoder. The `parquet` crate reads its page headers, and panics on some.
    pub(crate) fn quietly<T>(&self, decode: impl FnOnce() -> Option<T>) -> Option<T> {
        guarded(&self.file.object, || ParquetResult::<_>::Ok(decode())).ok()?
    }

    /// The selected rows of each slice, for a filter. `None` if the `parquet` reader has to do it.
    pub(crate) fn decode(
        &self,
        column: usize,
        data_type: &DataType,
        bytes: &ChunkBytes,
        selections: &[Selection],
    ) -> Option<Chunk> {
        let decoder = self.decoder(column, data_type, bytes, Form::Compact)?;
        self.quietly(|| decoder.decode(selections))
    }

    pub(crate) fn reader(
        &self,
        column: usize,
        (data_type, mapping, within): (&DataType, Option<&FieldMapping>, Option<&StructField>),
        bytes: &ChunkBytes,
        batch_rows: usize,
    ) -> Result<ColumnReader> {
        let file = &self.file;
        let reader = guarded(&file.object, || {
            let cached = &file.columns[column].levels;
            let levels = match cached.get() {
                Some(levels) => levels,
                None => {
                    let stated = file.metadata.file_metadata().schema_descr();
                    let schema = file.types.relabelled.as_ref().unwrap_or(stated);
                    let mask = ProjectionMask::leaves(schema, file.leaves(column));
                    let types = file.types_for(column);
                    let levels = parquet_to_arrow_field_levels(schema, mask, Some(&types))?;
                    cached.get_or_init(|| levels)
                }
            };
            let source = FetchedRowGroup { pages: self, bytes };
            ParquetRecordBatchReader::try_new_with_row_groups(
                levels,
                &source,
                batch_rows,
                self.selection.clone(),
            )
        })?;
        let (data_type, mapping, within) = match within {
            Some(field) if file.columns[column].depth == 0 => {
                (field.root.data_type(), mapping, within)
            }
            Some(field) => (data_type, mapping.and_then(|it| field.mapping_in(it)), None),
            None => (data_type, mapping, None),
        };
        // Spark and Hive store instants as INT96, which has no label for that.
        let mut chunks = file.chunks(self.row_group, column).iter();
        let is_int96 = chunks.any(|it| it.column_type() == parquet::basic::Type::INT96);
        Ok(ColumnReader {
            file: file.clone(),
            column,
            data_type: data_type.clone(),
            nested: mapping.filter(|it| !it.children.is_empty()).cloned(),
            within: within.cloned(),
            zone: self.zone.clone().filter(|_| !is_int96),
            reader,
        })
    }
}

/// The rows whose pages the reader will touch for `selection`.
fn visited_rows(selection: &RowSelection) -> RowSelection {
    let mut runs: Vec<RowSelector> = selection.iter().copied().collect();
    runs.pop_if(|run| run.skip);
    let end: usize = runs.iter().map(|run| run.row_count).sum();
    if end >= runs.len() * RUN_LENGTH_THAT_SKIPS {
        return selection.clone();
    }
    let start = runs
        .first()
        .filter(|run| run.skip)
        .map_or(0, |run| run.row_count);
    vec![RowSelector::skip(start), RowSelector::select(end - start)].into()
}

struct FetchedRowGroup<'a> {
    pages: &'a Pages,
    bytes: &'a ChunkBytes,
}

impl RowGroups for FetchedRowGroup<'_> {
    fn num_rows(&self) -> usize {
        self.pages.file.rows(self.pages.row_group)
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let pages = self.pages.page_reader(leaf, self.bytes)?;
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(
            self.metadata().row_group(self.pages.row_group),
        ))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.pages.file.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

/// Yields a column's selected rows in the table's type.
pub(crate) struct ColumnReader {
    file: Arc<DataFile>,
    column: usize,
    data_type: DataType,
    nested: Option<FieldMapping>,
    /// The field that is wanted, if its whole struct is read.
    within: Option<StructField>,
    zone: Option<String>,
    reader: ParquetRecordBatchReader,
}

impl ColumnReader {
    /// The next batch, which must have `rows` rows.
    pub(crate) fn next(&mut self, rows: usize) -> Result<ArrayRef> {
        let array = self.next_stored(rows)?;
        match &self.within {
            Some(field) => field.take_from(&array),
            None => Ok(array),
        }
    }

    fn next_stored(&mut self, rows: usize) -> Result<ArrayRef> {
        let (object, name) = (&self.file.object, self.file.field(self.column).name());
        let batch = guarded(object, || self.reader.next().transpose())?;
        let array = batch.and_then(|batch| batch.columns().first().cloned());
        let Some(array) = array.filter(|array| array.len() == rows) else {
            return Err(object.unreadable(format!(
                "column {name} does not have the rows that the footer states"
            )));
        };
        let converted = (self.file.types).convert(array, self.file.leaves(self.column));
        let mut array = converted
            .map_err(|error| object.unreadable(format!("column {name} {}", error.message())))?;
        // A field comes within its structs, each of which has no other.
        for _ in 0..self.file.columns[self.column].depth {
            array = child_of(&array, None)?;
        }
        let array = match &self.nested {
            Some(mapping) => mapping.renamed(&array).map_err(|error| {
                object.unreadable(format!("in column {name}, {}", error.message()))
            })?,
            None => array,
        };
        if array.data_type() == &self.data_type {
            return Ok(array);
        }
        crate::conform_in(&array, &self.data_type, self.zone.as_deref()).map_err(|error| {
            let (found, wanted) = (array.data_type(), &self.data_type);
            let cause = error.message();
            object.unreadable(format!(
                "column {name} is {found} where the table has {wanted}: {cause}"
            ))
        })
    }
}
