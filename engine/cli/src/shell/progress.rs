//! A bar on the terminal while a statement takes long.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use nearside::Statistics;

const QUIET_TIME: Duration = Duration::from_secs(1);
const REDRAW_TIME: Duration = Duration::from_millis(100);
const BAR_WIDTH: usize = 24;
/// The terminal echoes `^C` after the line, which could not be erased if that made it wrap.
const SPARE_COLUMNS: usize = 4;
const ERASE_LINE: &str = "\r\x1b[K";

/// Leaves nothing on the screen when dropped.
pub(super) struct ProgressBar {
    started: Instant,
    before: Statistics,
    /// `None` unless standard error is a terminal.
    width: Option<usize>,
    drawn: Option<Instant>,
}

impl ProgressBar {
    pub(super) fn start(before: Statistics) -> Self {
        let terminal = terminal_size::terminal_size_of(io::stderr());
        Self {
            started: Instant::now(),
            before,
            width: terminal.map(|(width, _)| usize::from(width.0).saturating_sub(SPARE_COLUMNS)),
            drawn: None,
        }
    }

    pub(super) fn show(&mut self, now: impl FnOnce() -> Statistics, rows: u64) {
        let is_due = self.started.elapsed() >= QUIET_TIME
            && self
                .drawn
                .is_none_or(|drawn| drawn.elapsed() >= REDRAW_TIME);
        let Some(width) = self.width.filter(|_| is_due) else {
            return;
        };
        let used = now().since(&self.before);
        let mut facts = vec![format!("{} s", self.started.elapsed().as_secs())];
        // Text, a server and workers tell no total.
        if let Some(percent) = (used.rows_scanned * 100).checked_div(used.rows_to_scan) {
            let percent = percent.min(100) as usize;
            facts.push(format!(
                "[{:BAR_WIDTH$}] {percent}% scanned",
                "=".repeat(percent * BAR_WIDTH / 100)
            ));
        }
        let bytes = used.storage_bytes + used.cache_bytes;
        facts.extend((bytes > 0).then(|| format!("{} read", ByteSize(bytes))));
        facts.extend((rows > 0).then(|| format!("{rows} rows")));
        draw(&format!("{:.width$}", facts.join("  ")));
        self.drawn = Some(Instant::now());
    }

    /// Clears the way for rows on the same screen.
    pub(super) fn hide(&mut self) {
        if self.drawn.take().is_some() {
            draw("");
        }
    }
}

fn draw(line: &str) {
    let _ = io::stderr().write_all(format!("{ERASE_LINE}{line}").as_bytes());
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        self.hide();
    }
}
