//! What the scan makes of a log's entries.

use serde_json::json;

use super::deletes::inline;
use super::log::{
    check_all, column, commit, file, file_of, metadata, numbers, protocol, with, with_stats,
};
use crate::lake::{Lake, stock_rows};
use crate::query::{expect, open};

const FILES: u64 = 40;

/// File `k` has ten numbers from `10 * k` on in the partition `pk`. All but its last two are deleted.
async fn small_files() -> Lake {
    let lake = Lake::new();
    let table = metadata(&[column("n", "long"), column("p", "string")]);
    let table = with(table, "partitionColumns", json!(["p"]));
    let mut actions = vec![protocol(&["deletionVectors"]), table];
    let rows = stock_rows(&format!("SELECT value AS n FROM range({FILES}0)")).await;
    for k in 0..FILES as usize {
        let add = file_of(&lake, &format!("{k}.parquet"), &rows.slice(10 * k, 10));
        let (low, high) = (json!({"n": 10 * k}), json!({"n": 10 * k + 9}));
        let stats = json!({"numRecords": 10, "minValues": low, "maxValues": high});
        let add = with(add, "partitionValues", json!({"p": format!("p{k}")}));
        actions.push(with(with_stats(add, stats), "deletionVector", inline(0..8)));
    }
    commit(&lake, 0, &actions);
    lake
}

/// A file that is opened takes at least one request.
async fn check_opens_few(lake: &Lake, sql: &str, expected: &str) {
    let session = open(lake.uncached()).await;
    let read = expect(&session, sql, &[expected]).await;
    assert!(read.storage_requests < FILES, "{sql}: {read:?}");
}

#[tokio::test]
async fn a_key_filter_skips_files_before_their_footers_are_read() {
    let lake = small_files().await;
    let keys = "SELECT unnest([17, 18, 29]) AS n, unnest(['p1', 'p38', 'q']) AS p";
    lake.create("wanted.parquet", keys).await;
    for (key, sum) in [("n", "47"), ("p", "814")] {
        let sql = format!("SELECT sum(t.n) FROM t JOIN wanted w ON t.{key} = w.{key}");
        check_opens_few(&lake, &sql, sum).await;
    }
}

#[tokio::test]
async fn a_count_and_a_limit_open_few_files() {
    let lake = small_files().await;
    check_opens_few(&lake, "SELECT count(*) FROM t", "80").await;
    let live = "SELECT count(*) FILTER (WHERE n % 10 >= 8) FROM (SELECT n FROM t LIMIT 5)";
    check_opens_few(&lake, live, "5").await;
}

#[tokio::test]
async fn files_that_are_opened_late_lose_their_deleted_rows() {
    let cases: &[(&str, &[&str])] = &[(
        "SELECT count(n), min(n % 10), count(DISTINCT p) FROM t",
        &["80|8|40"],
    )];
    check_all(&small_files().await, cases).await;
}

#[tokio::test]
async fn a_deleted_row_raises_no_error() {
    let lake = Lake::new();
    let rows = "SELECT unnest([0, 5]) AS n, unnest(['x', '5']) AS s";
    let stored = file(&lake, "a.parquet", rows).await;
    let actions = [
        protocol(&["deletionVectors"]),
        metadata(&[column("n", "long"), column("s", "string")]),
        with(stored, "deletionVector", inline([0])),
    ];
    commit(&lake, 0, &actions);
    let cases: &[(&str, &[&str])] = &[
        ("SELECT n FROM t WHERE 10 / n > 1", &["5"]),
        ("SELECT n FROM t WHERE CAST(s AS INT) > 1", &["5"]),
        ("SELECT sum(10 / n), max(CAST(s AS INT)) FROM t", &["2|5"]),
    ];
    check_all(&lake, cases).await;
}

#[tokio::test]
async fn a_file_is_read_whatever_size_the_log_gives_it() {
    let lake = Lake::new();
    let mut actions = numbers(&[]).to_vec();
    for (n, size) in [(1, 0), (2, 100), (3, 1_000_000)] {
        let stored = file(&lake, &format!("{n}.parquet"), &format!("SELECT {n} AS n")).await;
        actions.push(with(stored, "size", size));
    }
    commit(&lake, 0, &actions);
    check_all(&lake, &[("SELECT n FROM t", &["1", "2", "3"])]).await;
}
