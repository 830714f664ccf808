//! The objects of a stream, one after another.

use super::tokens::{Fault, Token, Value, tokenize, unexpected};
use crate::encoding::BYTE_ORDER_MARK;
use crate::error::{Error, Place, Problem, shown};
use crate::window::Window;

/// What came last outside the objects.
#[derive(Clone, Copy, PartialEq)]
enum After {
    NoArray,
    Bracket,
    Item,
    Comma,
}

pub(super) struct Records {
    window: Window,
    tokens: Vec<Token>,
    after: After,
    /// A line that starts here or later is another part's.
    end: u64,
    is_at_line_start: bool,
    /// Parts can only find their start among objects that each have a line.
    is_split: bool,
    pub(super) has_one_record_a_line: bool,
}

impl Records {
    pub(super) fn new(window: Window, end: u64, is_split: bool) -> Self {
        Self {
            window,
            tokens: Vec::new(),
            after: After::NoArray,
            end,
            is_at_line_start: true,
            is_split,
            has_one_record_a_line: true,
        }
    }

    /// Visits objects until `visit` returns false or they end.
    pub(super) async fn each(
        &mut self,
        mut visit: impl FnMut(Value) -> Result<bool, Problem> + Send,
    ) -> Result<(), Error> {
        while !(self.is_at_line_start && self.window.offset() >= self.end) {
            let text = self.window.text();
            let Some(first) = text.bytes().next() else {
                if self.window.grow().await? {
                    continue;
                } else if self.after == After::NoArray {
                    break;
                }
                return Err(self.error(
                    0,
                    "the file ends before its array's ']'; it may be cut off".into(),
                ));
            };
            self.is_at_line_start = first == b'\n';
            if first != b'{' || self.after == After::Item {
                self.skip_punctuation(first)?;
                continue;
            }
            match tokenize(text, &mut self.tokens) {
                Ok(object) => {
                    let length = object.raw().len();
                    if memchr::memchr(b'\n', object.raw().as_bytes()).is_some() {
                        self.has_one_record_a_line = false;
                        if self.is_split {
                            return Err(self.not_line_delimited());
                        }
                    }
                    let wants_more =
                        visit(object).map_err(|problem| Error::at(self.window.place(), problem))?;
                    self.window.advance(length);
                    if self.after != After::NoArray {
                        self.after = After::Item;
                    }
                    if !wants_more {
                        break;
                    }
                }
                Err(Fault::Malformed(at, problem)) => return Err(self.error(at, problem)),
                Err(Fault::Incomplete) => {
                    if self.window.grow().await? {
                        continue;
                    }
                    let object = shown(self.window.text().trim_end());
                    let problem =
                        format!("the file ends inside the object {object}; it may be cut off");
                    return Err(self.error(0, problem));
                }
            }
        }
        Ok(())
    }

    fn skip_punctuation(&mut self, first: u8) -> Result<(), Error> {
        let text = self.window.text();
        if text.starts_with(BYTE_ORDER_MARK) {
            self.window.advance(BYTE_ORDER_MARK.len());
            return Ok(());
        }
        self.after = match (first, self.after) {
            (b' ' | b'\t' | b'\r' | b'\n', after) => after,
            (b'[', After::NoArray) if self.is_split => return Err(self.not_line_delimited()),
            (b'[', After::NoArray) => {
                self.has_one_record_a_line = false;
                After::Bracket
            }
            (b',', After::Item) => After::Comma,
            (b']', After::Bracket | After::Item) => After::NoArray,
            (_, After::Item) => return Err(self.error(0, unexpected("',' or ']'", text))),
            _ => return Err(self.error(0, unexpected("an object for the next row", text))),
        };
        self.window.advance(1);
        Ok(())
    }

    fn not_line_delimited(&self) -> Error {
        let problem = "the file no longer has one object a line, as the sample had; set OPTIONS \
                       (newline_delimited 'false')";
        Error::at(self.window.place(), problem)
    }

    /// A later part may have started inside an object.
    fn error(&self, at: usize, mut problem: Problem) -> Error {
        let place = self.window.place_after(at);
        if matches!(place, Place::Byte(_)) {
            problem += " (if objects span lines, set OPTIONS (newline_delimited 'false'))";
        }
        Error::at(place, problem)
    }
}
