//! The newest version, and earlier ones.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::log::{
    checkpoint, clean_up, column, commit, file, metadata, number, numbers, protocol, with,
};
use crate::lake::Lake;
use crate::query::{assert_mentions, expect, failure, open};

/// Each of `values` is a commit of its own.
async fn create(lake: &Lake, values: &[i64]) {
    commit(lake, 0, &numbers(&[]));
    for (version, n) in (1..).zip(values) {
        commit(lake, version, &[number(lake, *n).await]);
    }
}

fn set_time(lake: &Lake, version: u64, seconds: u64) {
    let path = lake.path(&format!("t/_delta_log/{version:020}.json"));
    let file = File::options().write(true).open(path).unwrap();
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    file.set_modified(time).unwrap();
}

fn sum_at(time: &str) -> String {
    format!("SELECT sum(n) FROM t TIMESTAMP AS OF '1970-01-01 {time}'")
}

#[tokio::test]
async fn a_warm_query_asks_only_for_a_newer_commit() {
    let lake = Lake::new();
    create(&lake, &[1, 2, 3, 4]).await;
    let session = open(lake.caching()).await;
    let sql = format!("SELECT sum(n) FROM '{}/t'", lake.root());
    for _ in 0..2 {
        expect(&session, &sql, &["10"]).await;
        session.flush_cache().await;
    }
    let read = expect(&session, &sql, &["10"]).await;
    assert_eq!((read.storage_requests, read.storage_bytes), (1, 0));
    commit(&lake, 5, &[number(&lake, 5).await]);
    expect(&session, &sql, &["15"]).await;
}

#[tokio::test]
async fn a_table_that_was_made_anew_is_read_anew() {
    let lake = Lake::new();
    let session = open(lake.caching()).await;
    let table = format!("'{}/t'", lake.root());
    // It has as many versions as before, then fewer, then more. Its files keep their names and sizes.
    for (n, versions) in [(1, 2), (2, 2), (3, 1), (4, 3)] {
        let [protocol, metadata] = numbers(&[]);
        commit(
            &lake,
            0,
            &[protocol, with(metadata, "id", format!("table {n}"))],
        );
        for version in 1..=versions {
            let (name, row) = (format!("{version}.parquet"), format!("SELECT {n} AS n"));
            commit(&lake, version, &[file(&lake, &name, &row).await]);
            set_time(&lake, version, n);
        }
        let (sum, first) = ((n * versions).to_string(), n.to_string());
        expect(&session, &format!("SELECT sum(n) FROM {table}"), &[&sum]).await;
        let earlier = format!("SELECT sum(n) FROM {table} VERSION AS OF 1");
        expect(&session, &earlier, &[&first]).await;
        session.flush_cache().await;
        fs::remove_dir_all(lake.path("t")).unwrap();
    }
}

#[tokio::test]
async fn a_log_that_was_cleaned_up_past_the_known_version_is_followed() {
    let lake = Lake::new();
    create(&lake, &[1]).await;
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT n FROM t", &["1"]).await;
    let [protocol, metadata] = numbers(&[]);
    checkpoint(&lake, 7, &[protocol, metadata, number(&lake, 7).await]);
    clean_up(&lake, 0);
    clean_up(&lake, 1);
    expect(&session, "SELECT n FROM t", &["7"]).await;
    let error = failure(&session, "SELECT n FROM t VERSION AS OF 1").await;
    assert_mentions(error, "the oldest that can be read is 7");
    let error = failure(&session, "SELECT n FROM t VERSION AS OF 8").await;
    assert_mentions(error, "its newest is 7");
}

#[tokio::test]
async fn files_are_found_after_a_checkpoint_has_replaced_the_commits_that_were_listed() {
    let lake = Lake::new();
    create(&lake, &[1]).await;
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT count(*) FROM table_history('t')", &["2"]).await;
    let [protocol, metadata] = numbers(&[]);
    checkpoint(&lake, 1, &[protocol, metadata, number(&lake, 1).await]);
    clean_up(&lake, 0);
    expect(&session, "SELECT n FROM t", &["1"]).await;
}

#[tokio::test]
async fn each_version_has_its_own_columns() {
    let lake = Lake::new();
    create(&lake, &[1]).await;
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT * FROM t", &["1"]).await;
    commit(
        &lake,
        2,
        &[metadata(&[column("n", "long"), column("s", "string")])],
    );
    expect(&session, "SELECT * FROM t", &["1|NULL"]).await;
    expect(&session, "SELECT * FROM t VERSION AS OF 1", &["1"]).await;
}

#[tokio::test]
async fn a_commit_is_never_earlier_than_the_one_before_it() {
    let lake = Lake::new();
    create(&lake, &[1, 10]).await;
    for (version, seconds) in [(0, 10), (1, 30), (2, 20)] {
        set_time(&lake, version, seconds);
    }
    let session = open(lake.uncached()).await;
    expect(&session, &sum_at("00:00:25"), &["NULL"]).await;
    expect(&session, &sum_at("00:00:30"), &["1"]).await;
    expect(&session, &sum_at("00:00:30.001"), &["11"]).await;
    expect(&session, &sum_at("23:00:00"), &["11"]).await;
    let error = failure(&session, &sum_at("00:00:09")).await;
    assert_mentions(
        error,
        "the first commit in its log is from 1970-01-01 00:00:10",
    );
}

#[tokio::test]
async fn in_commit_timestamps_count_from_the_version_that_enables_them() {
    let lake = Lake::new();
    create(&lake, &[1]).await;
    set_time(&lake, 0, 10);
    set_time(&lake, 1, 20);
    let stamp =
        |millis: u64| json!({"commitInfo": {"inCommitTimestamp": millis, "operation": "WRITE"}});
    let settings = json!({
        "delta.enableInCommitTimestamps": "true",
        "delta.inCommitTimestampEnablementVersion": "2",
        "delta.inCommitTimestampEnablementTimestamp": "30000",
    });
    let [_, metadata] = numbers(&[]);
    let enabling = [
        stamp(30_000),
        with(
            protocol(&[]),
            "writerFeatures",
            json!(["inCommitTimestamp"]),
        ),
        with(metadata, "configuration", settings),
        number(&lake, 10).await,
    ];
    commit(&lake, 2, &enabling);
    commit(&lake, 3, &[stamp(40_000), number(&lake, 100).await]);
    let session = open(lake.uncached()).await;
    for (time, sum) in [("29", "1"), ("30", "11"), ("39", "11"), ("40", "111")] {
        expect(&session, &sum_at(&format!("00:00:{time}")), &[sum]).await;
    }
    let history = "SELECT version, committed_at, parent_version, operation \
        FROM table_history('t') ORDER BY version";
    let commits = [
        "0|1970-01-01T00:00:10Z|NULL|NULL",
        "1|1970-01-01T00:00:20Z|0|NULL",
        "2|1970-01-01T00:00:30Z|1|WRITE",
        "3|1970-01-01T00:00:40Z|2|WRITE",
    ];
    expect(&session, history, &commits).await;
}
