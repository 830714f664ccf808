//! A bar on the terminal while a statement takes long.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use nearside::Statistics;

const QUIET_TIME: Duration = Duration::from_secs(1);
const WITH_TOTAL: &str = "{elapsed:>3} [{bar:24}] {percent:>3}% scanned  {wide_msg}";
/// For text, a server or workers, which tell no total.
const WITHOUT_TOTAL: &str = "{elapsed:>3} {spinner} {wide_msg}";

/// Leaves nothing on the screen when dropped.
pub(super) struct Progress {
    started: Instant,
    before: Statistics,
    bar: Option<ProgressBar>,
    is_wanted: bool,
}

impl Progress {
    pub(super) fn start(before: Statistics) -> Self {
        Self {
            started: Instant::now(),
            before,
            bar: None,
            is_wanted: io::stderr().is_terminal(),
        }
    }

    pub(super) fn show(&mut self, now: impl FnOnce() -> Statistics, rows: u64) {
        if !self.is_wanted || self.started.elapsed() < QUIET_TIME {
            return;
        }
        let used = now().since(&self.before);
        let bar = self
            .bar
            .get_or_insert_with(|| ProgressBar::no_length().with_elapsed(self.started.elapsed()));
        let template = if used.rows_to_scan > 0 {
            WITH_TOTAL
        } else {
            WITHOUT_TOTAL
        };
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style.progress_chars("=> "));
        }
        bar.update(|state| {
            state.set_len(used.rows_to_scan);
            state.set_pos(used.rows_scanned);
        });
        let read = Some(used.storage_bytes + used.cache_bytes).filter(|&bytes| bytes > 0);
        let facts = [
            read.map(|bytes| format!("{} read", ByteSize(bytes))),
            (rows > 0).then(|| format!("{rows} rows")),
        ];
        bar.set_message(facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    }

    /// Clears the way for rows on the same screen.
    pub(super) fn hide(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.hide();
    }
}
