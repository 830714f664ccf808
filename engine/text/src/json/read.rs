//! JSON objects into Arrow columns, by their keys.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::{Fields, Schema};

use super::infer::JsonLayout;
use super::nodes::ObjectBuilder;
use super::records::JsonRecords;
use super::tokens::JsonValue;
use crate::batch_size::BatchSize;
use crate::buffer::{Decoding, TextBuffer};
use crate::error::Error;
use crate::source::Source;
use crate::values::LocalZone;

pub(crate) struct JsonReader {
    records: JsonRecords,
    columns: ObjectBuilder,
}

impl JsonReader {
    /// `wanted` are some of the table's `columns`.
    pub(crate) async fn open(
        table: &JsonLayout,
        source: &dyn Source,
        decoding: Decoding,
        part: Range<u64>,
        (columns, wanted): (&Fields, &Schema),
        zone: Option<LocalZone>,
    ) -> Result<Self, Error> {
        // The byte before the part tells whether the part starts with a whole line.
        let from = part.start.saturating_sub(1);
        let mut buffer = TextBuffer::new(source.bytes_from(from), from, decoding);
        if part.start > 0 {
            buffer.skip_partial_line([b'\n'; 2]).await?;
        }
        let table = JsonLayout {
            zone,
            ..table.clone()
        };
        let mut builder = ObjectBuilder::new(wanted.fields(), &table)?;
        builder.keys.skip(columns, &table.fields);
        Ok(Self {
            records: JsonRecords::new(buffer, part.end, part != (0..u64::MAX)),
            columns: builder,
        })
    }

    pub(crate) async fn next_columns(
        &mut self,
        size: &mut BatchSize,
    ) -> Result<Vec<ArrayRef>, Error> {
        let push = |object: JsonValue| {
            self.columns.push(object)?;
            Ok(size.add(object.raw().len()))
        };
        self.records.each(push).await?;
        self.columns.finish()
    }
}
