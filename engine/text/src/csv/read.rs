//! CSV rows into Arrow columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;

use super::fields::Record;
use super::infer::CsvLayout;
use super::records::CsvRecords;
use crate::batch_size::BatchSize;
use crate::buffer::TextBuffer;
use crate::error::{Error, quote_value};
use crate::types::positions_by_name;
use crate::values::{ColumnBuilder, DateStyle, NumberStyle, ValueFormat};

pub(crate) struct CsvReader {
    table: Arc<CsvLayout>,
    records: CsvRecords,
    /// Each with its position in the file, if the file has it.
    columns: Vec<(Option<usize>, ColumnBuilder)>,
    is_split: bool,
}

impl CsvReader {
    pub(crate) fn new(
        table: &Arc<CsvLayout>,
        buffer: TextBuffer,
        part: Range<u64>,
        wanted: &Schema,
    ) -> Result<Self, Error> {
        let positions = positions_by_name(&table.fields);
        let unused = ValueFormat {
            numbers: NumberStyle::POINT,
            dates: DateStyle::Iso,
        };
        let columns = wanted.fields().iter().map(|field| {
            let at = positions.get(field.name()).copied();
            let spelling = at.map_or(&unused, |at| &table.spellings[at]).clone();
            Ok((at, ColumnBuilder::new(field, spelling, table.is_inferred)?))
        });
        Ok(Self {
            table: Arc::clone(table),
            records: CsvRecords::new(buffer, part.end, table.rows.delimiter, &table.rows.options),
            columns: columns.collect::<Result<_, Error>>()?,
            is_split: part != (0..u64::MAX),
        })
    }

    pub(crate) async fn next_columns(
        &mut self,
        size: &mut BatchSize,
    ) -> Result<Vec<ArrayRef>, Error> {
        let rows = &self.table.rows;
        let push = |record: &Record, _| {
            // The next part may have started inside this record.
            if record.spans_lines && self.is_split {
                return Err(format!(
                    "a quoted value in {} has a line break, which the sample had not; set OPTIONS \
                     (newlines_in_values 'true')",
                    quote_value(record.raw.trim_end())
                ));
            }
            if !rows.admit(record)? {
                return Ok(true);
            }
            for (at, column) in &mut self.columns {
                match at.and_then(|at| rows.value(record, at)) {
                    Some(text) => column.push(&text)?,
                    None => column.push_null()?,
                }
            }
            Ok(size.add(record.raw.len()))
        };
        self.records.each(push).await?;
        self.columns
            .iter_mut()
            .map(|(_, column)| column.finish())
            .collect()
    }
}
