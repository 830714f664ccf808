//! The records of a stream, one after another.

use super::fields::{FieldSplitter, Line, Record};
use crate::buffer::TextBuffer;
use crate::error::{Error, Position, Problem, quote_value};
use crate::options::Options;

pub(super) struct CsvRecords {
    pub(super) buffer: TextBuffer,
    splitter: FieldSplitter,
    /// A record that starts here or later is another part's.
    end: u64,
    /// Taken when it has ended the last line.
    terminator: Option<u8>,
}

impl CsvRecords {
    pub(super) fn new(buffer: TextBuffer, end: u64, delimiter: u8, options: &Options) -> Self {
        let splitter = FieldSplitter::new(delimiter, options);
        Self {
            buffer,
            splitter,
            end,
            terminator: Some(options.line_ends()[0]),
        }
    }

    /// Visits records until `visit` returns false or they end.
    pub(super) async fn each(
        &mut self,
        mut visit: impl FnMut(&Record, Position) -> Result<bool, Problem> + Send,
    ) -> Result<(), Error> {
        while self.buffer.offset() < self.end {
            let place = self.buffer.place();
            match self.splitter.first_line(self.buffer.text()) {
                Line::Record(record) => {
                    let wants_more =
                        visit(&record, place).map_err(|problem| located(place, problem))?;
                    let length = record.raw.len();
                    self.buffer.advance(length);
                    if !wants_more {
                        break;
                    }
                }
                Line::Ignored(length) => self.buffer.advance(length),
                Line::Malformed(problem) => return Err(located(place, problem)),
                Line::Incomplete => {
                    if self.buffer.grow().await? {
                        continue;
                    } else if self.buffer.text().is_empty() {
                        break;
                    }
                    let unclosed = || located(place, unclosed_quote(self.buffer.text()));
                    let terminator = self.terminator.take().ok_or_else(unclosed)?;
                    self.buffer.append(terminator);
                }
            }
        }
        Ok(())
    }
}

fn unclosed_quote(text: &str) -> Problem {
    format!(
        "the file ends inside a quote that opens in {}; close it, or set OPTIONS (quote 'none') \
         if quotes are plain text",
        quote_value(text.trim_end())
    )
}

/// A later part may have started inside a quoted value, and then any problem can show first.
fn located(place: Position, problem: Problem) -> Error {
    match place {
        Position::Byte(_) if !problem.contains("newlines_in_values") => Error::at(
            place,
            problem + " (if values have line breaks, set OPTIONS (newlines_in_values 'true'))",
        ),
        _ => Error::at(place, problem),
    }
}
