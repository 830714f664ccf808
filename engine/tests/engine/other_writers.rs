//! Folders as other tools leave them.

use std::process::Command;

use crate::lake::Lake;
use crate::paths::Paths;
use crate::query::{assert_mentions, expect, failure, open, rows};

/// Spark 3.5.3 wrote these, with its markers, its checksums and INT96.
fn spark() -> Lake {
    let (lake, fixture) = (
        Lake::new(),
        concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/engine/fixtures/spark.tar.gz"
        ),
    );
    assert!(
        Command::new("tar")
            .args(["-xzf", fixture, "-C", &lake.root()])
            .status()
            .unwrap()
            .success()
    );
    lake
}

#[tokio::test]
async fn sparks_output_is_read_whole() {
    let lake = spark();
    let paths = Paths::of(&lake);
    let all = [
        "1|2024-03-01T12:00:00.123456|1.50|{at: 9999-12-31T00:00:00}|[a, NULL]|{k: 1}|a/b: c=%",
        "2|9999-12-31T23:59:59|NULL|NULL|[]|{k: 2}|NULL",
        "3|0001-01-01T00:00:00|3.25|{at: 2000-01-01T00:00:00}|NULL|NULL|plain",
    ];
    paths.check("SELECT * FROM events", &all).await;
    paths
        .check(
            "SELECT id FROM events WHERE seen > '2100-01-01' AND region IS NULL",
            &["2"],
        )
        .await;
    paths
        .check_rows(
            "SELECT count(*), max(\"Unit Price\") FROM nothing",
            &["0|NULL"],
        )
        .await;
    let session = open(lake.uncached()).await;
    expect(
        &session,
        "SELECT sum(id), count(region) FROM text",
        &["6|2"],
    )
    .await;
    rows(
        &session,
        &format!(
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{}/text/'",
            lake.root()
        ),
    )
    .await;
    expect(&session, "SELECT count(*) FROM t", &["3"]).await;
}

#[tokio::test]
async fn hives_files_have_no_ending_and_may_be_empty() {
    let lake = Lake::new();
    lake.create("t/day=1/000000_0", "SELECT 1::INT AS a, 'x' AS b")
        .await;
    lake.create(
        "t/day=2/000000_0",
        "SELECT 'y' AS b, 5000000000 AS a, true AS c",
    )
    .await;
    lake.create("t/.hive-staging_1/000000_0", "SELECT 9 AS a")
        .await;
    for empty in [
        "t/day=2/000001_0",
        "t/day=3/part-0.parquet",
        "t/day=3_$folder$",
    ] {
        lake.write_bytes(empty, b"");
    }
    Paths::of(&lake)
        .check("SELECT * FROM t", &["1|x|NULL|1", "5000000000|y|true|2"])
        .await;
}

#[tokio::test]
async fn a_bare_name_finds_a_column_in_any_case() {
    let lake = Lake::new();
    lake.create(
        "t.parquet",
        r#"SELECT value AS "ID", value * 2 AS "Price", 7 AS "Date" FROM range(3)"#,
    )
    .await;
    lake.create("u.parquet", r#"SELECT 2 AS "ID", 10 AS price"#)
        .await;
    lake.create("twins.parquet", r#"SELECT 1 AS "Ab", 2 AS "AB""#)
        .await;
    let session = open(
        lake.uncached()
            .with_catalog(lake.cache_dir().with_file_name("catalog.json")),
    )
    .await;
    rows(&session, "CREATE VIEW v AS SELECT price + 1 AS more FROM t").await;
    for (sql, answer) in [
        (
            "SELECT id, t.price FROM t WHERE PRICE + 1 > 2 ORDER BY id DESC",
            &["2|4", "1|2"][..],
        ),
        (
            "SELECT -price AS price FROM t ORDER BY price",
            &["-4", "-2", "0"],
        ),
        (
            "SELECT date, DATE '2024-01-02' FROM t GROUP BY date",
            &["7|2024-01-02"],
        ),
        (
            "SELECT t.price, u.price FROM t JOIN u USING (id)",
            &["4|10"],
        ),
        (
            "SELECT (SELECT max(price) FROM u), price FROM t WHERE id = 1",
            &["10|2"],
        ),
        ("SELECT sum(more) FROM v", &["9"]),
    ] {
        expect(&session, sql, answer).await;
    }
    assert_mentions(
        failure(&session, "SELECT ab FROM twins").await,
        "No field named ab",
    );
    assert_mentions(failure(&session, r#"SELECT "price" FROM t"#).await, "Price");
    assert_eq!(
        failure(&session, "SELECT id, price, colour FROM t")
            .await
            .position(),
        Some((1, 19))
    );
}

#[tokio::test]
async fn a_damaged_table_is_refused_and_takes_no_other_table_down() {
    let lake = Lake::new();
    for table in ["good", "delta", "iceberg/data"] {
        lake.create(&format!("{table}/a.parquet"), "SELECT 1 AS x")
            .await;
    }
    lake.write_bytes("delta/_delta_log/00000000000000000000.json", b"{}");
    lake.write_bytes("iceberg/metadata/v1.metadata.json", b"{}");
    lake.write_bytes("broken.parquet", b"not Parquet");
    lake.write_bytes("notes.json", b"not JSON");
    let session = open(lake.uncached()).await;
    let columns = "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'";
    expect(&session, columns, &["good|x"]).await;
    for (table, reason) in [
        ("delta", "Delta table"),
        ("iceberg", "v1.metadata.json"),
        ("broken", "broken.parquet"),
    ] {
        assert_mentions(
            failure(&session, &format!("SELECT * FROM {table}")).await,
            reason,
        );
    }
    expect(
        &session,
        "SELECT count(*) FROM information_schema.tables WHERE table_schema = 'public'",
        &["5"],
    )
    .await;
    let inside = crate::lake::without_cache().with_data(lake.path("delta").display().to_string());
    let error = failure(&open(inside).await, "SELECT * FROM delta").await;
    assert_mentions(error, "Delta table");
}

#[tokio::test]
async fn text_is_read_as_it_was_saved_or_names_the_option() {
    let lake = Lake::new();
    let saved =
        "\u{feff}Sales 2024\r\n\r\nzip;city;total\r\n01067;Köln;1,5\r\n\r\n80331;München;2,25\r\n";
    lake.write_bytes(
        "t.csv",
        &saved
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    lake.write_bytes("parts/day=1/a.tsv", b"n\tname\n1\ta\n");
    lake.write_bytes("parts/day=2/a.tsv", b"name\tn\nb\t2.5\n");
    lake.write_bytes("unclear.csv", b"a;b\nx;1,234\n");
    let late = "123456789012345678\n".repeat(250_000);
    lake.write_bytes("late.csv", format!("n\n{late}007\n").as_bytes());
    let session = open(lake.uncached()).await;
    expect(
        &session,
        "SELECT * FROM t",
        &["01067|Köln|1.5", "80331|München|2.25"],
    )
    .await;
    expect(
        &session,
        "SELECT * FROM parts ORDER BY n",
        &["1.0|a|1", "2.5|b|2"],
    )
    .await;
    expect(&session, "SELECT name FROM parts WHERE day = 2", &["b"]).await;
    assert_mentions(
        failure(&session, "SELECT sum(b) FROM unclear").await,
        "decimal",
    );
    assert_mentions(
        failure(&session, "SELECT max(n) FROM late").await,
        "sample_size",
    );
    for (table, option, answer) in [
        ("unclear", "decimal ','", "x|1.234"),
        ("late", "sample_size 'all'", "007"),
    ] {
        let location = lake.path(&format!("{table}.csv"));
        let sql = format!(
            "CREATE OR REPLACE EXTERNAL TABLE d STORED AS CSV LOCATION '{}' OPTIONS ({option})",
            location.display()
        );
        rows(&session, &sql).await;
        let filter = if table == "late" {
            "WHERE n LIKE '00%'"
        } else {
            ""
        };
        expect(&session, &format!("SELECT * FROM d {filter}"), &[answer]).await;
    }
    rows(&session, &lake.copy("SELECT 1 AS a, 2 AS b", "out.tsv", "")).await;
    assert_eq!(
        std::fs::read(lake.path("out.tsv")).unwrap(),
        b"a\tb\n1\t2\n"
    );
    assert_mentions(
        failure(
            &session,
            &lake.copy("SELECT 1.5", "x.csv", "OPTIONS (decimal ',')"),
        )
        .await,
        "cannot be written",
    );
}

#[tokio::test]
async fn an_empty_file_has_no_rows() {
    let lake = Lake::new();
    lake.write_bytes("a.csv", b"");
    lake.write_bytes("b.json", b"");
    let session = open(lake.uncached()).await;
    for table in ["a", "b"] {
        expect(&session, &format!("SELECT * FROM {table}"), &[]).await;
        expect(&session, &format!("FROM {table} LIMIT 1"), &[]).await;
        expect(&session, &format!("SELECT count(*) FROM {table}"), &["0"]).await;
    }
}
