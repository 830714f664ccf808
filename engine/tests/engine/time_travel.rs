//! Earlier versions and the history of a table, in SQL.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use nearside::{Access, Nearside};
use serde_json::json;

use crate::lake::Lake;
use crate::paths::Paths;
use crate::query::{assert_mentions, collect, expect, explain, failure, lines, open, rows};

/// 2024-01-01 12:00 UTC. Each later commit is a day after the one before.
const FIRST_COMMIT: u64 = 1_704_110_400;

/// A lake with the Delta table `t`. Version 0 has the `n` 1, version 1 adds 10, and version 2 adds 100.
async fn with_three_versions() -> Lake {
    let lake = Lake::new();
    for version in 0..3 {
        append(&lake, version).await;
    }
    lake
}

async fn append(lake: &Lake, version: u32) {
    let file = format!("{version}.parquet");
    let row = format!("SELECT {} AS n", 10_i64.pow(version));
    lake.create(&format!("t/{file}"), &row).await;
    let size = fs::metadata(lake.path(&format!("t/{file}"))).unwrap().len();
    commit(lake, version, &file, size);
}

fn commit(lake: &Lake, version: u32, file: &str, size: u64) {
    let seconds = FIRST_COMMIT + 86_400 * u64::from(version);
    let mut actions = vec![
        json!({"commitInfo": {"timestamp": seconds * 1000, "operation": "WRITE"}}),
        json!({"add": {"path": file, "size": size, "partitionValues": {}, "modificationTime": 0, "dataChange": true}}),
    ];
    if version == 0 {
        let column = json!({"name": "n", "type": "long", "nullable": true, "metadata": {}});
        actions.push(json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}));
        actions.push(json!({"metaData": {
            "id": "7f3b8a52-6c1d-4e0f-9a27-5d41c9e8b603",
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json!({"type": "struct", "fields": [column]}).to_string(),
            "partitionColumns": [],
            "configuration": {},
        }}));
    }
    let name = format!("t/_delta_log/{version:020}.json");
    let lines: Vec<_> = actions.iter().map(ToString::to_string).collect();
    lake.write_bytes(&name, lines.join("\n").as_bytes());
    // A commit's time is that of its file.
    let written = File::options().write(true).open(lake.path(&name)).unwrap();
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    written.set_modified(time).unwrap();
}

async fn expect_sum(session: &Nearside, table: &str, sum: &str) {
    expect(session, &format!("SELECT sum(n) FROM {table}"), &[sum]).await;
}

#[tokio::test]
async fn every_spelling_names_the_same_version() {
    let lake = with_three_versions().await;
    let session = open(lake.uncached()).await;
    for clause in [
        "VERSION AS OF 1",
        "version as of '1'",
        "FOR VERSION AS OF 3 - 2",
        "SYSTEM_VERSION AS OF 1",
        "FOR SYSTEM_VERSION AS OF 1",
        "AT (VERSION => 1)",
        "TIMESTAMP AS OF '2024-01-02 12:00'",
        "FOR TIMESTAMP AS OF DATE '2024-01-03'",
        "FOR SYSTEM_TIME AS OF TIMESTAMP '2024-01-03 12:00' - INTERVAL '1 hour'",
        "AT (TIMESTAMP => '2024-01-02 13:00+01')",
    ] {
        expect_sum(&session, &format!("t {clause}"), "11").await;
    }
}

#[tokio::test]
async fn a_clause_follows_any_name_or_its_alias() {
    let lake = with_three_versions().await;
    let session = open(lake.uncached()).await;
    let location = format!("'{}/t'", lake.root());
    for query in [
        "SELECT sum(t.n) FROM t VERSION AS OF 1",
        "SELECT sum(public.t.n) FROM public.t VERSION AS OF 1",
        "SELECT sum(a.n) FROM t VERSION AS OF 1 a",
        "SELECT sum(a.m) FROM t VERSION AS OF 1 AS a (m)",
        "SELECT sum(a.n) FROM t a AT (VERSION => 1)",
        "SELECT sum(a.m) FROM t AS a (m) VERSION AS OF 1",
        &format!("SELECT sum(n) FROM {location} VERSION AS OF 1"),
        "WITH t AS (FROM t VERSION AS OF 1) SELECT sum(n) FROM t",
    ] {
        expect(&session, query, &["11"]).await;
    }
    let hidden = "WITH t AS (SELECT 1) SELECT * FROM t VERSION AS OF 1";
    assert_mentions(failure(&session, hidden).await, "is a WITH query");
}

#[tokio::test]
async fn a_time_is_in_the_zone_of_the_session() {
    let lake = with_three_versions().await;
    let session = open(lake.uncached()).await;
    let at_noon = "t TIMESTAMP AS OF '2024-01-02 12:00'";
    expect_sum(&session, at_noon, "11").await;
    rows(&session, "SET TIME ZONE 'Asia/Tokyo'").await;
    expect_sum(&session, at_noon, "1").await;
    let relative = "t TIMESTAMP AS OF now() - (now() - TIMESTAMPTZ '2024-01-03 00:00+00')";
    expect_sum(&session, relative, "11").await;
}

#[tokio::test]
async fn versions_of_one_table_are_kept_apart() {
    let lake = with_three_versions().await;
    let sql = "SELECT (SELECT sum(n) FROM t VERSION AS OF 0), (SELECT sum(n) FROM t), new.n \
               FROM t VERSION AS OF 1 new LEFT JOIN t VERSION AS OF 0 old USING (n) WHERE old.n IS NULL";
    Paths::of(&lake).check_rows(sql, &["1|111|10"]).await;

    let session = open(lake.uncached()).await;
    let added = "SELECT n FROM t EXCEPT SELECT n FROM t VERSION AS OF 1";
    expect(&session, added, &["100"]).await;
    assert_mentions(explain(&session, added).await, "Join");
}

#[tokio::test]
async fn statements_that_write_read_the_version() {
    let lake = with_three_versions().await;
    let session = open(lake.caching()).await;
    let earlier = "SELECT n FROM t VERSION AS OF 1";
    rows(&session, &lake.copy(earlier, "copied.parquet", "")).await;
    rows(&session, &format!("CACHE TABLE kept AS {earlier}")).await;
    rows(&session, &format!("CREATE TABLE twice AS {earlier}")).await;
    rows(&session, &format!("INSERT INTO twice {earlier}")).await;
    for (table, sum) in [("copied", "11"), ("kept", "11"), ("twice", "22")] {
        expect_sum(&session, table, sum).await;
    }
}

#[tokio::test]
async fn views_keep_their_version_and_follow_the_history() {
    let lake = with_three_versions().await;
    let stored = || lake.uncached().with_catalog(lake.path("../catalog.json"));
    let earlier = "CREATE VIEW earlier AS SELECT a.n FROM t VERSION AS OF 1 a";
    rows(&open(stored()).await, earlier).await;
    expect_sum(&open(stored()).await, "earlier", "11").await;

    let session = open(lake.uncached()).await;
    rows(&session, earlier).await;
    let definition = "SELECT definition FROM information_schema.views WHERE table_name = 'earlier'";
    let printed = rows(&session, definition).await.remove(0);
    rows(&session, "DROP VIEW earlier").await;
    rows(&session, &printed).await;
    rows(&session, "CREATE VIEW commits AS FROM table_history('t')").await;
    append(&lake, 3).await;
    expect_sum(&session, "earlier", "11").await;
    expect(&session, "SELECT max(version) FROM commits", &["3"]).await;
}

#[tokio::test]
async fn a_frame_that_is_run_again_shows_later_commits() {
    let lake = with_three_versions().await;
    let session = open(lake.uncached()).await;
    let newest = "SELECT max(version) FROM table_history('t')";
    let frame = session.sql(newest).await.unwrap();
    assert_eq!(lines(&collect(frame.clone()).await.unwrap()), ["2"]);
    append(&lake, 3).await;
    assert_eq!(lines(&collect(frame).await.unwrap()), ["3"]);
}

#[tokio::test]
async fn the_history_is_a_table() {
    let lake = with_three_versions().await;
    let session = open(lake.uncached()).await;
    let location = format!("{}/t", lake.root());
    for table in ["t", "T", "public.t", "\"t\"", &location] {
        let sql = format!(
            "SELECT h.version, committed_at, operation FROM table_history('{table}') h WHERE version = 1"
        );
        expect(&session, &sql, &["1|2024-01-02T12:00:00Z|WRITE"]).await;
    }
    for table in ["public.t", &format!("'{location}'")] {
        let commits = rows(&session, &format!("DESCRIBE HISTORY {table} LIMIT 2")).await;
        let versions: Vec<_> = commits.iter().map(|commit| &commit[..2]).collect();
        assert_eq!(versions, ["2|", "1|"]);
    }
}

#[tokio::test]
async fn the_past_of_a_table_is_as_confined_as_the_table() {
    let (lake, elsewhere) = (with_three_versions().await, with_three_versions().await);
    let server = open(lake.uncached().confined_to([])).await;
    let user = server.connection(Access::ReadOnly);
    expect_sum(&user, "t VERSION AS OF 0", "1").await;
    let outside = format!("'{}/t'", elsewhere.root());
    for sql in [
        format!("SELECT * FROM {outside} VERSION AS OF 0"),
        format!("SELECT * FROM table_history({outside})"),
        format!("DESCRIBE HISTORY {outside}"),
    ] {
        assert_mentions(failure(&user, &sql).await, "outside the locations");
    }
}

#[tokio::test]
async fn the_cache_does_not_serve_a_file_that_a_log_names_out_of_reach() {
    let (lake, elsewhere) = (with_three_versions().await, Lake::new());
    elsewhere.create_column("secret", "n", "1000").await;
    let secret = elsewhere.path("secret.parquet");
    let size = fs::metadata(&secret).unwrap().len();
    commit(&lake, 3, &format!("file://{}", secret.display()), size);
    let shell = open(lake.caching()).await;
    rows(&shell, "CACHE TABLE t").await;
    rows(&shell, "CACHE TABLE kept AS SELECT n FROM t").await;
    expect_sum(&shell, "kept", "1111").await;

    let server = open(lake.caching().confined_to([])).await;
    let user = server.connection(Access::ReadWrite);
    for sql in [
        "SELECT n FROM t",
        "CACHE TABLE t",
        "CACHE TABLE own AS FROM t",
    ] {
        assert_mentions(failure(&user, sql).await, "outside the locations");
    }
    assert_mentions(failure(&user, "SELECT n FROM kept").await, "not found");
    expect_sum(&user, "t VERSION AS OF 2", "111").await;
}

#[tokio::test]
async fn cache_table_loads_a_delta_table_and_uncache_table_frees_it() {
    let lake = with_three_versions().await;
    let session = open(lake.caching()).await;
    let entries = "SELECT coalesce(sum(entries), 0) FROM system.cache WHERE column_name = 'n'";
    rows(&session, "CACHE TABLE t").await;
    expect(&session, entries, &["3"]).await;
    rows(&session, "UNCACHE TABLE t").await;
    expect(&session, entries, &["0"]).await;
    expect_sum(&session, "t", "111").await;
}
