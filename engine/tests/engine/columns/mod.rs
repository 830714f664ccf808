//! How a table's columns are found in files and folders that disagree about them.

mod fields;
mod folders;
mod names;
mod types;
mod zones;

use nearside::Pushdown;

use crate::formats::encode;
use crate::lake::{Lake, stock_rows, url_of, without_cache};
use crate::paths::Paths;
use crate::query::{expect, open, rows, sorted_lines};

const FORMATS: [&str; 5] = ["parquet", "flat", "arrow", "orc", "avro"];

/// Each query's rows, in any order, on every path. The first query must need its files' data.
async fn check_all(lake: &Lake, cases: &[(&str, &[&str])]) {
    let queries: Vec<&str> = cases.iter().map(|(sql, _)| *sql).collect();
    Paths::of(lake)
        .run_all(&queries, &|position, path, batch, read| {
            let (sql, mut expected) = (cases[position].0, cases[position].1.to_vec());
            expected.sort_unstable();
            assert_eq!(sorted_lines(batch), expected, "{sql} on {path:?}");
            assert!(position > 0 || path.was_taken(read), "{path:?}: {read:?}");
        })
        .await;
}

/// The statement that makes the table `d` of the folder `t` under `root`.
fn declaration(root: &str, columns: &str, format: &str) -> String {
    let root = root.trim_end_matches('/');
    format!("CREATE OR REPLACE EXTERNAL TABLE d {columns} STORED AS {format} LOCATION '{root}/t/'")
}

/// The one row that `sql` gives on every path, where `d` is the Parquet in `t` with `columns`.
async fn check_declared(lake: &Lake, columns: &str, sql: &str, expected: &str) {
    let create = declaration(&lake.root(), columns, "PARQUET");
    Paths::of(lake)
        .run_all(&[&create, sql], &|position, path, batch, _| {
            if position == 1 {
                assert_eq!(sorted_lines(batch), [expected], "{sql} on {path:?}");
            }
        })
        .await;
    let node = lake.node().await;
    let session = open(without_cache().with_pushdown(Pushdown::Always)).await;
    rows(&session, &declaration(&url_of(&node), columns, "PARQUET")).await;
    let read = expect(&session, sql, &[expected]).await;
    assert!(read.pushed_row_groups > 0, "{sql}: {read:?}");
}

/// Writes the rows of `query` to the file `stem` in one of [`FORMATS`].
async fn write(lake: &Lake, stem: &str, format: &str, query: &str) {
    let name = format!("{stem}.{format}");
    match format {
        "parquet" => lake.create(&name, query).await,
        "flat" => {
            let session = open(without_cache()).await;
            rows(&session, &lake.copy(query, &name, "STORED AS FLAT")).await;
        }
        _ => lake.write_bytes(&name, &encode(format, &stock_rows(query).await)),
    }
}
