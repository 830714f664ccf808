//! CSV rows into Arrow columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Fields, Schema};

use super::fields::Record;
use super::infer::CsvLayout;
use super::records::CsvRecords;
use crate::batch_size::BatchSize;
use crate::buffer::{Decoding, TextBuffer};
use crate::error::Error;
use crate::source::Source;
use crate::types::Matching;
use crate::values::{ColumnBuilder, DateStyle, LocalZone, ValueFormat};

pub(crate) struct CsvReader {
    table: Arc<CsvLayout>,
    records: CsvRecords,
    /// Each with its position in the file, if the file has it.
    columns: Vec<(Option<usize>, ColumnBuilder)>,
}

impl CsvReader {
    /// `wanted` are some of the table's `columns`.
    pub(crate) async fn open(
        table: &Arc<CsvLayout>,
        source: &dyn Source,
        decoding: Decoding,
        part: Range<u64>,
        (columns, wanted): (&Fields, &Schema),
        zone: Option<LocalZone>,
    ) -> Result<Self, Error> {
        let rows = &table.rows;
        // The byte before the part tells whether the part starts with a whole line.
        let before = part.start.saturating_sub(1);
        let can_jump = part.start > table.data_start
            && (table.quotes.starts_record(source, before, decoding, rows)).await?;
        let from = if can_jump { before } else { 0 };
        let buffer = TextBuffer::new(source.bytes_from(from), from, decoding);
        let mut records = CsvRecords::new(buffer, part.start, rows.delimiter, &rows.options);
        if can_jump {
            let line_ends = rows.options.line_ends();
            records.buffer.skip_partial_line(line_ends).await?;
        } else {
            records.buffer.skip_to(table.data_start).await?;
            records.each(|_, _| Ok(true)).await?;
        }
        records.end = part.end;

        let matching = Matching::new(columns, table.fields.iter().map(|field| field.name()));
        let columns = wanted.fields().iter().map(|field| {
            let at = matching.find(field.name())?;
            let spelling = match at {
                Some(at) => table.spellings[at].clone(),
                None => ValueFormat::plain(DateStyle::Iso),
            };
            let spelling = ValueFormat { zone, ..spelling };
            Ok((at, ColumnBuilder::new(field, spelling, table.is_inferred)?))
        });
        Ok(Self {
            table: Arc::clone(table),
            records,
            columns: columns.collect::<Result<_, Error>>()?,
        })
    }

    pub(crate) async fn next_columns(
        &mut self,
        size: &mut BatchSize,
    ) -> Result<Vec<ArrayRef>, Error> {
        let rows = &self.table.rows;
        let push = |record: &Record, _| {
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
