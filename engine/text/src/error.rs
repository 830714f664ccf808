//! The crate's one error, and how its messages quote a file.

use std::fmt;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a file or an option was refused: one sentence, without the file's name.
#[derive(Debug)]
pub struct Error {
    message: String,
    cause: Option<Cause>,
}

/// What is wrong with a record, said by code that does not know its place.
pub(crate) type Problem = String;

/// Where a record starts. A part that starts inside a file cannot know lines.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Position {
    Line(u64),
    Byte(u64),
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            cause: None,
        }
    }

    pub(crate) fn at(place: Position, problem: impl fmt::Display) -> Self {
        Self::new(match place {
            Position::Line(line) => format!("line {line}: {problem}"),
            Position::Byte(offset) => format!("byte {offset}: {problem}"),
        })
    }

    pub(crate) fn caused_by(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self {
            message: cause.to_string(),
            cause: Some(cause),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

/// A value in quotes, on one line and cut to a readable length.
pub(crate) fn quote_value(value: &str) -> String {
    const MAX_CHARS: usize = 60;
    let mut quoted = String::from("'");
    let mut characters = value.chars();
    for character in characters.by_ref().take(MAX_CHARS) {
        if character.is_control() {
            quoted.extend(character.escape_default());
        } else {
            quoted.push(character);
        }
    }
    quoted
        + if characters.next().is_some() {
            "...'"
        } else {
            "'"
        }
}
