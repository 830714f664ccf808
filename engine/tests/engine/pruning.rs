//! What a scan leaves unread.

use std::fs;

use datafusion::parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder};

use crate::lake::{Lake, groups_of};
use crate::query::{expect, open, rows};

/// `scattered` holds even numbers in no order.
const TABLE: &str = "SELECT value AS id, value * 7919 % 100000 * 2 AS scattered, \
                     md5(CAST(value AS VARCHAR)) AS noise FROM range(100000)";

/// The share of the file that `filter` reads, apart from the footer.
async fn share_read(layout: WriterPropertiesBuilder, filter: &str, expected: &[&str]) -> f64 {
    let lake = Lake::new();
    lake.create_with("t.parquet", TABLE, layout.set_dictionary_enabled(false))
        .await;
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT count(*) FROM t", &["100000"]).await;
    let sql = format!("SELECT id, length(noise) FROM t WHERE {filter}");
    let read = expect(&session, &sql, expected).await;
    read.storage_bytes as f64 / fs::metadata(lake.path("t.parquet")).unwrap().len() as f64
}

fn without_page_index(rows: usize) -> WriterPropertiesBuilder {
    groups_of(rows)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
}

fn small_pages() -> WriterPropertiesBuilder {
    groups_of(100_000).set_data_page_row_count_limit(1000)
}

#[tokio::test]
async fn statistics_rule_out_row_groups() {
    let one_group = share_read(without_page_index(10_000), "id = 55555", &["55555|32"]).await;
    assert!((0.05..0.11).contains(&one_group), "{one_group}");
    assert_eq!(
        share_read(without_page_index(10_000), "id < 0", &[]).await,
        0.0
    );
}

#[tokio::test]
async fn the_page_index_rules_out_pages() {
    let unindexed = share_read(without_page_index(100_000), "id = 55555", &["55555|32"]).await;
    let indexed = share_read(small_pages(), "id = 55555", &["55555|32"]).await;
    assert!(unindexed > 0.8 && indexed < 0.05, "{unindexed} {indexed}");
}

#[tokio::test]
async fn bloom_filters_rule_out_row_groups() {
    let layout = || without_page_index(10_000);
    let without = share_read(layout(), "scattered = 100001", &[]).await;
    let with = share_read(
        layout().set_bloom_filter_enabled(true),
        "scattered = 100001",
        &[],
    )
    .await;
    assert!(with < without / 2.0, "{with} {without}");
}

#[tokio::test]
async fn other_columns_are_read_only_for_surviving_rows() {
    // The filter's column is 8 of a row's 52 bytes.
    for layout in [small_pages(), without_page_index(2000)] {
        let share = share_read(layout, "scattered + 1 = 15839", &["1|32"]).await;
        assert!(share < 0.25, "{share}");
    }
}

#[tokio::test]
async fn footers_answer_counts_and_a_limit_stops_early() {
    let lake = Lake::with_events().await;
    let session = open(lake.uncached()).await;
    let whole = expect(&session, "SELECT sum(id) FROM events", &["19999900000"]).await;
    let sql = "SELECT count(*), min(id), max(id) FROM events";
    assert_eq!(
        expect(&session, sql, &["200000|0|199999"])
            .await
            .storage_bytes,
        0
    );
    let limited = expect(&session, "SELECT id FROM events LIMIT 2", &["0", "1"]).await;
    assert!(
        limited.storage_bytes * 8 < whole.storage_bytes,
        "{limited:?} {whole:?}"
    );
}

#[tokio::test]
async fn a_sort_with_a_limit_reads_the_row_groups_that_may_come_first() {
    let lake = Lake::new();
    let query = "SELECT value AS id, value % 7 AS kind FROM range(4000)";
    lake.create_with("t.parquet", query, without_page_index(100))
        .await;
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT count(*) FROM t", &["4000"]).await;
    let whole = expect(&session, "SELECT max(id + kind) FROM t", &["4002"]).await;
    let latest = "SELECT * FROM t WHERE kind = 1 ORDER BY id DESC LIMIT 2 OFFSET 1";
    let read = expect(&session, latest, &["3991|1", "3984|1"]).await;
    assert!(read.storage_bytes * 8 < whole.storage_bytes, "{read:?}");

    // The scan does not apply this filter, so only the sort knows a bound.
    let session = open(lake.uncached().with_threads(1)).await;
    expect(&session, "SELECT count(*) FROM t", &["4000"]).await;
    let filtered = "SELECT id FROM t WHERE kind + random() < 1 ORDER BY id DESC LIMIT 2";
    rows(&session, "SET datafusion.execution.batch_size = 16").await;
    let read = expect(&session, filtered, &["3997", "3990"]).await;
    assert!(read.storage_bytes * 2 < whole.storage_bytes, "{read:?}");

    let session = open(lake.caching().with_threads(1)).await;
    rows(&session, latest).await;
    session.flush_cache().await;
    let warm = expect(&session, latest, &["3991|1", "3984|1"]).await;
    assert_eq!(warm.storage_bytes, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_thread_keeps_file_order() {
    let lake = Lake::new();
    for file in [2, 0, 1] {
        let query = format!("SELECT value + {file} * 1000 AS id FROM range(1000)");
        lake.create_with(&format!("t/{file}.parquet"), &query, groups_of(70))
            .await;
    }
    let session = open(lake.caching().with_threads(1)).await;
    // Cached row groups must not overtake those that are still being fetched.
    rows(&session, "SELECT id FROM t WHERE id BETWEEN 500 AND 1500").await;
    let expected: Vec<String> = (0..3000).map(|id| id.to_string()).collect();
    assert_eq!(rows(&session, "SELECT id FROM t").await, expected);
    expect(
        &session,
        "SELECT id FROM t LIMIT 2 OFFSET 999",
        &["999", "1000"],
    )
    .await;
    expect(
        &session,
        "SELECT id FROM t ORDER BY id DESC LIMIT 2",
        &["2999", "2998"],
    )
    .await;
}
