//! Why a module was not loaded, or a program did not finish.

/// The result of loading or running a module.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each is one sentence.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing has run: the module, a type or an argument is wrong.
    #[error("{0}")]
    Refused(String),
    /// The program trapped, gave up or broke the interface.
    #[error("{0}")]
    Failed(String),
    /// It needs more than it is allowed.
    #[error("{0}")]
    Limit(String),
    /// An object could not be read.
    #[error(transparent)]
    Store(#[from] object_store::Error),
    /// Its query has ended.
    #[error("the program was stopped")]
    Stopped,
}

impl Error {
    /// Makes a sentence of what a running program did, such as "trapped".
    pub(crate) fn by(self, subject: impl std::fmt::Display) -> Self {
        match self {
            Self::Failed(deed) => Self::Failed(format!("{subject} {deed}")),
            Self::Limit(deed) => Self::Limit(format!("{subject} {deed}")),
            other => other,
        }
    }
}

/// A module's own words, short and on one line.
pub(crate) fn quoted(text: &[u8]) -> String {
    const MAX_BYTES: usize = 500;
    let start = &text[..text.len().min(MAX_BYTES)];
    format!("{:?}", String::from_utf8_lossy(start))
}
