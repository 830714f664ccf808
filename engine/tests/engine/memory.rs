//! Queries that need more than the memory limit.

use datafusion::execution::memory_pool::MemoryLimit;
use nearside::{Builder, ErrorKind, Nearside};

use crate::lake::{Lake, MIB, Workers, groups_of, without_cache};
use crate::query::{assert_mentions, expect, explain, failure, open, rows};

const LIMIT: u64 = 48 * MIB;
const JOIN: &str = "FROM big a JOIN big b ON a.id = b.other";

/// A million rows of about 80 MB in memory.
async fn big() -> Lake {
    let lake = Lake::new();
    let query = "SELECT value AS id, 999999 - value AS other, md5(CAST(value AS VARCHAR)) AS noise FROM range(1000000)";
    lake.create_with("big.parquet", query, groups_of(50_000))
        .await;
    lake
}

fn limited(lake: &Lake) -> Builder {
    lake.uncached().with_memory_limit(LIMIT)
}

fn reserved(session: &Nearside) -> usize {
    session.context().runtime_env().memory_pool.reserved()
}

#[tokio::test]
async fn a_table_in_memory_counts_until_it_is_dropped() {
    let session = open(without_cache().with_memory_limit(MIB)).await;
    let create = |rows| format!("CREATE OR REPLACE TABLE t AS SELECT value FROM range({rows})");
    rows(&session, &create(10_000)).await;
    assert_eq!(reserved(&session), 80_000);
    let refusal = failure(&session, &create(1_000_000)).await;
    assert_mentions(refusal, "a table in memory");
    expect(&session, "SELECT sum(value) FROM t", &["49995000"]).await;
    rows(&session, "DROP TABLE t").await;
    assert_eq!(reserved(&session), 0);
}

#[tokio::test]
async fn there_is_a_limit_by_default() {
    let limit = open(without_cache())
        .await
        .context()
        .runtime_env()
        .memory_pool
        .memory_limit();
    assert!(matches!(limit, MemoryLimit::Finite(bytes) if bytes as u64 > LIMIT));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow"]
async fn sorts_aggregates_and_joins_spill() {
    let lake = big().await;
    let session = open(limited(&lake)).await;
    let joined = format!("SELECT count(*), count(*) FILTER (WHERE a.noise < b.noise) {JOIN}");
    assert_mentions(explain(&session, &joined).await, "SortMergeJoin");
    for (sql, answer) in [
        (joined.as_str(), "1000000|500000"),
        (
            "SELECT count(*), sum(n) FROM (SELECT noise, count(*) AS n FROM big GROUP BY 1)",
            "1000000|1000000",
        ),
        (
            "SELECT count(*) FROM (SELECT noise, lag(noise) OVER (ORDER BY noise) AS last FROM big) WHERE last < noise",
            "999999",
        ),
    ] {
        expect(&session, sql, &[answer]).await;
        assert_eq!(reserved(&session), 0, "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow"]
async fn a_join_whose_estimate_was_wrong_is_planned_again() {
    let (lake, workers) = (
        big().await,
        Workers::start(2, |_| without_cache().with_memory_limit(LIMIT)).await,
    );
    let sql = format!("SELECT count(*) FILTER (WHERE a.noise < b.noise) {JOIN}");
    for session in [
        open(limited(&lake)).await,
        workers.session(limited(&lake)).await,
    ] {
        // The planner now believes that the table fits.
        rows(&session, "SET nearside.max_hash_join_bytes = 1000000000").await;
        assert!(!explain(&session, &sql).await.contains("SortMergeJoin"));
        expect(&session, &sql, &["500000"]).await;
        let analyzed = rows(&session, &format!("EXPLAIN ANALYZE {sql}")).await;
        assert_mentions(analyzed.concat(), "SortMergeJoin");
        let copy = lake.copy(
            &format!("SELECT a.noise, b.noise AS other {JOIN}"),
            "out.parquet",
            "OPTIONS (max_row_group_size 10000)",
        );
        expect(&session, &copy, &["1000000"]).await;
        expect(
            &session,
            "SELECT count(DISTINCT substr(noise, 1, 1)), count(*) FROM out",
            &["16|1000000"],
        )
        .await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_full_spill_folder_is_a_clear_error() {
    let lake = big().await;
    let session = open(limited(&lake)).await;
    rows(
        &session,
        "SET datafusion.runtime.max_temp_directory_size = '1M'",
    )
    .await;
    let error = failure(&session, "SELECT * FROM big ORDER BY noise").await;
    assert_eq!(error.kind(), ErrorKind::ResourcesExhausted);
    assert_mentions(error, "the folder that queries spill to is full");
    expect(&session, "SELECT count(*) FROM big WHERE id < 5", &["5"]).await;
}
