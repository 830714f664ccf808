//! JSON objects into Arrow columns, by their keys.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;

use super::infer::JsonLayout;
use super::nodes::ObjectBuilder;
use super::records::JsonRecords;
use super::tokens::JsonValue;
use crate::batch_size::BatchSize;
use crate::buffer::TextBuffer;
use crate::error::Error;

pub(crate) struct JsonReader {
    records: JsonRecords,
    columns: ObjectBuilder,
}

impl JsonReader {
    pub(crate) fn new(
        table: &JsonLayout,
        buffer: TextBuffer,
        part: Range<u64>,
        wanted: &Schema,
    ) -> Result<Self, Error> {
        let mut columns = ObjectBuilder::new(wanted.fields(), table)?;
        for field in &table.fields {
            columns.add_key(field.name(), None);
        }
        Ok(Self {
            records: JsonRecords::new(buffer, part.end, part != (0..u64::MAX)),
            columns,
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
