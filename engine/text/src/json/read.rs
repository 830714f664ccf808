//! JSON objects into Arrow columns, by their keys.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;

use super::nodes::Members;
use super::records::Records;
use super::survey::Table;
use super::tokens::Value;
use crate::batch_size::BatchSize;
use crate::error::Error;
use crate::window::Window;

pub(crate) struct Reader {
    records: Records,
    columns: Members,
}

impl Reader {
    pub(crate) fn new(
        table: &Table,
        window: Window,
        part: Range<u64>,
        wanted: &Schema,
    ) -> Result<Self, Error> {
        let mut columns = Members::new(wanted.fields(), table)?;
        for field in &table.fields {
            columns.add_key(field.name(), None);
        }
        Ok(Self {
            records: Records::new(window, part.end, part != (0..u64::MAX)),
            columns,
        })
    }

    pub(crate) async fn next_columns(
        &mut self,
        size: &mut BatchSize,
    ) -> Result<Vec<ArrayRef>, Error> {
        let push = |object: Value| {
            self.columns.push(object)?;
            Ok(size.add(object.raw().len()))
        };
        self.records.each(push).await?;
        self.columns.finish()
    }
}
