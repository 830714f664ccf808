//! CSV. Unlike Arrow's writer it takes nested values, and tells NULL (an empty
//! field) from the empty string (`""`).

use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::arrow::datatypes::Schema;
use nearside::datafusion::arrow::error::ArrowError;

use super::Renderer;
use super::cells::CellFormatter;

pub(super) struct Csv {
    /// Empty once written.
    header: Vec<u8>,
}

impl Csv {
    pub(super) fn new(schema: &Schema) -> Self {
        let mut header = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            write_field(index, Some(field.name()), &mut header);
        }
        header.push(b'\n');
        Self { header }
    }
}

impl Renderer for Csv {
    fn batch(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), ArrowError> {
        out.append(&mut self.header);
        let columns = CellFormatter::of_columns(batch)?;
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            for (index, column) in columns.iter().enumerate() {
                write_field(index, column.get(row, &mut buffer)?, out);
            }
            out.push(b'\n');
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.header);
    }
}

fn write_field(index: usize, text: Option<&str>, out: &mut Vec<u8>) {
    if index > 0 {
        out.push(b',');
    }
    let Some(text) = text else { return };
    if text.is_empty()
        || text
            .bytes()
            .any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r'))
    {
        out.push(b'"');
        out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
        out.push(b'"');
    } else {
        out.extend_from_slice(text.as_bytes());
    }
}
