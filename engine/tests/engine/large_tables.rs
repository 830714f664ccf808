//! A partitioned table of many files, of which a query needs few.

use datafusion::parquet::file::properties::WriterProperties;

use crate::lake::{Lake, parquet, stock_rows};
use crate::paths::Paths;
use crate::query::{assert_mentions, expect, failure, open, rows};

/// 40 days of 10 hours, each a file with the one row `x = 1`.
async fn days() -> Lake {
    let (lake, file) = (
        Lake::new(),
        parquet(
            &stock_rows("SELECT 1::INT AS x").await,
            WriterProperties::builder(),
        ),
    );
    for number in 0..400 {
        lake.write_bytes(
            &format!("t/day={}/hour={}/a.parquet", number / 10, number % 10),
            &file,
        );
    }
    lake
}

#[tokio::test]
async fn requests_follow_the_files_that_a_query_needs() {
    let lake = days().await;
    lake.create(
        "t/day=__HIVE_DEFAULT_PARTITION__/hour=1/a.parquet",
        "SELECT 1::INT AS x",
    )
    .await;
    let session = open(lake.uncached()).await;
    rows(
        &session,
        &format!(
            "CREATE EXTERNAL TABLE d (x INT, day INT, hour INT) STORED AS PARQUET LOCATION '{}/t'",
            lake.root()
        ),
    )
    .await;
    for (from, files) in [
        ("t WHERE day = 17 AND hour = 3", 1),
        ("t WHERE day IN (2, 30)", 20),
        ("t WHERE day IS NULL", 1),
        ("t WHERE hour = 4 AND x > 0", 40),
        ("t WHERE day > 37 OR day < 1", 30),
        ("d WHERE day = 5", 10),
        (
            "(SELECT x FROM t WHERE day = 3 UNION ALL SELECT x FROM t WHERE day = 4 AND hour = 0)",
            11,
        ),
        ("t WHERE day = 6 OR x = 1", 401),
        ("t", 401),
    ] {
        let read = expect(
            &session,
            &format!("SELECT sum(x) FROM {from}"),
            &[&files.to_string()],
        )
        .await;
        assert!(read.storage_requests <= 12 + 2 * files, "{from}: {read:?}");
    }
    Paths::of(&lake)
        .check(
            "SELECT sum(x), min(hour) FROM t WHERE day = 9 AND hour > 6",
            &["3|7"],
        )
        .await;
}

#[tokio::test]
async fn what_the_sample_lacks_is_found_all_the_same() {
    let lake = days().await;
    lake.create("t/day=20/hour=0/b.parquet", "SELECT 5000000000 AS x")
        .await;
    lake.create(
        "t/day=21/hour=0/b.parquet",
        "SELECT 1::INT AS x, 'new' AS y",
    )
    .await;
    lake.create("t/day=22/hour=late/b.parquet", "SELECT 3::INT AS x")
        .await;
    let session = open(lake.uncached()).await;
    for (sql, answer) in [
        ("SELECT max(x) FROM t WHERE day = 20", &["5000000000"][..]),
        (
            "SELECT * FROM t WHERE day = 21 AND hour = '0' ORDER BY 2",
            &["1|new|21|0", "1|NULL|21|0"],
        ),
        ("SELECT count(y) FROM t WHERE day = 1", &["0"]),
        ("SELECT max(hour) FROM t WHERE day = 22", &["late"]),
        (
            "DESCRIBE t",
            &[
                "x|Int64|NO",
                "y|Utf8View|YES",
                "day|Int64|YES",
                "hour|Utf8View|YES",
            ],
        ),
    ] {
        expect(&session, sql, answer).await;
    }
    lake.write_bytes("t/metadata/v1.metadata.json", b"{}");
    assert_mentions(
        failure(&session, "SELECT x FROM t WHERE day = 1").await,
        "Iceberg",
    );
}

#[tokio::test]
async fn a_stored_column_skips_folders_only_if_it_repeats_them() {
    let lake = Lake::new();
    for day in 0..300 {
        lake.create(
            &format!("same/day={day}/a.parquet"),
            &format!("SELECT {day} AS day"),
        )
        .await;
        lake.create(
            &format!("other/day={day}/a.parquet"),
            &format!("SELECT {day} + 1 AS day"),
        )
        .await;
    }
    let session = open(lake.uncached()).await;
    let read = expect(&session, "SELECT day FROM same WHERE day = 7", &["7"]).await;
    assert!(read.storage_requests < 15, "{read:?}");
    expect(&session, "SELECT day FROM other WHERE day = 7", &["7"]).await;
}
