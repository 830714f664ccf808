//! Values come back as they were written, or are refused.

use serde_json::json;

use super::table::{Table, column, create, legacy};
use crate::query::assert_mentions;

#[tokio::test]
async fn each_insert_with_rows_is_one_version() {
    let table = Table::of("", "SELECT value AS n FROM range(20000)").await;
    assert_eq!(table.actions(0, "protocol"), [legacy(1, 1)]);
    assert_eq!(table.actions(0, "add").len(), 1);
    let before = table.lake.files();
    table.run("EXPLAIN INSERT INTO @ VALUES (1)").await;
    table
        .expect("INSERT INTO @ SELECT 1 WHERE false", &["0"])
        .await;
    assert_eq!(table.lake.files(), before);

    table
        .expect("INSERT INTO @ VALUES (-1), (NULL)", &["2"])
        .await;
    let totals = "SELECT count(*), count(n), min(n) FROM @";
    table.expect(totals, &["20002|20001|-1"]).await;
    let add = &table.actions(1, "add")[0];
    let file = table.lake.path("t").join(add["path"].as_str().unwrap());
    assert_eq!(add["size"], file.metadata().unwrap().len());
}

#[tokio::test]
async fn a_table_without_rows_has_its_columns() {
    let table = Table::of("PARTITIONED BY (k)", "SELECT 1 AS n, 'a' AS k WHERE false").await;
    assert_eq!(table.lake.files().len(), 1);
    table.run("INSERT INTO @ VALUES (2, 'b')").await;
    table.expect("SELECT n, k FROM @", &["2|b"]).await;
}

#[tokio::test]
async fn types_that_delta_lacks_are_widened() {
    let query = "SELECT arrow_cast(255, 'UInt8') AS a, \
                 arrow_cast('18446744073709551615', 'UInt64') AS b, \
                 arrow_cast('x', 'Dictionary(Int32, Utf8)') AS c, \
                 arrow_cast('2024-01-02T03:04:05.000006', 'Timestamp(Nanosecond, None)') AS d, \
                 [named_struct('x', 1), NULL] AS e, map(['k'], [[1, NULL]]) AS f";
    let table = Table::of("", query).await;
    let row = "255|18446744073709551615|x|2024-01-02T03:04:05.000006|[{x: 1}, NULL]|{k: [1, NULL]}";
    table.run("INSERT INTO @ SELECT * FROM @").await;
    table.expect("SELECT * FROM @", &[row, row]).await;
    let protocol = &table.actions(0, "protocol")[0];
    assert_eq!(protocol["readerFeatures"], json!(["timestampNtz"]));
}

#[tokio::test]
async fn what_a_new_table_cannot_hold_is_refused() {
    let table = Table::absent().await;
    let nanos = "SELECT arrow_cast('2024-01-02T03:04:05.000000007', 'Timestamp(Nanosecond, None)') AS at_ns";
    for (partitioning, query, cause) in [
        ("", nanos, "at_ns: a value in it would be rounded"),
        ("", "SELECT TIME '01:02' AS clock", "column clock"),
        ("", "SELECT 1 AS \"a b\"", "column \"a b\""),
        ("", "SELECT 1 AS a, 2 AS \"A\"", "both a and A"),
        (
            "PARTITIONED BY (k)",
            "SELECT 1 AS k",
            "not a partition column",
        ),
        (
            "PARTITIONED BY (k)",
            "SELECT 1 AS n",
            "cannot partition by k",
        ),
        ("PARTITIONED BY (k)", "SELECT 1 AS n, [1] AS k", "nested"),
        (
            "PARTITIONED BY (k)",
            "SELECT 1 AS n, '' AS k",
            "read as NULL",
        ),
    ] {
        table.refuses(&create(partitioning, query), cause).await;
    }
}

#[tokio::test]
async fn a_new_table_needs_a_place_of_its_own() {
    let other = "CREATE TABLE u USING DELTA LOCATION @ AS SELECT 1 AS n";
    let table = Table::of("", "SELECT 1 AS n").await;
    table.refuses(other, "already is a Delta table").await;
    let inside = other.replace('@', &format!("'{}/t/inner'", table.lake.root()));
    table.refuses(&inside, "which is a Delta table").await;
    let copy = "COPY (SELECT 1 AS n) TO @ STORED AS PARQUET OPTIONS (append true)";
    table.refuses(copy, "is a Delta table").await;

    let folder = Table::absent().await;
    folder.lake.write_bytes("t/notes.txt", b"mine");
    folder.refuses(other, "already has files").await;
}

#[tokio::test]
async fn partition_values_of_every_type() {
    let query = "SELECT 1 AS n, 'a/b %20é:' AS s, true AS b, CAST(-0.05 AS DECIMAL(5, 2)) AS d, \
                 CAST('-Infinity' AS DOUBLE) AS f, DATE '1969-12-31' AS born, \
                 CAST('2024-01-02 03:04:05.5+01:00' AS TIMESTAMPTZ) AS seen";
    let table = Table::of("PARTITIONED BY (s, b, d, f, born, seen)", query).await;
    let add = &table.actions(0, "add")[0];
    let values = json!({
        "s": "a/b %20é:",
        "b": "true",
        "d": "-0.05",
        "f": "-Infinity",
        "born": "1969-12-31",
        "seen": "2024-01-02T02:04:05.500000Z",
    });
    assert_eq!(add["partitionValues"], values);
    assert_mentions(&add["path"], "s=a%252Fb%20%252520%C3%A9%253A/b=true/");

    table
        .run("INSERT INTO @ (n, s) VALUES (2, NULL), (3, repeat('x', 300))")
        .await;
    let rows = [
        "1|a/b %20é:|true|-0.05|1969-12-31",
        "2|NULL|NULL|NULL|NULL",
        "3|xxxxxxxxx|NULL|NULL|NULL",
    ];
    let read = "SELECT n, left(s, 9), b, d, born FROM @ ORDER BY n";
    table.expect(read, &rows).await;
}

#[tokio::test]
async fn more_partitions_than_open_files() {
    let query = "SELECT value AS n, value % 20 AS k FROM range(100)";
    let table = Table::of("PARTITIONED BY (k)", query).await;
    assert_eq!(table.actions(0, "add").len(), 20);
    let right = "SELECT count(*) FROM @ WHERE n % 20 = k";
    table.expect(right, &["100"]).await;
}

#[tokio::test]
async fn statistics_are_bounds() {
    let query = "SELECT n, repeat(s, 40) AS s, CAST(nan AS DOUBLE) AS nan, CAST(inf AS DOUBLE) AS inf, \
                 CAST(seen AS TIMESTAMPTZ) AS seen, CAST(d AS DECIMAL(38, 2)) AS d FROM (VALUES \
                 (1, 'a', '1', '1', '1969-12-31 23:59:59.9995Z', '-0.01'), \
                 (NULL, 'é', 'NaN', 'Infinity', '2024-01-01 00:00:00.0005Z', '123456789012345678901234567890.12') \
                 ) AS v (n, s, nan, inf, seen, d)";
    let table = Table::of("", query).await;
    let statistics = table.statistics(0);
    assert_eq!(statistics["numRecords"], 2);
    assert_eq!(statistics["nullCount"]["n"], 1);
    let lows = json!({"n": 1, "s": "a".repeat(32), "inf": 1.0, "seen": "1969-12-31T23:59:59.999Z", "d": -0.01});
    assert_eq!(statistics["minValues"], lows);
    let highs = &statistics["maxValues"];
    assert_eq!(highs["s"], "é".repeat(31) + "ê");
    assert_eq!(highs["seen"], "2024-01-01T00:00:00.001Z");
    assert_eq!((highs.get("nan"), highs.get("inf")), (None, None));
    assert_mentions(
        &table.actions(0, "add")[0]["stats"],
        ":123456789012345678901234567890.12}",
    );
}

#[tokio::test]
async fn null_is_refused_at_any_depth() {
    let mut required = column("x", "long", json!({}));
    required["nullable"] = false.into();
    let list = json!({"type": "array", "elementType": "long", "containsNull": false});
    let columns = [
        required.clone(),
        column(
            "s",
            json!({"type": "struct", "fields": [required]}),
            json!({}),
        ),
        column("l", list, json!({})),
    ];
    let table = Table::declared(legacy(1, 2), &columns, json!({})).await;
    for (row, name) in [
        ("nullif(1, 1), NULL, NULL", "x"),
        ("1, named_struct('x', nullif(1, 1)), NULL", "s.x"),
        ("1, NULL, [1, NULL]", "l.element"),
    ] {
        let cause = format!("NULL to the column {name},");
        table
            .refuses(&format!("INSERT INTO @ SELECT {row}"), &cause)
            .await;
    }
    table
        .run("INSERT INTO @ VALUES (1, NULL, NULL), (2, named_struct('x', 3), [4])")
        .await;
    let rows = ["1|NULL|NULL", "2|{x: 3}|[4]"];
    table.expect("SELECT * FROM @ ORDER BY x", &rows).await;
}

#[tokio::test]
async fn text_keeps_to_its_declared_length() {
    let declared = |name: &str| json!({"__CHAR_VARCHAR_TYPE_STRING": name});
    let columns = [
        column("v", "string", declared("varchar(3)")),
        column("c", "string", declared("char(3)")),
    ];
    let partitions = json!({"partitionColumns": ["c"]});
    let table = Table::declared(legacy(1, 2), &columns, partitions).await;
    for (row, cause) in [("'abcd', 'a'", "varchar(3)"), ("'a', 'abcd'", "is char(3)")] {
        let insert = format!("INSERT INTO @ VALUES ({row})");
        table.refuses(&insert, cause).await;
    }
    let insert = "INSERT INTO @ VALUES ('éé   ', 'é'), ('a', NULL)";
    table.run(insert).await;
    let rows = ["a|NULL", "éé |é  "];
    table.expect("SELECT * FROM @ ORDER BY v", &rows).await;

    let list = json!({"type": "array", "elementType": "string", "containsNull": true});
    let columns = [column("l", list, declared("array<varchar(3)>"))];
    let table = Table::declared(legacy(1, 2), &columns, json!({})).await;
    let insert = "INSERT INTO @ VALUES (['abcd'])";
    table.refuses(insert, "array<varchar(3)> in l").await;
}

#[tokio::test]
async fn no_field_of_a_struct_is_dropped() {
    let table = Table::of("", "SELECT [named_struct('a', 1, 'b', 2)] AS l").await;
    let value = "[named_struct('a', 1, 'typo', 2)]";
    for rows in [format!("SELECT {value}"), format!("VALUES ({value})")] {
        let insert = format!("INSERT INTO @ {rows}");
        table.refuses(&insert, "has no field typo").await;
    }
}
