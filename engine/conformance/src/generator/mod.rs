//! Generates tables and queries from a seed, and compares Nearside's answers with PostgreSQL's.

mod engines;
mod grammar;
pub mod limits;
mod postgres;
mod random;
mod server;
mod shrink;
mod tables;
mod tree;
mod types;
mod value;
mod verdict;

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread;

use parking_lot::Mutex;

use engines::{Engines, Trial};
use postgres::{Postgres, Reference};
use random::Random;
use server::PostgresServer;
use shrink::Counterexample;
use tables::Database;
use tree::SyntaxNode;
pub use verdict::{Counts, Outcome};

use crate::path::Path;
use crate::{Result, runtime};

/// Compares Nearside with PostgreSQL on generated queries, and prints what fails as .slt records
#[derive(Debug, Clone, clap::Parser)]
pub struct Options {
    /// Decides every table and query
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// How many queries
    #[arg(long, default_value_t = 1000)]
    pub count: u64,
    /// The number of the first query, to repeat one that a report names
    #[arg(long, default_value_t = 0)]
    pub first: u64,
    /// A server with the locale C, such as postgres://postgres@localhost/. Otherwise one is started
    #[arg(long, value_name = "URL")]
    pub postgres: Option<String>,
    /// Every Nth query runs on all four paths, and the others on one each, in turn
    #[arg(long, value_name = "N", default_value = "10")]
    pub all_paths_every: NonZero<u64>,
    /// How many findings are shrunk and printed. An error's message is shown once
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub shrink: usize,
    /// Shrink only those whose outcome or message, as the counts give it, has this text, even if they are not wrong
    #[arg(long, value_name = "TEXT")]
    pub only: Option<String>,
    /// How many queries run at once [default: one for each core]
    #[arg(long)]
    pub jobs: Option<NonZero<usize>>,
}

/// The queries of one round share their tables and sessions.
const ROUND_QUERIES: u64 = 100;

/// Runs the queries, and gives `report` each finding as soon as it has been shrunk.
pub fn run(options: &Options, report: &(dyn Fn(&str) + Sync)) -> Result<Counts> {
    let mut server = None;
    let address = match &options.postgres {
        Some(address) => address.clone(),
        None => server.insert(PostgresServer::start()?).address(),
    };
    let run = GeneratorRun {
        options,
        report,
        next_round: AtomicU64::new(options.first / ROUND_QUERIES),
        shrunk: AtomicUsize::new(0),
        counts: Mutex::default(),
    };
    let jobs = options
        .jobs
        .map_or_else(thread::available_parallelism, Ok)?;
    thread::scope(|scope| {
        let job = || runtime::block_on(async || run.rounds(&address).await);
        let jobs: Vec<_> = (0..jobs.get()).map(|_| scope.spawn(job)).collect();
        jobs.into_iter()
            .try_for_each(|job| job.join().map_err(|_| "the generator has panicked")?)
    })?;
    Ok(run.counts.into_inner())
}

struct GeneratorRun<'a> {
    options: &'a Options,
    report: &'a (dyn Fn(&str) + Sync),
    next_round: AtomicU64,
    shrunk: AtomicUsize,
    counts: Mutex<Counts>,
}

impl GeneratorRun<'_> {
    async fn rounds(&self, address: &str) -> Result<()> {
        let postgres = Postgres::connect(address).await?;
        let Options { first, count, .. } = *self.options;
        loop {
            let round = self.next_round.fetch_add(1, Ordering::Relaxed);
            let start = round * ROUND_QUERIES;
            let numbers = start.max(first)..(start + ROUND_QUERIES).min(first + count);
            if numbers.is_empty() {
                return Ok(());
            }
            self.round(round, numbers, &postgres).await?;
        }
    }

    async fn round(&self, round: u64, numbers: Range<u64>, postgres: &Postgres) -> Result<()> {
        let seed = self.options.seed;
        let database = Database::new(&Random::new([seed, 0, round]));
        let engines = Engines::open(postgres, &database).await?;
        for number in numbers {
            let (query, reference) = self.draw(number, &database, postgres).await?;
            let trial = engines.try_on(self.paths(number), &query, reference).await;
            if self.record(&trial) {
                let mut finding = Counterexample {
                    database: database.clone(),
                    query,
                    trial,
                };
                finding.shrink(&engines).await?;
                (self.report)(&finding.to_slt(&format!("Seed {seed}, query {number}"))?);
                engines.load(&database).await?;
            }
        }
        Ok(())
    }

    /// A query without rows shows little, so another is drawn in its place, once.
    async fn draw(
        &self,
        number: u64,
        database: &Database,
        postgres: &Postgres,
    ) -> Result<(SyntaxNode, Reference)> {
        let draw =
            |stream| grammar::query(database, Random::new([self.options.seed, stream, number]));
        let mut query = draw(1);
        let mut reference = postgres.ask(&query.to_string()).await?;
        if matches!(&reference, Reference::Rows(expected) if expected.rows.is_empty()) {
            query = draw(2);
            reference = postgres.ask(&query.to_string()).await?;
        }
        Ok((query, reference))
    }

    fn paths(&self, number: u64) -> &'static [Path] {
        let every = self.options.all_paths_every.get();
        if number.is_multiple_of(every) {
            return &Path::NEARSIDE;
        }
        let turn = (number - number / every) as usize % Path::NEARSIDE.len();
        &Path::NEARSIDE[turn..=turn]
    }

    /// Counts it, and says whether it is to be shrunk.
    fn record(&self, trial: &Trial) -> bool {
        let (verdict, mut counts) = (&trial.verdict, self.counts.lock());
        if matches!(&trial.reference, Reference::Rows(expected) if !expected.rows.is_empty()) {
            counts.with_rows += 1;
        }
        counts.on_all_paths += usize::from(trial.answers.len() > 1);
        for (path, answer) in &trial.answers {
            let (ran, took) = counts.paths.entry(*path).or_default();
            *ran += 1;
            *took += usize::from(answer.as_ref().is_ok_and(|answer| answer.took_path));
        }
        let seen = counts.verdicts.entry(verdict.clone()).or_default();
        *seen += 1;
        let is_wanted = match &self.options.only {
            Some(text) => format!("{} {}", verdict.outcome, verdict.cause).contains(text),
            None => verdict.outcome.is_wrong(),
        };
        is_wanted
            && (*seen == 1 || verdict.cause.is_empty())
            && self.shrunk.fetch_add(1, Ordering::Relaxed) < self.options.shrink
    }
}
