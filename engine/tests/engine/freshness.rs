//! Each query reads the files as they are when it starts.

use std::fs;
use std::time::Duration;

use futures::StreamExt;
use nearside::{Error, ErrorKind, Pushdown};

use crate::lake::{Lake, groups_of, url_of, without_cache};
use crate::query::{assert_mentions, expect, lines, open, rows};

#[tokio::test]
async fn the_next_query_sees_overwritten_added_and_deleted_files() {
    let lake = Lake::new();
    lake.create_column("t/a", "x", "1").await;
    let node = lake.node().await;
    let mut sessions = vec![];
    for settings in [lake.caching(), lake.pool().with_data(url_of(&node))] {
        let session = open(settings).await;
        rows(&session, "CREATE VIEW viewed AS SELECT x FROM t").await;
        let external = format!(
            "CREATE EXTERNAL TABLE defined STORED AS PARQUET LOCATION '{}/t/'",
            lake.root()
        );
        rows(&session, &external).await;
        sessions.push(session);
    }
    let all_see = async |sum| {
        for session in &sessions {
            for table in ["viewed", "defined", "t"] {
                expect(session, &format!("SELECT sum(x) FROM {table}"), &[sum]).await;
            }
            session.flush_cache().await;
        }
        expect(&open(lake.caching()).await, "SELECT sum(x) FROM t", &[sum]).await;
    };
    // The definitions have listed the table, and no query has used those listings yet.
    lake.create_column("t/a", "x", "2").await;
    all_see("2").await;
    lake.create_column("t/b", "x", "10").await;
    all_see("12").await;
    lake.create_column("t/b", "x", "20").await;
    all_see("22").await;
    fs::remove_file(lake.path("t/a.parquet")).unwrap();
    all_see("20").await;
    lake.create_column("later", "x", "5").await;
    expect(&sessions[0], "SELECT x FROM later", &["5"]).await;
}

#[tokio::test]
async fn a_staleness_spares_the_listing() {
    let lake = Lake::new();
    lake.create_column("t/a", "x", "1").await;
    let session = open(lake.caching().with_max_staleness(Duration::from_secs(3600))).await;
    expect(&session, "SELECT sum(x) FROM t", &["1"]).await;
    lake.create_column("t/b", "x", "10").await;
    assert_eq!(
        expect(&session, "SELECT sum(x) FROM t", &["1"])
            .await
            .storage_requests,
        0
    );
}

#[tokio::test]
async fn a_file_replaced_during_a_query_is_never_mixed() {
    let lake = Lake::new();
    let write = async |version: u32| {
        let query = format!("SELECT {version} AS version FROM range(5000)");
        lake.create_with("t.parquet", &query, groups_of(100)).await;
    };
    write(1).await;
    let node = lake.node().await;
    let pushing = without_cache()
        .with_data(url_of(&node))
        .with_pushdown(Pushdown::Always);
    for settings in [lake.uncached(), lake.caching(), pushing] {
        write(1).await;
        let session = open(settings.with_threads(1)).await;
        rows(&session, "SET datafusion.execution.batch_size = 100").await;
        let frame = session.sql("SELECT version FROM t").await.unwrap();
        let mut batches = frame.execute_stream().await.unwrap();
        batches.next().await.unwrap().unwrap();
        write(2).await;
        // Fifty row groups are more than the scan fetches ahead.
        let error = loop {
            match batches.next().await.unwrap() {
                Ok(batch) => assert!(lines(&batch).iter().all(|version| version == "1")),
                Err(error) => break Error::from(error),
            }
        };
        assert_eq!(error.kind(), ErrorKind::Changed, "{error}");
        assert_mentions(error, "t.parquet");
        expect(&session, "SELECT sum(version) FROM t", &["10000"]).await;
    }
}
