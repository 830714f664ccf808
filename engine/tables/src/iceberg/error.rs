//! The libraries' errors and panics, in plain words.

use std::error::Error;
use std::fmt::Display;
use std::num::NonZero;
use std::sync::LazyLock;
use std::thread::available_parallelism;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use tokio::sync::Semaphore;

/// The library's message and its cause, without its kind, context and backtrace.
pub(crate) fn iceberg_error(error: ::iceberg::Error) -> DataFusionError {
    match error.source() {
        Some(cause) => exec_datafusion_err!("{}: {cause}", error.message()),
        None => exec_datafusion_err!("{}", error.message()),
    }
}

/// Why a file could not be parsed.
pub(super) type Failure = Box<dyn Error + Send + Sync>;

pub(super) fn unreadable(file: impl Display, kind: &str, cause: impl Display) -> DataFusionError {
    let message = format!("cannot read {file} as {kind}: {cause}");
    std::io::Error::new(std::io::ErrorKind::InvalidData, message).into()
}

/// Runs `parse` off the async threads. A parser may panic on a damaged file.
pub(super) async fn parse_file<T: Send + 'static>(
    file: impl Display,
    kind: &str,
    parse: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T> {
    // A parse cannot be stopped, so a cancel must find few that have begun.
    static CORES: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(available_parallelism().map_or(1, NonZero::get)));
    let core = CORES.acquire().await;
    let parsed = SpawnedTask::spawn_blocking(move || {
        let _core = core;
        parse()
    });
    let parsed = parsed.await;
    let parsed = parsed.unwrap_or_else(|_| Err("it is damaged".into()));
    parsed.map_err(|cause| unreadable(file, kind, cause))
}
