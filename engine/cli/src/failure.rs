//! Why a command stops early.

use std::fmt::{self, Display};

use nearside::datafusion::arrow::error::ArrowError;
use nearside::datafusion::error::DataFusionError;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) enum Failure {
    /// One message for the user.
    Message(String),
    /// A statement's failure, with the line and the column of its cause.
    Placed(String, (u64, u64)),
    /// The user pressed Ctrl-C.
    Cancelled,
    /// The reader of standard output has gone, as `head` does. Not an error.
    OutputClosed,
}

impl Failure {
    pub(crate) fn new(message: impl Display) -> Self {
        Self::Message(message.to_string())
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Message(message) | Self::Placed(message, _) => message,
            Self::Cancelled => "cancelled",
            Self::OutputClosed => "the output was closed",
        })
    }
}

impl From<nearside::Error> for Failure {
    fn from(error: nearside::Error) -> Self {
        match error.position() {
            Some(position) => Self::Placed(error.to_string(), position),
            None => Self::new(error),
        }
    }
}

impl From<nearside_flight_sql::Error> for Failure {
    fn from(error: nearside_flight_sql::Error) -> Self {
        Self::new(error)
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        nearside::Error::from(error).into()
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

pub(crate) trait Explain<T> {
    /// Says what was being done when the error happened.
    fn context(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Explain<T> for Result<T, E> {
    fn context(self, action: impl Display) -> Result<T> {
        self.map_err(|error| Failure::Message(format!("{action}: {error}")))
    }
}
