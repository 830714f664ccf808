//! Plays `.slt` files.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use async_trait::async_trait;
use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use nearside::datafusion::error::DataFusionError;
use sqllogictest::{
    AsyncDB, Condition, DBOutput, DefaultColumnType, Normalizer, Record, RecordOutput, Runner,
    StatementExpect, default_validator, parse_file,
};

use crate::failure::QueryFailure;
use crate::lake::TestLake;
use crate::path::Path;
use crate::session::PathSession;
use crate::{Result, fixtures, runtime};

/// The project's files.
pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/slt");

/// What came of one file on one path.
#[derive(Debug, Default)]
pub struct Report {
    /// The statements and queries that were checked.
    pub records: usize,
    /// The queries whose rows, as statistics show, came along the path.
    pub took_path: usize,
    /// One for each record that failed, with its file and line.
    pub failures: Vec<String>,
}

/// `place` if it is a file, or else the `.slt` files under it, in order.
pub fn files(place: &std::path::Path) -> io::Result<Vec<PathBuf>> {
    if !fs::metadata(place)?.is_dir() {
        return Ok(vec![place.to_owned()]);
    }
    let mut found = vec![];
    for entry in fs::read_dir(place)? {
        let entry = entry?.path();
        if entry.is_dir() || entry.extension().is_some_and(|ending| ending == "slt") {
            found.extend(files(&entry)?);
        }
    }
    found.sort();
    Ok(found)
}

/// Plays every record of `file` in a new session.
pub fn play(file: &std::path::Path, path: Path) -> Result<Report> {
    let mut records = parse_file::<DefaultColumnType>(file)?;
    let halt = |record: &Record<_>| matches!(record, Record::Halt { .. });
    records.truncate(records.iter().position(halt).unwrap_or(records.len()));
    if path == Path::Stock && !records.iter().any(is_for_stock) {
        return Ok(Report::default());
    }
    runtime::block_on(async || play_records(records, path).await)
}

async fn play_records(records: Vec<Record<DefaultColumnType>>, path: Path) -> Result<Report> {
    let session = PathSession::open(path, Arc::new(TestLake::new()?)).await?;
    for (table, rows) in fixtures::all()? {
        session.add(table, &rows).await?;
    }
    let database = SltDatabase {
        session: Arc::new(session),
        took_path: Arc::default(),
    };
    let mut runner = Runner::new(|| std::future::ready(Ok(database.clone())));
    runner.with_column_validator(|actual, expected| actual.len() == expected.len());
    runner.with_validator(same_words);

    let mut report = Report::default();
    for record in records {
        let place = match &record {
            Record::Statement { loc, sql, .. } | Record::Query { loc, sql, .. } => {
                format!("[SQL] {sql}\nat {loc}\n")
            }
            _ => String::new(),
        };
        if path == Path::Stock && !is_for_stock(&record) {
            match &record {
                Record::Statement {
                    expected: StatementExpect::Error(_),
                    ..
                }
                | Record::Query { .. } => {}
                // It sets up what later records need, if DataFusion understands it.
                _ => drop(runner.apply_record(record).await),
            }
            continue;
        }
        let failure = match runner.run_async(record).await {
            Err(error) => Some(error.to_string()),
            Ok(RecordOutput::Query { error, .. } | RecordOutput::Statement { error, .. }) => error
                .map(|error| QueryFailure(error.to_string()))
                .filter(|failure| failure.is_fault() && path != Path::Stock)
                .map(|failure| format!("this is no refusal: {failure}\n{place}")),
            Ok(_) => continue,
        };
        report.records += 1;
        report.failures.extend(failure);
    }
    report.took_path = database.took_path.load(Ordering::Relaxed);
    Ok(report)
}

fn is_for_stock(record: &Record<DefaultColumnType>) -> bool {
    let (Record::Statement { conditions, .. } | Record::Query { conditions, .. }) = record else {
        return false;
    };
    conditions.iter().any(
        |condition| matches!(condition, Condition::OnlyIf { label } if label == Path::Stock.name()),
    )
}

/// Collapses white space across a row, so that a value of blanks leaves no trace.
fn same_words(normalizer: Normalizer, actual: &[Vec<String>], expected: &[String]) -> bool {
    let lines: Vec<_> = actual.iter().map(|row| vec![row.join(" ")]).collect();
    default_validator(normalizer, &lines, expected)
}

/// Each row's values as a file spells them.
pub(crate) fn printed(batches: &[RecordBatch]) -> Result<Vec<Vec<String>>, DataFusionError> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = vec![];
    for batch in batches {
        let first = rows.len();
        rows.resize(first + batch.num_rows(), vec![]);
        for column in batch.columns() {
            let values = ArrayFormatter::try_new(column, &options)?;
            for (position, row) in rows[first..].iter_mut().enumerate() {
                let text = values.value(position).try_to_string()?;
                row.push(match text.is_empty() {
                    true => "(empty)".to_owned(),
                    false => text,
                });
            }
        }
    }
    Ok(rows)
}

#[derive(Clone)]
struct SltDatabase {
    session: Arc<PathSession>,
    took_path: Arc<AtomicUsize>,
}

#[async_trait]
impl AsyncDB for SltDatabase {
    type Error = QueryFailure;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, QueryFailure> {
        let answer = self.session.run(sql).await?;
        self.took_path
            .fetch_add(answer.took_path.into(), Ordering::Relaxed);
        Ok(DBOutput::Rows {
            types: vec![DefaultColumnType::Any; answer.columns],
            rows: printed(&answer.batches)?,
        })
    }

    async fn shutdown(&mut self) {}

    fn engine_name(&self) -> &str {
        self.session.path.name()
    }
}
