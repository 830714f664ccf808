//! The scan's hot loops, each through the smallest query that reaches it, on one thread.

use std::error::Error;
use std::sync::Arc;

use criterion::{Criterion, Throughput};
use nearside::Nearside;
use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::prelude::SessionContext;
use nearside_columns::{ChunkBatch, Validation};
use tokio::runtime::Builder;

const ROWS: u64 = 2_000_000;

const QUERIES: [(&str, &str); 8] = [
    (
        "range",
        "SELECT count(*) FROM facts WHERE small BETWEEN 100 AND 400",
    ),
    (
        "two columns",
        "SELECT count(*) FROM facts WHERE small < other",
    ),
    (
        "dictionary",
        "SELECT count(*) FROM facts WHERE kind IN ('kind 1', 'kind 5')",
    ),
    (
        "like",
        "SELECT count(*) FROM facts WHERE note LIKE '%abc%de%'",
    ),
    (
        "gather decimals",
        "SELECT sum(price) FROM facts WHERE small < 1000",
    ),
    (
        "gather strings",
        "SELECT count(note) FROM facts WHERE small < 1000",
    ),
    (
        "bitmap key filter",
        "SELECT count(*) FROM facts JOIN keys ON facts.dense = keys.dense",
    ),
    (
        "Bloom key filter",
        "SELECT count(*) FROM facts JOIN keys ON facts.sparse = keys.sparse",
    ),
];

async fn write_tables(folder: &str) -> Result<Vec<RecordBatch>, Box<dyn Error>> {
    let context = SessionContext::new();
    let rows = |count: u64| {
        format!(
            "SELECT value * 7919 % 2500 AS small, value * 104729 % 2500 AS other, \
                    value * 7919 % 1000003 AS dense, value * 7919 % 1000003 * 1000003 AS sparse, \
                    CAST(value % 100000 / 100.0 AS DECIMAL(15, 2)) AS price, \
                    arrow_cast('kind ' || value % 7, 'Utf8View') AS kind, \
                    arrow_cast(md5(CAST(value AS TEXT)), 'Utf8View') AS note \
             FROM range({count})"
        )
    };
    for (table, count) in [("facts", ROWS), ("keys", 2000)] {
        let frame = context.sql(&rows(count)).await?;
        frame
            .write_parquet(
                &format!("{folder}/{table}.parquet"),
                Default::default(),
                None,
            )
            .await?;
    }
    Ok(context.sql(&rows(1 << 17)).await?.collect().await?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let (lake, cache) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let folder = lake.path().display().to_string();
    let batches = runtime.block_on(write_tables(&folder))?;
    let mut criterion = Criterion::default().configure_from_args();

    let builder = Nearside::builder().with_data(folder).with_threads(1);
    for (source, builder) in [
        ("cached", builder.clone().with_cache_dir(cache.path())),
        ("parquet", builder.without_cache()),
    ] {
        let nearside = runtime.block_on(builder.build())?;
        let mut group = criterion.benchmark_group(source);
        group.throughput(Throughput::Elements(ROWS)).sample_size(10);
        for (name, sql) in QUERIES {
            let run = || {
                runtime.block_on(async {
                    nearside::Result::<_>::Ok(nearside.sql(sql).await?.collect().await?)
                })
            };
            run()?;
            runtime.block_on(nearside.flush_cache());
            group.bench_function(name, |bencher| bencher.iter(run));
        }
    }

    let schema = Arc::clone(batches[0].schema_ref());
    let columns: Vec<usize> = (0..schema.fields().len()).collect();
    let encoded = ChunkBatch::encode(&schema, &batches)?;
    let mut group = criterion.benchmark_group("encoding");
    group.throughput(Throughput::Elements(
        batches.iter().map(|batch| batch.num_rows() as u64).sum(),
    ));
    group.bench_function("encode", |bencher| {
        bencher.iter(|| ChunkBatch::encode(&schema, &batches))
    });
    group.bench_function("check and decode", |bencher| {
        bencher.iter(|| {
            encoded
                .clone()
                .decode(&schema, &columns, Validation::FULL)
                .map(Iterator::count)
        });
    });
    group.finish();
    criterion.final_summary();
    Ok(())
}
