//! Runs statements and backslash commands, and prints what they give.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::timeout;

use super::backend::Backend;
use super::completion::Completion;
use super::execution::{Execution, QueryEvent};
use super::interrupt;
use super::meta::{HELP, Meta};
use super::pointer::pointer;
use super::progress::ProgressBar;
use super::splitter::SplitInput;
use super::statistics::{QueryCost, StatisticsFile};
use crate::failure::{Explain, Failure, Result};
use crate::messages::note;
use crate::output::{OutputFormat, Printer, Screen};

const INTERRUPT_POLL: Duration = Duration::from_millis(50);
/// How long the table format may hold rows back to measure them.
const HOLD_LIMIT: Duration = Duration::from_secs(1);
const ROWS_ON_SCREEN: usize = 100;

pub(super) struct ShellSession {
    backend: Backend,
    workers: Handle,
    /// Drives this thread's timer, which busy workers would delay.
    foreground: Runtime,
    format: OutputFormat,
    statistics: Option<StatisticsFile>,
    timing: bool,
    rows_on_screen: usize,
}

impl ShellSession {
    pub(super) fn new(
        backend: Backend,
        workers: &Handle,
        format: OutputFormat,
        statistics: Option<StatisticsFile>,
    ) -> Result<Self> {
        Ok(Self {
            backend,
            workers: workers.clone(),
            foreground: Builder::new_current_thread()
                .enable_time()
                .build()
                .context("cannot start the shell")?,
            format,
            statistics,
            timing: false,
            rows_on_screen: ROWS_ON_SCREEN,
        })
    }

    /// Stops at the first failure, and breaks at `\q`.
    pub(super) fn run_all(
        &mut self,
        inputs: impl IntoIterator<Item = SplitInput>,
    ) -> Result<ControlFlow<()>> {
        for input in inputs {
            match input {
                SplitInput::Statement(sql) => self.run_statement(sql)?,
                SplitInput::Meta(line) => match Meta::parse(&line)? {
                    Meta::Query(sql) => self.print_result(sql, &mut 0)?,
                    Meta::Timing(wanted) => {
                        self.timing = wanted.unwrap_or(!self.timing);
                        note(if self.timing {
                            "timing is on"
                        } else {
                            "timing is off"
                        });
                    }
                    Meta::Rows(count) => self.rows_on_screen = count,
                    Meta::Help => note(HELP),
                    Meta::Quit => return Ok(ControlFlow::Break(())),
                },
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// For the line after `earlier`.
    pub(super) fn completion(&self, earlier: &str) -> Completion {
        Completion::new(self.backend.clone(), self.workers.clone(), earlier)
    }

    fn run_statement(&mut self, sql: String) -> Result<()> {
        let (before, start) = (self.backend.statistics(), Instant::now());
        let mut rows = 0;
        interrupt::set_running(true);
        let mut outcome = self.print_result(sql.clone(), &mut rows);
        interrupt::set_running(false);
        // Also a signal that came as the statement ended.
        if interrupt::is_ending() && interrupt::take() {
            outcome = Err(Failure::Cancelled);
        }
        let elapsed = start.elapsed();
        let used = self.backend.statistics().since(&before);
        let cost = QueryCost {
            elapsed_ms: elapsed.as_micros() as f64 / 1000.0,
            rows,
            storage_bytes: used.storage_bytes,
            storage_requests: used.storage_requests,
            storage_wait_ms: used.storage_wait.as_micros() as f64 / 1000.0,
            pushed_row_groups: used.pushed_row_groups,
            cache_bytes: used.cache_bytes,
            shuffle_bytes: used.shuffle_bytes,
            error: outcome.as_ref().err().map(Failure::to_string),
        };
        if self.timing && outcome.is_ok() {
            note(format_args!(
                "{rows} {} in {:.1} ms; {} from storage, {} from the cache",
                if rows == 1 { "row" } else { "rows" },
                cost.elapsed_ms,
                ByteSize(cost.storage_bytes),
                ByteSize(cost.cache_bytes),
            ));
        }
        let recorded = self
            .statistics
            .as_mut()
            .map_or(Ok(()), |file| file.append(&cost));
        // A program that reads standard error gets one line for each failure.
        let pointed = |mut failure: Failure| {
            if let Failure::Placed(message, position) = &mut failure
                && io::stderr().is_terminal()
                && let Some(pointer) = pointer(&sql, *position)
            {
                *message += &format!("\n{pointer}");
            }
            failure
        };
        outcome.map_err(pointed).and(recorded)
    }

    /// Counts in `rows`, which stays meaningful after a failure.
    fn print_result(&self, sql: String, rows: &mut u64) -> Result<()> {
        let mut progress = ProgressBar::start(self.backend.statistics());
        let screen = Screen::of_output(self.rows_on_screen);
        let mut execution = Execution::start(self.backend.clone(), sql, &self.workers);
        // A statement without columns, such as SET, prints nothing.
        let mut printer = None;
        let mut first_row_at = None;
        loop {
            let event = self
                .foreground
                .block_on(async { timeout(INTERRUPT_POLL, execution.next()).await });
            if interrupt::take() {
                return Err(Failure::Cancelled);
            }
            // Rows and the bar share a terminal, until no more rows are shown.
            let is_printing = |rows| {
                screen.is_some()
                    && (self.format != OutputFormat::Table || rows < self.rows_on_screen as u64)
            };
            let has_rows =
                matches!(&event, Ok(Ok(QueryEvent::Batch(batch))) if batch.num_rows() > 0);
            if matches!(event, Ok(Ok(QueryEvent::End)))
                || ((has_rows || *rows > 0) && is_printing(*rows))
            {
                progress.hide();
            } else {
                progress.show(|| self.backend.statistics(), *rows);
            }
            match (event.ok().transpose()?, &mut printer) {
                (Some(QueryEvent::Schema(schema)), _) if !schema.fields().is_empty() => {
                    printer = Some(Printer::new(self.format, &schema, screen));
                }
                (Some(QueryEvent::Batch(batch)), Some(printer)) if batch.num_rows() > 0 => {
                    first_row_at.get_or_insert_with(Instant::now);
                    *rows += batch.num_rows() as u64;
                    printer.batch(&batch)?;
                }
                (Some(QueryEvent::End), _) => return printer.map_or(Ok(()), Printer::finish),
                _ => {}
            }
            if let Some(printer) = &mut printer
                && first_row_at.is_some_and(|first| first.elapsed() > HOLD_LIMIT)
            {
                printer.pause()?;
            }
        }
    }
}
