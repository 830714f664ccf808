//! Why a statement gave no rows.

use std::panic::AssertUnwindSafe;
use std::time::Duration;
use std::{fmt, io};

use futures::FutureExt;
use nearside::datafusion::error::DataFusionError;

/// Turns a deadlock into a failure that names the statement.
pub(crate) const HANG: Duration = Duration::from_secs(120);

/// What marks an error that no statement may cause, also once it has crossed a link as text.
const FAULTS: [&str; 6] = [
    "internal error",
    "panic",
    "assertion failed",
    "statement hangs",
    "does not satisfy order requirements",
    "does not satisfy distribution requirements",
];

/// An error as its user would read it.
#[derive(Debug, Clone)]
pub(crate) struct QueryFailure(pub(crate) String);

impl QueryFailure {
    /// Whether it is a panic, a hang or an internal error.
    pub(crate) fn is_fault(&self) -> bool {
        let message = self.0.to_lowercase();
        FAULTS.iter().any(|mark| message.contains(mark))
    }
}

/// Makes a panic or a hang of `work` its failure.
pub(crate) async fn guarded<T>(
    work: impl Future<Output = Result<T, QueryFailure>>,
) -> Result<T, QueryFailure> {
    match tokio::time::timeout(HANG, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(panic)) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied());
            Err(QueryFailure(format!("panic: {}", text.unwrap_or_default())))
        }
        Err(_) => Err(QueryFailure("the statement hangs".to_owned())),
    }
}

impl fmt::Display for QueryFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for QueryFailure {}

impl From<nearside::Error> for QueryFailure {
    fn from(error: nearside::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<DataFusionError> for QueryFailure {
    fn from(error: DataFusionError) -> Self {
        nearside::Error::from(error).into()
    }
}

impl From<io::Error> for QueryFailure {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}
