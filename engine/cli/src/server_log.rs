//! A server's log: one JSON object a line, on standard error.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};
use log::{Level, LevelFilter, Log, Metadata, Record};
use nearside_flight_sql::EVENT_TARGET;
use serde_json::{Map, Value};

use crate::messages::note;

/// Past this many, lines are dropped: a log that nobody reads must not stop the server.
const MAX_WAITING_LINES: usize = 4096;
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

enum LogItem {
    Line(Value),
    Flush(SyncSender<()>),
}

struct ServerLog(SyncSender<LogItem>);

pub(crate) fn start() {
    let (sender, items) = sync_channel(MAX_WAITING_LINES);
    let writing = std::thread::Builder::new()
        .name("nearside-log".to_owned())
        .spawn(|| {
            for item in items {
                match item {
                    LogItem::Line(line) => note(line),
                    LogItem::Flush(done) => drop(done),
                }
            }
        });
    if writing.is_ok() && log::set_boxed_logger(Box::new(ServerLog(sender))).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

impl Log for ServerLog {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn || metadata.target().starts_with("nearside")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = record.args().to_string();
        let fields = (record.target() == EVENT_TARGET).then(|| serde_json::from_str(&message).ok());
        let mut fields: Map<_, _> = fields
            .flatten()
            .unwrap_or_else(|| Map::from_iter([("message".to_owned(), message.into())]));
        let time =
            DateTime::<Utc>::from(SystemTime::now()).to_rfc3339_opts(SecondsFormat::Millis, true);
        fields.insert("time".to_owned(), time.into());
        fields.insert(
            "level".to_owned(),
            record.level().as_str().to_lowercase().into(),
        );
        let _ = self.0.try_send(LogItem::Line(fields.into()));
    }

    fn flush(&self) {
        let (done, wait) = sync_channel(0);
        let _ = self.0.try_send(LogItem::Flush(done));
        let _ = wait.recv_timeout(FLUSH_LIMIT);
    }
}
