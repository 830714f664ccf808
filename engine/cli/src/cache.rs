//! `nearside cache status|verify|clear`.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytesize::ByteSize;
use nearside::Nearside;
use nearside::cache::{Label, LabelStatus, PoolStatus, Status, Verification};
use nearside::datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use serde_json::{Value, json};

use crate::failure::{Explain, Failure, Result};
use crate::options::{CacheAction, CacheCommandOptions};
use crate::output::{OutputFormat, print, text_column};

pub(crate) fn run(options: &CacheCommandOptions) -> Result<()> {
    let cache = options.cache.apply(Nearside::builder()).open_cache()?;
    let format = options.format;
    match options.action {
        CacheAction::Status => {
            show_status(&cache.status().context("cannot read the cache")?, format)
        }
        CacheAction::Verify => {
            show_verification(&cache.verify().context("cannot verify the cache")?, format)
        }
        CacheAction::Clear => {
            let removed = cache.clear().context("cannot clear the cache")?;
            show_counts(
                format,
                &format!("removed {}", ByteSize(removed)),
                &[("removed_bytes", removed)],
            )
        }
    }
}

/// A column of the status, and how to get it.
type Counter = (&'static str, fn(&LabelStatus) -> u64);

const COUNTERS: [Counter; 6] = [
    ("entries", |label| label.entries),
    ("bytes", |label| label.bytes),
    ("pinned_bytes", |label| label.pinned_bytes),
    ("hits", |label| label.hits),
    ("misses", |label| label.misses),
    ("evictions", |label| label.evictions),
];

fn show_status(status: &Status, format: OutputFormat) -> Result<()> {
    match format {
        OutputFormat::Json | OutputFormat::Ndjson => print(format!("{}\n", status_json(status))),
        OutputFormat::Csv | OutputFormat::Expanded | OutputFormat::Markdown => {
            format.print(&by_column(&status.labels)?)
        }
        OutputFormat::Table => {
            for pool in &status.pools {
                let node = pool.node.map(|node| format!(", on NUMA node {node}"));
                print(format!(
                    "pool      {}\nmedium    {}{}\n",
                    pool.path.display(),
                    pool.medium,
                    node.unwrap_or_default(),
                ))?;
            }
            print(format!(
                "capacity  {}\nused      {}\nentries   {}\n",
                ByteSize(status.capacity),
                ByteSize(status.used),
                status.entries,
            ))?;
            if status.labels.is_empty() {
                return Ok(());
            }
            format.print(&by_column(&status.labels)?)
        }
    }
}

fn status_json(status: &Status) -> Value {
    let column = |status: &LabelStatus| {
        let mut object = json!({"table": status.label.group(), "column": status.label.member()});
        for (name, count) in COUNTERS {
            object[name] = count(status).into();
        }
        object
    };
    let pool = |pool: &PoolStatus| {
        json!({
            "path": pool.path.to_string_lossy(),
            "medium": pool.medium.to_string(),
            "node": pool.node,
            "used": pool.used,
        })
    };
    json!({
        "path": status.path.to_string_lossy(),
        "medium": status.medium.to_string(),
        "capacity": status.capacity,
        "used": status.used,
        "entries": status.entries,
        "pools": status.pools.iter().map(pool).collect::<Value>(),
        "columns": status.labels.iter().map(column).collect::<Value>(),
    })
}

fn by_column(labels: &[LabelStatus]) -> Result<RecordBatch> {
    let names = [
        ("table", text_column(labels, |status| status.label.group())),
        (
            "column",
            text_column(labels, |status| status.label.member()),
        ),
    ];
    let counts = COUNTERS.map(|(name, count)| (name, number_column(labels.iter().map(count))));
    Ok(RecordBatch::try_from_iter(names.into_iter().chain(counts))?)
}

fn number_column(numbers: impl IntoIterator<Item = u64>) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(numbers))
}

fn show_verification(verification: &Verification, format: OutputFormat) -> Result<()> {
    let (entries, bytes) = (verification.entries, verification.bytes);
    let damaged = verification.damaged.len() as u64;
    let sentence = format!(
        "checked {entries} entries ({}), {damaged} damaged",
        ByteSize(bytes)
    );
    let shown = show_counts(
        format,
        &sentence,
        &[("entries", entries), ("bytes", bytes), ("damaged", damaged)],
    );
    if damaged == 0 {
        return shown;
    }
    let tables: BTreeSet<_> = verification.damaged.iter().map(Label::group).collect();
    let named = |table| match table {
        "" => "an unknown table",
        table => table,
    };
    let tables: Vec<_> = tables.into_iter().map(named).collect();
    Err(Failure::new(format!(
        "the cache has damaged entries of {}",
        tables.join(", ")
    )))
}

fn show_counts(format: OutputFormat, sentence: &str, counts: &[(&str, u64)]) -> Result<()> {
    let columns = counts
        .iter()
        .map(|&(name, count)| (name, number_column([count])));
    match format {
        OutputFormat::Table => print(format!("{sentence}\n")),
        OutputFormat::Csv | OutputFormat::Expanded | OutputFormat::Markdown => {
            format.print(&RecordBatch::try_from_iter(columns)?)
        }
        OutputFormat::Json | OutputFormat::Ndjson => {
            OutputFormat::Ndjson.print(&RecordBatch::try_from_iter(columns)?)
        }
    }
}
