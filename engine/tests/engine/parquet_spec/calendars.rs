//! Dates and timestamps that Spark and Hive wrote in the hybrid calendar.

use super::checks::{assert_answers, assert_refusals};
use super::files::{Leaf, by, written};
use crate::lake::Lake;
use crate::query::{expect, open, rows};

const WRITER: &str = "parquet-mr version 1.10.1 (build a89df8f)";
const VERSION: &str = "org.apache.spark.version";
const LEGACY: (&str, &str) = ("org.apache.spark.legacyDateTime", "");
const LEGACY_INT96: (&str, &str) = ("org.apache.spark.legacyINT96", "");
const ZONE: &str = "org.apache.spark.timeZone";
const HIVE: (&str, &str) = ("writer.date.proleptic", "false");
const SPARK_SCHEMA: (&str, &str) = ("org.apache.spark.sql.parquet.row.metadata", "{}");
/// 1 January of the year 1, in the hybrid calendar and in Parquet's.
const HYBRID_YEAR_1: i64 = -719_164;
const YEAR_1: i64 = -719_162;

fn dates(days: &[i64], properties: &[(&str, &str)]) -> Vec<u8> {
    let columns =
        "optional int32 d (DATE); optional group l (LIST) { repeated int32 array (DATE); }";
    written(columns, &[Leaf::Numbers(days); 2], by(WRITER, properties))
}

/// The same midnight as INT96, as INT64, and as the required field of a struct.
fn timestamps(day: i64, properties: &[(&str, &str)]) -> Vec<u8> {
    let columns = "optional int96 a; optional int64 b (TIMESTAMP_MICROS); \
                   optional group s { required int96 c; }";
    let (days, micros) = ([day], [day * 86_400_000_000]);
    let (days, micros) = (Leaf::Numbers(&days), Leaf::Numbers(&micros));
    written(columns, &[days, micros, days], by(WRITER, properties))
}

#[tokio::test]
async fn dates_are_those_that_were_written() {
    let lake = Lake::new();
    // The second is 29 February 100, which only the Julian calendar has.
    let days = [HYBRID_YEAR_1, -682_946, -354_280, -141_428, -141_427];
    for (name, file) in [
        ("spark2", dates(&days, &[(VERSION, "2.4.8")])),
        ("unnumbered", dates(&days, &[SPARK_SCHEMA])),
        ("legacy", dates(&days, &[(VERSION, "3.5.1"), LEGACY])),
        ("hive", dates(&days, &[HIVE])),
        (
            "spark3",
            dates(&[YEAR_1], &[(VERSION, "3.0.0"), SPARK_SCHEMA]),
        ),
        ("unmarked", dates(&[YEAR_1], &[])),
        ("modern", dates(&[18_262], &[(VERSION, "2.4.8")])),
    ] {
        lake.write_bytes(&format!("t/{name}.parquet"), &file);
    }
    let counts = [
        "0001-01-01|6",
        "0100-03-01|4",
        "1000-01-01|4",
        "1582-10-04|4",
        "1582-10-15|4",
        "2020-01-01|1",
    ];
    let grouped = "SELECT d, count(*) FROM t WHERE d = l[1] GROUP BY d";
    let found = "SELECT count(*) FROM t WHERE d = DATE '0001-01-01'";
    assert_answers(&lake, &[(grouped, &counts), (found, &["6"])]).await;
}

#[tokio::test]
async fn the_statistics_of_rebased_dates_are_not_taken_for_their_values() {
    let lake = Lake::new();
    // Two slices, so that the page index is used.
    let file = dates(&[HYBRID_YEAR_1; 8200], &[(VERSION, "2.4.8")]);
    lake.write_bytes("t.parquet", &file);
    let extremes = "SELECT min(d), max(d) FROM t";
    let found = "SELECT count(*) FROM t WHERE d >= DATE '0001-01-01'";
    assert_answers(
        &lake,
        &[(extremes, &["0001-01-01|0001-01-01"]), (found, &["8200"])],
    )
    .await;
}

#[tokio::test]
async fn timestamps_are_read_where_their_value_is_certain() {
    let lake = Lake::new();
    let in_utc = [(VERSION, "3.5.1"), LEGACY, LEGACY_INT96, (ZONE, "Etc/UTC")];
    for (name, file) in [
        ("legacy", timestamps(HYBRID_YEAR_1, &in_utc)),
        ("spark3", timestamps(YEAR_1, &[(VERSION, "3.1.0")])),
        ("modern", timestamps(-25_567, &[(VERSION, "2.4.8")])),
    ] {
        lake.write_bytes(&format!("t/{name}.parquet"), &file);
    }
    let sql = "SELECT a, CAST(b AS DATE), s FROM t WHERE a IS NOT NULL";
    let year_1 = "0001-01-01T00:00:00|0001-01-01|{c: 0001-01-01T00:00:00}";
    let year_1900 = "1900-01-01T00:00:00|1900-01-01|{c: 1900-01-01T00:00:00}";
    assert_answers(&lake, &[(sql, &[year_1, year_1, year_1900])]).await;
}

#[tokio::test]
async fn other_ancient_timestamps_are_refused() {
    let lake = Lake::new();
    let in_paris = [(VERSION, "3.5.1"), LEGACY, (ZONE, "Europe/Paris")];
    for (name, file) in [
        ("spark2", timestamps(-25_568, &[(VERSION, "2.4.8")])),
        ("spark30", timestamps(HYBRID_YEAR_1, &[(VERSION, "3.0.3")])),
        ("paris", timestamps(HYBRID_YEAR_1, &in_paris)),
        ("hive", timestamps(HYBRID_YEAR_1, &[HIVE])),
    ] {
        lake.write_bytes(&format!("{name}.parquet"), &file);
    }
    let cases = [
        ("SELECT min(b) FROM spark2", "b has a timestamp before 1900"),
        ("SELECT s FROM spark30", "s has a timestamp before 1900"),
        ("SELECT b FROM paris", "Spark's legacy hybrid calendar"),
        ("SELECT a FROM hive", "Hive may have written"),
    ];
    assert_refusals(&lake, &cases).await;
}

#[tokio::test]
async fn int96_is_an_instant_in_any_zone() {
    let lake = Lake::new();
    lake.write_bytes("t/a.parquet", &timestamps(18_262, &[]));
    let (session, root) = (open(lake.uncached()).await, lake.root());
    let root = root.trim_end_matches('/');
    let create =
        format!("CREATE EXTERNAL TABLE d (a TIMESTAMPTZ) STORED AS PARQUET LOCATION '{root}/t/'");
    rows(&session, &create).await;
    rows(&session, "SET TIME ZONE 'America/New_York'").await;
    let sql = "SELECT count(*) FROM d WHERE a = TIMESTAMPTZ '2020-01-01 00:00:00Z'";
    expect(&session, sql, &["1"]).await;
}
