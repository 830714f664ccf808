//! Column mapping, widened types, partition values and paths.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use serde_json::{Value, json};

use super::log::{
    check_all, column, commit, file, file_of, metadata, number, numbers, protocol, struct_of, with,
    with_stats,
};
use crate::lake::Lake;
use crate::query::{expect, open};

fn mapped(name: &str, data_type: impl Into<Value>, id: i32) -> Value {
    let mut column = column(name, data_type);
    column["metadata"] = json!({
        "delta.columnMapping.id": id,
        "delta.columnMapping.physicalName": format!("col-{id}"),
    });
    column
}

fn mapped_by(mode: &str, columns: &[Value]) -> Value {
    let settings =
        json!({"delta.columnMapping.mode": mode, "delta.columnMapping.maxColumnId": "9"});
    with(metadata(columns), "configuration", settings)
}

fn list_of(element: Value) -> Value {
    json!({"type": "array", "elementType": element, "containsNull": true})
}

#[tokio::test]
async fn columns_are_found_by_physical_name_at_every_depth() {
    let lake = Lake::new();
    let stored = r#"SELECT 1 AS "col-1", 2 AS "col-2", 3 AS b,
        named_struct('col-5', 'x', 'gone', 0) AS "col-4", [named_struct('col-7', 7)] AS "col-6""#;
    let columns = [
        mapped("a", "long", 2),
        mapped("b", "long", 3),
        mapped("s", struct_of(&[mapped("inner", "string", 5)]), 4),
        mapped("l", list_of(struct_of(&[mapped("deep", "long", 7)])), 6),
        mapped("p", "integer", 8),
    ];
    let file = file(&lake, "a.parquet", stored).await;
    let stats = json!({"numRecords": 1, "minValues": {"col-2": 2, "a": 9}, "maxValues": {"col-2": 2, "a": 9}});
    let actions = [
        protocol(&["columnMapping"]),
        with(
            mapped_by("name", &columns),
            "partitionColumns",
            json!(["p"]),
        ),
        with(
            with_stats(file, stats),
            "partitionValues",
            json!({"col-8": "8"}),
        ),
    ];
    commit(&lake, 0, &actions);
    let sql = "SELECT * FROM t WHERE a = 2 AND p = 8";
    check_all(&lake, &[(sql, &["2|NULL|{inner: x}|[{deep: 7}]|8"])]).await;
}

#[tokio::test]
async fn a_field_that_is_read_by_itself_is_found_by_physical_name() {
    let lake = Lake::new();
    let stored = r#"SELECT CASE WHEN value > 0 THEN named_struct('col-2', value, 'a', -1,
        'b', -2, 'col-4', named_struct('col-5', value * 10)) END AS "col-1" FROM range(3)"#;
    let deep = mapped("deep", struct_of(&[mapped("n", "long", 5)]), 4);
    let fields = [mapped("a", "long", 2), mapped("b", "long", 3), deep];
    let actions = [
        protocol(&["columnMapping"]),
        mapped_by("name", &[mapped("s", struct_of(&fields), 1)]),
        file(&lake, "a.parquet", stored).await,
    ];
    commit(&lake, 0, &actions);
    let all: &[&str] = &["1|NULL|{n: 10}", "2|NULL|{n: 20}", "NULL|NULL|NULL"];
    let cases: &[(&str, &[&str])] = &[
        ("SELECT s.a, s.b, s.deep FROM t", all),
        ("SELECT s.a FROM t WHERE s.deep.n = 20", &["2"]),
    ];
    check_all(&lake, cases).await;
}

#[tokio::test]
async fn columns_are_found_by_field_id_whatever_their_names() {
    let lake = Lake::new();
    let stored = |name: &str, id: &str| {
        let id = HashMap::from([("PARQUET:field_id".to_owned(), id.to_owned())]);
        Field::new(name, DataType::Int64, true).with_metadata(id)
    };
    let schema = Schema::new(vec![stored("col-1", "2"), stored("other", "1")]);
    let values = |value: i64| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
    let rows = RecordBatch::try_new(Arc::new(schema), vec![values(20), values(10)]).unwrap();
    let actions = [
        protocol(&["columnMapping"]),
        mapped_by("id", &[mapped("a", "long", 1), mapped("b", "long", 2)]),
        file_of(&lake, "a.parquet", &rows),
    ];
    commit(&lake, 0, &actions);
    check_all(&lake, &[("SELECT a, b FROM t", &["10|20"])]).await;
}

#[tokio::test]
async fn older_files_and_their_statistics_take_the_widened_types() {
    let lake = Lake::new();
    let stored = "SELECT CAST(7 AS INT) AS i, CAST(1.1 AS REAL) AS f, DATE '2024-02-29' AS d, \
        CAST(1.25 AS DECIMAL(4, 2)) AS m, [CAST(1 AS SMALLINT)] AS l";
    let widened = |name: &str, from: &str, to: &str| {
        let mut column = column(name, to);
        column["metadata"] = json!({"delta.typeChanges": [{"fromType": from, "toType": to}]});
        column
    };
    let columns = [
        widened("i", "integer", "decimal(12,2)"),
        widened("f", "float", "double"),
        widened("d", "date", "timestamp_ntz"),
        widened("m", "decimal(4,2)", "decimal(20,4)"),
        column("l", list_of(json!("long"))),
    ];
    let values = json!({"i": 7, "f": 1.1, "d": "2024-02-29", "m": 1.25});
    let stats = json!({"numRecords": 1, "minValues": values, "maxValues": values});
    let actions = [
        protocol(&["typeWidening", "timestampNtz"]),
        metadata(&columns),
        with_stats(file(&lake, "a.parquet", stored).await, stats),
    ];
    commit(&lake, 0, &actions);
    let sql = "SELECT * FROM t WHERE i = 7 AND f > 1.10000001 AND f < 2 \
        AND d = TIMESTAMP '2024-02-29 00:00:00' AND m = 1.25";
    let row = "7.00|1.100000023841858|2024-02-29T00:00:00|1.2500|[1]";
    check_all(&lake, &[(sql, &[row])]).await;
}

#[tokio::test]
async fn partition_values_of_every_type_are_read_as_their_writers_spell_them() {
    let cases = [
        ("string", json!("a=b/%20 ü"), "a=b/%20 ü"),
        ("string", json!(""), "NULL"),
        ("string", Value::Null, "NULL"),
        ("byte", json!("-128"), "-128"),
        ("long", json!("9223372036854775807"), "9223372036854775807"),
        ("long", json!("__HIVE_DEFAULT_PARTITION__"), "NULL"),
        ("boolean", json!("true"), "true"),
        ("double", json!("1.5E3"), "1500.0"),
        ("float", json!("-Infinity"), "-inf"),
        ("double", json!("NaN"), "NaN"),
        ("decimal(10,8)", json!("1E-8"), "0.00000001"),
        ("decimal(10,8)", json!("0E-8"), "0.00000000"),
        (
            "decimal(22,3)",
            json!("-1234567890123456789.5"),
            "-1234567890123456789.500",
        ),
        ("date", json!("0001-01-01"), "0001-01-01"),
        (
            "timestamp",
            json!("2024-01-02 03:04:05.000006"),
            "2024-01-02T03:04:05.000006Z",
        ),
        (
            "timestamp",
            json!("2024-01-02T03:04:05Z"),
            "2024-01-02T03:04:05Z",
        ),
        (
            "timestamp_ntz",
            json!("9999-12-31 23:59:59"),
            "9999-12-31T23:59:59",
        ),
        ("binary", json!("\u{1}a"), "0161"),
        ("binary", json!("\\u00FF\\u0000"), "ff00"),
    ];
    let lake = Lake::new();
    let (mut columns, mut names, mut values) = (vec![column("n", "long")], vec![], json!({}));
    for (position, (data_type, value, _)) in cases.iter().enumerate() {
        let name = format!("p{position}");
        columns.push(column(&name, *data_type));
        values[name.as_str()] = value.clone();
        names.push(name);
    }
    let actions = [
        protocol(&["timestampNtz"]),
        with(metadata(&columns), "partitionColumns", names),
        with(number(&lake, 1).await, "partitionValues", values),
    ];
    commit(&lake, 0, &actions);
    let row = format!("1|{}", cases.map(|(_, _, shown)| shown).join("|"));
    check_all(&lake, &[("SELECT * FROM t", &[row.as_str()])]).await;
}

#[tokio::test]
async fn paths_are_percent_encoded_and_may_be_absolute() {
    let lake = Lake::new();
    let mut actions = numbers(&[]).to_vec();
    let root = lake.root();
    let spellings = [
        (
            "a=x%3Ay z/1#[*].parquet",
            "a=x%253Ay%20z/1%23%5B*%5D.parquet".to_owned(),
        ),
        (
            "../source/2 2.parquet",
            format!("file:{root}/source/2%202.parquet"),
        ),
        ("../source/3.parquet", format!("{root}/source/3.parquet")),
    ];
    for (n, (name, path)) in spellings.into_iter().enumerate() {
        let file = file(&lake, name, &format!("SELECT {n} AS n")).await;
        actions.push(with(file, "path", path));
    }
    commit(&lake, 0, &actions);
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT n FROM t ORDER BY n", &["0", "1", "2"]).await;
}

#[tokio::test]
async fn an_empty_table_has_columns_and_a_void_column_is_null() {
    let lake = Lake::new();
    let columns = [column("n", "long"), column("v", "void")];
    commit(&lake, 0, &[protocol(&[]), metadata(&columns)]);
    check_all(&lake, &[("SELECT count(*), max(n) FROM t", &["0|NULL"])]).await;
    commit(&lake, 1, &[number(&lake, 1).await]);
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT n, v IS NULL FROM t", &["1|true"]).await;
}
