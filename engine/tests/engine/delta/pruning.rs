//! The log's statistics rule out files, and never one that has a match.

use serde_json::{Value, json};

use super::deletes::inline;
use super::log::{
    add, checkpoint, column, commit, file, metadata, number, numbers, protocol, remove, with,
    with_stats,
};
use crate::lake::Lake;
use crate::query::{expect, open};

/// The statistics of one row. `low` and `high` are JSON, digit for digit.
fn between(add: Value, name: &str, low: &str, high: &str) -> Value {
    let bounds = format!(r#""minValues":{{"{name}":{low}}},"maxValues":{{"{name}":{high}}}"#);
    let stats = format!(r#"{{"numRecords":1,{bounds},"nullCount":{{"{name}":0}}}}"#);
    with(add, "stats", stats)
}

#[tokio::test]
async fn rounded_bounds_keep_their_file_and_distant_ones_rule_theirs_out() {
    let time = r#""2024-01-01T00:00:00.123Z""#;
    // The type, the stored value, its minimum and maximum in the log, and those of another file.
    let cases = [
        ("string", "'abcz'", r#""abc""#, r#""abc""#, r#""abb""#),
        ("string", "'abc😀'", r#""abc""#, r#""abc\ufffd""#, r#""b""#),
        ("string", "'abcé'", r#""abc""#, r#""abc\u007f""#, r#""b""#),
        (
            "timestamp_ntz",
            "arrow_cast('2024-01-01T00:00:00.123999', 'Timestamp(Microsecond, None)')",
            time,
            time,
            r#""2024-01-01T00:00:00.122""#,
        ),
        (
            "decimal(20,2)",
            "CAST('123456789012345678.91' AS DECIMAL(20, 2))",
            "1.2345678901234568e17",
            "1.2345678901234568e17",
            "1.2345e17",
        ),
        (
            "decimal(20,0)",
            "CAST('99999999999999999999' AS DECIMAL(20, 0))",
            "9223372036854775807",
            "9223372036854775807",
            "5",
        ),
        (
            "decimal(5,2)",
            "CAST('1.15' AS DECIMAL(5, 2))",
            "1.15",
            "1.15",
            "1.16",
        ),
        ("double", "CAST(2 AS DOUBLE)", "1.0", r#""NaN""#, "3.0"),
        (
            "double",
            "CAST(2 AS DOUBLE)",
            r#""-Infinity""#,
            r#""Infinity""#,
            "3.0",
        ),
        (
            "long",
            "9007199254740993",
            "9007199254740993",
            "9007199254740993",
            "9007199254740992",
        ),
        ("long", "5", "9", "1", "6"),
        ("long", "5", "{}", "null", "6"),
        (
            "date",
            "DATE '2024-01-01'",
            r#""2024-01-01""#,
            r#""soon""#,
            r#""2024-01-02""#,
        ),
    ];
    let lake = Lake::new();
    let session = open(lake.uncached()).await;
    for (case, (data_type, value, low, high, other)) in cases.into_iter().enumerate() {
        let stored = format!("SELECT {value} AS v");
        let file = file(&lake, &format!("{case}.parquet"), &stored).await;
        let missing = between(add("missing.parquet", 500), "v", other, other);
        let mut actions = vec![
            protocol(&["timestampNtz"]),
            metadata(&[column("v", data_type)]),
            between(file, "v", low, high),
            missing,
        ];
        if case > 0 {
            actions.push(remove(&add(&format!("{}.parquet", case - 1), 0)));
        }
        commit(&lake, case as u64, &actions);
        let sql = format!("SELECT count(*) FROM '{}/t' WHERE v = {value}", lake.root());
        expect(&session, &sql, &["1"]).await;
    }
}

#[tokio::test]
async fn files_without_usable_statistics_are_read() {
    let texts = [
        "",
        "null",
        "{",
        r#"{"numRecords":0,"minValues":{},"maxValues":{},"nullCount":{}}"#,
        r#"{"minValues":{"n":0},"maxValues":{"other":0}}"#,
        r#"{} {"minValues":{"n":50},"maxValues":{"n":50}}"#,
    ];
    for text in texts {
        let lake = Lake::new();
        let [protocol, metadata] = numbers(&[]);
        let odd = with(number(&lake, 1).await, "stats", text);
        commit(&lake, 0, &[protocol, metadata, odd, number(&lake, 2).await]);
        let session = open(lake.uncached()).await;
        expect(&session, "SELECT count(*) FROM t", &["2"]).await;
        expect(
            &session,
            "SELECT sum(n) FROM t WHERE n BETWEEN 1 AND 2",
            &["3"],
        )
        .await;
    }
}

#[tokio::test]
async fn a_count_of_nulls_from_before_a_delete_decides_nothing() {
    let lake = Lake::new();
    let stored = file(&lake, "a.parquet", "SELECT unnest([NULL, 1]) AS n").await;
    let stats = json!({"numRecords": 2, "nullCount": {"n": 1}, "tightBounds": false});
    let [protocol, metadata] = numbers(&["deletionVectors"]);
    let stored = with(with_stats(stored, stats), "deletionVector", inline([0]));
    commit(&lake, 0, &[protocol, metadata, stored]);
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT count(n) FROM t", &["1"]).await;
    expect(&session, "SELECT n FROM t WHERE n IS NOT NULL", &["1"]).await;
    expect(&session, "SELECT n FROM t WHERE n IS NULL", &[]).await;
}

#[tokio::test]
async fn partition_values_rule_out_files() {
    let lake = Lake::new();
    let columns = [column("n", "long"), column("p", "string")];
    let within = |add: Value, p: Value| {
        let add = with_stats(add, json!({"numRecords": 1}));
        with(add, "partitionValues", json!({"p": p}))
    };
    let actions = [
        protocol(&[]),
        with(metadata(&columns), "partitionColumns", json!(["p"])),
        within(number(&lake, 1).await, json!("a")),
        within(number(&lake, 2).await, Value::Null),
        within(add("missing.parquet", 500), json!("ab")),
    ];
    commit(&lake, 0, &actions);
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT n FROM t WHERE p = 'a'", &["1"]).await;
    expect(&session, "SELECT n FROM t WHERE p IS NULL", &["2"]).await;
}

#[tokio::test]
async fn thousands_of_files_follow_later_commits() {
    let lake = Lake::new();
    let exactly = |add: Value, n: i64| between(add, "n", &n.to_string(), &n.to_string());
    let mut actions = numbers(&[]).to_vec();
    actions.extend((10..4200).map(|n| exactly(add(&format!("{n}.parquet"), 500), n)));
    let one = exactly(number(&lake, 1).await, 1);
    actions.push(one.clone());
    checkpoint(&lake, 0, &actions);
    let session = open(lake.uncached()).await;
    let sql = "SELECT n FROM t WHERE n < 10 ORDER BY n";
    expect(&session, sql, &["1"]).await;
    commit(&lake, 1, &[exactly(number(&lake, 2).await, 2)]);
    expect(&session, sql, &["1", "2"]).await;
    commit(&lake, 2, &[remove(&one)]);
    expect(&session, sql, &["2"]).await;
}
