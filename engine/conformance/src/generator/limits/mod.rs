//! Runs generated queries under tiny memory limits, to their end and with a cancel.

mod answer;
mod queries;
mod trial;

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use nearside::Nearside;

use crate::failure::{HANG, QueryFailure};
use crate::lake::TestLake;
use crate::{Result, runtime};
use trial::{Report, Trial};

/// So many seeds in a row have every kind of query.
pub const SHAPES: u64 = queries::SHAPES.len() as u64;

/// What became of the seeds.
#[derive(Debug, Default)]
pub struct Tally {
    /// How many ran.
    pub seeds: u64,
    /// Those whose answer has a row.
    pub with_rows: u64,
    /// Those that wrote a spill file.
    pub spilled: u64,
    /// Those whose cancel came before the end.
    pub cancelled: u64,
    /// Each with its seed, its settings and its SQL.
    pub failures: Vec<String>,
}

/// Tries one query for each seed, and stops early only if one hangs.
pub fn run(seeds: Range<u64>) -> Result<Tally> {
    let lake = TestLake::new()?;
    runtime::block_on(async || write_tables(&lake.root()).await)?;
    let mut tally = Tally::default();
    for seed in seeds {
        tally.seeds += 1;
        let (trial, root) = (Trial::of(seed), lake.root());
        let description = trial.to_string();
        // On a thread that can be left behind, since a loop that never yields ignores a time-out.
        let (sender, receiver) = mpsc::channel();
        let thread = thread::Builder::new().stack_size(runtime::STACK_BYTES);
        let thread = thread.spawn(move || sender.send(trial.run(&root)).is_ok())?;
        let outcome = match receiver.recv_timeout(HANG) {
            Ok(outcome) => outcome,
            Err(RecvTimeoutError::Disconnected) => Err(QueryFailure("a panic".to_owned())),
            Err(RecvTimeoutError::Timeout) => {
                tally.failures.push(format!("{description}\nhangs"));
                break;
            }
        };
        drop(thread.join());
        match outcome {
            Ok(report) => tally.add(&report),
            Err(failure) => tally.failures.push(format!("{description}\n{failure}")),
        }
    }
    Ok(tally)
}

impl Tally {
    fn add(&mut self, report: &Report) {
        self.with_rows += u64::from(report.has_rows);
        self.spilled += u64::from(report.spilled);
        self.cancelled += u64::from(report.cancelled);
    }
}

async fn write_tables(root: &str) -> Result<(), QueryFailure> {
    let session = Box::pin(Nearside::builder().without_cache().with_threads(1).build()).await?;
    for copy in queries::tables(root) {
        Box::pin(Box::pin(session.sql(&copy)).await?.collect()).await?;
    }
    Ok(())
}
