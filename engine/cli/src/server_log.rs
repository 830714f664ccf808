//! A server's log: one JSON object a line, on standard error.

use std::time::SystemTime;
use std::{fmt, io};

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Map, Value};
use tracing::{Event, Level};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_serde::fields::AsMap;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, registry};

use crate::messages::SILENCED_CRATES;

/// Past this many, lines are dropped: a log that nobody reads must not stop the server.
const MAX_WAITING_LINES: usize = 4096;

/// Dropping the guard writes the lines that still wait.
pub(crate) fn start() -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_WAITING_LINES)
        .finish(io::stderr());
    let lines = layer().event_format(DocumentedFields).with_writer(writer);
    let wanted = Targets::new()
        .with_default(Level::WARN)
        .with_target("hdfs_native", Level::ERROR)
        .with_targets(SILENCED_CRATES.map(|name| (name, LevelFilter::OFF)))
        .with_target("nearside", Level::INFO);
    registry().with(lines).with(wanted).init();
    guard
}

/// The library's own JSON has other names for `time` and `level`, and leaves out a NULL `error`.
struct DocumentedFields;

impl FormatEvent<Registry, DefaultFields> for DocumentedFields {
    fn format_event(
        &self,
        _: &FmtContext<'_, Registry, DefaultFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let given = serde_json::to_value(event.field_map()).map_err(|_| fmt::Error)?;
        let names = event.fields().map(|field| field.name());
        let mut line: Map<_, _> = names
            .filter(|name| !name.starts_with("log."))
            .map(|name| (name.to_owned(), given[name].clone()))
            .collect();
        let time =
            DateTime::<Utc>::from(SystemTime::now()).to_rfc3339_opts(SecondsFormat::Millis, true);
        let level = event.metadata().level().as_str().to_lowercase();
        line.extend([("time".into(), time.into()), ("level".into(), level.into())]);
        writeln!(writer, "{}", Value::from(line))
    }
}
