//! Runs statements, and gives their rows as text.

use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::DataFusionError;
use datafusion::prelude::DataFrame;
use futures::FutureExt;
use futures::future::BoxFuture;
use nearside::{Builder, Error, Nearside, Statistics};

/// Turns a deadlock into a failure that names the query.
const HANG: Duration = Duration::from_secs(60);

pub(crate) fn open(settings: Builder) -> BoxFuture<'static, Nearside> {
    settings.build().map(Result::unwrap).boxed()
}

pub(crate) fn collect(
    frame: DataFrame,
) -> BoxFuture<'static, Result<RecordBatch, DataFusionError>> {
    Box::pin(async move {
        let planned = frame.schema().inner().clone();
        let batches = frame.collect().await?;
        let schema = batches.first().map_or(planned, RecordBatch::schema);
        Ok(concat_batches(&schema, &batches)?)
    })
}

pub(crate) fn run<'a>(
    session: &'a Nearside,
    sql: &'a str,
) -> BoxFuture<'a, Result<RecordBatch, Error>> {
    Box::pin(async move {
        let running = async { Ok(collect(session.sql(sql).await?).await?) };
        let outcome = tokio::time::timeout(HANG, running).await;
        outcome.unwrap_or_else(|_| panic!("hangs: {sql}"))
    })
}

/// Each row as its values with `|` between them.
pub(crate) fn lines(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter();
    let columns: Vec<_> = columns
        .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
        .collect();
    let line = |row| {
        let values = columns.iter().map(|column| column.value(row).to_string());
        values.collect::<Vec<_>>().join("|")
    };
    (0..batch.num_rows()).map(line).collect()
}

pub(crate) fn sorted_lines(batch: &RecordBatch) -> Vec<String> {
    let mut lines = lines(batch);
    lines.sort();
    lines
}

pub(crate) async fn rows(session: &Nearside, sql: &str) -> Vec<String> {
    let outcome = run(session, sql).await;
    lines(&outcome.unwrap_or_else(|error| panic!("{sql}: {error}")))
}

pub(crate) async fn failure(session: &Nearside, sql: &str) -> Error {
    match run(session, sql).await {
        Ok(batch) => panic!("{sql} gave {} rows and no error", batch.num_rows()),
        Err(error) => error,
    }
}

/// Asserts the rows in their order, and returns what the statement read.
pub(crate) async fn expect(session: &Nearside, sql: &str, expected: &[&str]) -> Statistics {
    let before = session.statistics();
    assert_eq!(rows(session, sql).await, expected, "{sql}");
    session.statistics().since(&before)
}

pub(crate) async fn explain(session: &Nearside, sql: &str) -> String {
    let plans = rows(session, &format!("EXPLAIN {sql}")).await;
    plans.last().unwrap().clone()
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

/// The number, as `EXPLAIN ANALYZE` rounds it, after the first `label`.
pub(crate) fn figure(plan: &str, label: &str) -> f64 {
    let (_, rest) = plan
        .split_once(label)
        .unwrap_or_else(|| panic!("no {label} in {plan}"));
    let text = rest.split([',', ']', '\n']).next().unwrap();
    match text.strip_suffix(" K") {
        Some(thousands) => thousands.parse::<f64>().unwrap() * 1000.0,
        None => text.parse().unwrap(),
    }
}
