//! Everything that goes to standard error.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::panic;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use log::{Level, LevelFilter, Log, Metadata, Record};
use tracing::subscriber::{NoSubscriber, set_global_default};

/// One query can meet the same trouble in every row group.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

/// Crates that log what they get over, or what they also return as an error. A name stands for all that begin so.
pub(crate) const SILENCED_CRATES: [&str; 4] = [
    "apache_avro",
    "datafusion_common_runtime",
    "delta_kernel",
    "iceberg",
];

/// Like `eprintln!`, but in one write and with no panic if nobody listens.
pub(crate) fn note(message: impl Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

pub(crate) fn error(message: impl Display) {
    note(format_args!("error: {message}"));
}

/// orc-rust panics on a damaged file, and the scan makes an error of that, which is all that is shown.
pub(crate) fn hide_handled_panics() {
    let show = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !(panic.location()).is_some_and(|place| place.file().contains("/orc-rust")) {
            show(panic);
        }
    }));
}

/// Sends the `log` crate's warnings to standard error.
pub(crate) fn show_warnings() {
    static WARNINGS: Warnings = Warnings {
        recent: Mutex::new(BTreeMap::new()),
    };
    // Without a subscriber, `tracing` passes every library's events on to `log`.
    let _ = set_global_default(NoSubscriber::new());
    if log::set_logger(&WARNINGS).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

struct Warnings {
    recent: Mutex<BTreeMap<String, Instant>>,
}

impl Log for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // The HDFS client warns of what it gets over, such as one name node being down.
        let mut silenced = SILENCED_CRATES.into_iter().chain(["hdfs_native"]);
        metadata.level() <= Level::Warn && !silenced.any(|name| metadata.target().starts_with(name))
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = format!("warning: {}", record.args());
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|_, shown| shown.elapsed() < REPEAT_AFTER);
        recent.entry(message).or_insert_with_key(|message| {
            note(message);
            Instant::now()
        });
    }

    fn flush(&self) {}
}
