//! A result of many rows, in a form that is quick to compare.

use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::arrow::datatypes::Schema;
use nearside::datafusion::arrow::row::{Row, RowConverter, Rows, SortField};
use nearside::datafusion::arrow::util::display::array_value_to_string;
use nearside::datafusion::common::Result;

/// Copies its rows, so that it keeps none of the query's buffers alive.
pub(super) struct Answer {
    converter: RowConverter,
    rows: Rows,
}

impl Answer {
    pub(super) fn new(schema: &Schema) -> Result<Self> {
        let fields = schema.fields().iter();
        let fields = fields.map(|field| SortField::new(field.data_type().clone()));
        let converter = RowConverter::new(fields.collect())?;
        let rows = converter.empty_rows(0, 0);
        Ok(Self { converter, rows })
    }

    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.converter.append(&mut self.rows, batch.columns())?)
    }

    pub(super) fn row_count(&self) -> usize {
        self.rows.num_rows()
    }

    /// The first way in which this is not `expected`.
    pub(super) fn difference(&self, expected: &Self, is_ordered: bool) -> Result<Option<String>> {
        let (count, expected_count) = (self.row_count(), expected.row_count());
        if count != expected_count {
            return Ok(Some(format!("{count} rows instead of {expected_count}")));
        }
        let (ours, theirs) = (self.listed(is_ordered), expected.listed(is_ordered));
        let Some((row, wanted)) = ours.into_iter().zip(theirs).find(|(a, b)| a != b) else {
            return Ok(None);
        };
        let (row, wanted) = (self.text(row)?, expected.text(wanted)?);
        Ok(Some(format!("the row {row} instead of {wanted}")))
    }

    fn listed(&self, is_ordered: bool) -> Vec<Row<'_>> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        if !is_ordered {
            rows.sort_unstable();
        }
        rows
    }

    fn text(&self, row: Row<'_>) -> Result<String> {
        let columns = self.converter.convert_rows([row])?;
        let cells = columns.iter().map(|it| array_value_to_string(it, 0));
        Ok(format!("{:?}", cells.collect::<Result<Vec<_>, _>>()?))
    }
}
