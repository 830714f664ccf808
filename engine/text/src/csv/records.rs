//! The records of a stream, one after another.

use super::fields::{Line, Record, Splitter};
use crate::error::{Error, Place, Problem, shown};
use crate::options::Options;
use crate::window::Window;

pub(super) struct Records {
    pub(super) window: Window,
    splitter: Splitter,
    /// A record that starts here or later is another part's.
    end: u64,
    /// Taken when it has ended the last line.
    terminator: Option<u8>,
}

impl Records {
    pub(super) fn new(window: Window, end: u64, delimiter: u8, options: &Options) -> Self {
        let splitter = Splitter::new(delimiter, options);
        Self {
            window,
            splitter,
            end,
            terminator: Some(options.line_ends()[0]),
        }
    }

    /// Visits records until `visit` returns false or they end.
    pub(super) async fn each(
        &mut self,
        mut visit: impl FnMut(&Record, Place) -> Result<bool, Problem> + Send,
    ) -> Result<(), Error> {
        while self.window.offset() < self.end {
            let place = self.window.place();
            match self.splitter.first_line(self.window.text()) {
                Line::Record(record) => {
                    let wants_more =
                        visit(&record, place).map_err(|problem| located(place, problem))?;
                    let length = record.raw.len();
                    self.window.advance(length);
                    if !wants_more {
                        break;
                    }
                }
                Line::Ignored(length) => self.window.advance(length),
                Line::Malformed(problem) => return Err(located(place, problem)),
                Line::Incomplete => {
                    if self.window.grow().await? {
                        continue;
                    } else if self.window.text().is_empty() {
                        break;
                    }
                    let unclosed = || located(place, unclosed_quote(self.window.text()));
                    let terminator = self.terminator.take().ok_or_else(unclosed)?;
                    self.window.append(terminator);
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
        shown(text.trim_end())
    )
}

/// A later part may have started inside a quoted value, and then any problem can show first.
fn located(place: Place, problem: Problem) -> Error {
    match place {
        Place::Byte(_) if !problem.contains("newlines_in_values") => Error::at(
            place,
            problem + " (if values have line breaks, set OPTIONS (newlines_in_values 'true'))",
        ),
        _ => Error::at(place, problem),
    }
}
