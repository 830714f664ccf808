//! An aligned table that streams. Its first rows set the widths; a wider value
//! that comes later widens its column from there on, and is never cut.

use std::iter::repeat_n;

use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::arrow::datatypes::Schema;
use nearside::datafusion::arrow::error::ArrowError;
use unicode_width::UnicodeWidthStr;

use super::Renderer;
use super::cells::Cells;

const ROWS_THAT_SET_WIDTHS: usize = 1000;

type Row = Vec<String>;

pub(super) struct Table {
    /// `None` once written.
    header: Option<Row>,
    held: Vec<Row>,
    widths: Vec<usize>,
    is_numeric: Vec<bool>,
}

impl Table {
    pub(super) fn new(schema: &Schema) -> Self {
        let fields = schema.fields();
        let header: Row = fields.iter().map(|field| printable(field.name())).collect();
        Self {
            widths: header.iter().map(|name| width(name)).collect(),
            header: Some(header),
            held: Vec::new(),
            is_numeric: fields
                .iter()
                .map(|field| field.data_type().is_numeric())
                .collect(),
        }
    }

    fn release(&mut self, out: &mut Vec<u8>) {
        if let Some(header) = self.header.take() {
            self.write_rule(out);
            self.write_row(&header, false, out);
            self.write_rule(out);
        }
        for row in std::mem::take(&mut self.held) {
            self.write_row(&row, true, out);
        }
    }

    fn write_rule(&self, out: &mut Vec<u8>) {
        for width in &self.widths {
            out.push(b'+');
            out.extend(repeat_n(b'-', width + 2));
        }
        out.extend_from_slice(b"+\n");
    }

    /// A cell with line breaks, such as a plan, takes several lines.
    fn write_row(&self, row: &Row, aligns_numbers: bool, out: &mut Vec<u8>) {
        let height = row
            .iter()
            .map(|cell| cell.lines().count())
            .fold(1, usize::max);
        let mut cells: Vec<_> = row.iter().map(|cell| cell.lines()).collect();
        for _ in 0..height {
            for (column, lines) in cells.iter_mut().enumerate() {
                let line = lines.next().unwrap_or_default();
                let padding = self.widths[column] - line.width();
                let before = if aligns_numbers && self.is_numeric[column] {
                    padding
                } else {
                    0
                };
                out.push(b'|');
                out.extend(repeat_n(b' ', before + 1));
                out.extend_from_slice(line.as_bytes());
                out.extend(repeat_n(b' ', padding - before + 1));
            }
            out.extend_from_slice(b"|\n");
        }
    }
}

impl Renderer for Table {
    fn batch(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), ArrowError> {
        let columns = Cells::of_columns(batch)?;
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            let mut cells = Row::with_capacity(columns.len());
            for (column, widest) in columns.iter().zip(&mut self.widths) {
                let cell = printable(column.get(row, &mut buffer)?.unwrap_or("NULL"));
                *widest = width(&cell).max(*widest);
                cells.push(cell);
            }
            self.held.push(cells);
        }
        if self.header.is_none() || self.held.len() >= ROWS_THAT_SET_WIDTHS {
            self.release(out);
        }
        Ok(())
    }

    fn pause(&mut self, out: &mut Vec<u8>) {
        if !self.held.is_empty() {
            self.release(out);
        }
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        let has_rows = self.header.is_none() || !self.held.is_empty();
        self.release(out);
        if has_rows {
            self.write_rule(out);
        }
    }
}

fn width(cell: &str) -> usize {
    cell.lines().map(UnicodeWidthStr::width).max().unwrap_or(0)
}

/// Escapes control characters, so that data cannot drive the terminal.
fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            printable.extend(character.escape_debug());
        } else {
            printable.push(character);
        }
    }
    printable
}
