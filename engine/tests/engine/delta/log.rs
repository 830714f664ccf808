//! Writes the log of the table `t` in a lake.

use std::fs;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use crate::lake::{Lake, groups_of, parquet, stock_rows};
use crate::paths::Paths;
use crate::query::sorted_lines;

pub(super) fn column(name: &str, data_type: impl Into<Value>) -> Value {
    let data_type: Value = data_type.into();
    json!({"name": name, "type": data_type, "nullable": true, "metadata": {}})
}

pub(super) fn struct_of(fields: &[Value]) -> Value {
    json!({"type": "struct", "fields": fields})
}

pub(super) fn protocol(features: &[&str]) -> Value {
    json!({"protocol": {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": features,
        "writerFeatures": features,
    }})
}

pub(super) fn metadata(columns: &[Value]) -> Value {
    json!({"metaData": {
        "id": "0c7a1f6e-3b52-4d89-a1e4-6f20d5b8c937",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": struct_of(columns).to_string(),
        "partitionColumns": [],
        "configuration": {},
    }})
}

/// The first actions of a table with the one column `n`.
pub(super) fn numbers(features: &[&str]) -> [Value; 2] {
    [protocol(features), metadata(&[column("n", "long")])]
}

/// `action` with another value of one field.
pub(super) fn with(mut action: Value, field: &str, value: impl Into<Value>) -> Value {
    let fields = action.as_object_mut().unwrap().values_mut().next().unwrap();
    fields[field] = value.into();
    action
}

pub(super) fn with_stats(add: Value, stats: Value) -> Value {
    with(add, "stats", stats.to_string())
}

/// The add action of a file that need not exist. A query that opens a missing one fails.
pub(super) fn add(path: &str, size: usize) -> Value {
    json!({"add": {
        "path": path,
        "size": size,
        "partitionValues": {},
        "modificationTime": 1,
        "dataChange": true,
    }})
}

pub(super) fn remove(add: &Value) -> Value {
    let (path, vector) = (&add["add"]["path"], &add["add"]["deletionVector"]);
    json!({"remove": {"path": path, "deletionVector": vector, "dataChange": true}})
}

/// Writes a data file in row groups of 100, and gives its add action.
pub(super) fn file_of(lake: &Lake, name: &str, rows: &RecordBatch) -> Value {
    let bytes = parquet(rows, groups_of(100));
    lake.write_bytes(&format!("t/{name}"), &bytes);
    add(name, bytes.len())
}

pub(super) async fn file(lake: &Lake, name: &str, query: &str) -> Value {
    file_of(lake, name, &stock_rows(query).await)
}

/// A file with one row, whose `n` is `n`.
pub(super) async fn number(lake: &Lake, n: i64) -> Value {
    file(lake, &format!("{n}.parquet"), &format!("SELECT {n} AS n")).await
}

fn lines(actions: &[Value]) -> String {
    actions.iter().map(|it| it.to_string() + "\n").collect()
}

pub(super) fn write_json(lake: &Lake, name: &str, actions: &[Value]) {
    lake.write_bytes(&format!("t/_delta_log/{name}"), lines(actions).as_bytes());
}

pub(super) fn commit(lake: &Lake, version: u64, actions: &[Value]) {
    write_json(lake, &format!("{version:020}.json"), actions);
}

pub(super) fn clean_up(lake: &Lake, version: u64) {
    fs::remove_file(lake.path(&format!("t/_delta_log/{version:020}.json"))).unwrap();
}

/// Writes `actions` as a checkpoint or a sidecar, and gives its size.
pub(super) fn write_parquet(lake: &Lake, name: &str, actions: &[Value]) -> usize {
    let text = |name: &str| Field::new(name, DataType::Utf8, true);
    let int = |name: &str| Field::new(name, DataType::Int32, true);
    let long = |name: &str| Field::new(name, DataType::Int64, true);
    let group = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let list = |name: &str| Field::new_list(name, text("element"), true);
    let map = |name: &str| {
        let key = text("key").with_nullable(false);
        Field::new_map(name, "key_value", key, text("value"), false, true)
    };
    let of_n = |name: &str| group(name, vec![long("n")]);
    let statistics = vec![
        long("numRecords"),
        of_n("minValues"),
        of_n("maxValues"),
        of_n("nullCount"),
    ];
    let file = vec![
        text("path"),
        map("partitionValues"),
        long("size"),
        long("modificationTime"),
        Field::new("dataChange", DataType::Boolean, true),
        text("stats"),
        group("stats_parsed", statistics),
    ];
    let table = vec![
        text("id"),
        group("format", vec![text("provider"), map("options")]),
        text("schemaString"),
        list("partitionColumns"),
        map("configuration"),
    ];
    let versions = vec![
        int("minReaderVersion"),
        int("minWriterVersion"),
        list("readerFeatures"),
        list("writerFeatures"),
    ];
    let sidecar = vec![text("path"), long("sizeInBytes"), long("modificationTime")];
    let schema = Schema::new(vec![
        group("add", file),
        group("metaData", table),
        group("protocol", versions),
        group("sidecar", sidecar),
        group("checkpointMetadata", vec![long("version")]),
    ]);
    let reader = ReaderBuilder::new(Arc::new(schema)).with_batch_size(actions.len());
    let json = lines(actions);
    let rows = reader.build(json.as_bytes()).unwrap().next().unwrap();
    let bytes = parquet(&rows.unwrap(), WriterProperties::builder());
    lake.write_bytes(&format!("t/_delta_log/{name}"), &bytes);
    bytes.len()
}

pub(super) fn checkpoint(lake: &Lake, version: u64, actions: &[Value]) {
    write_parquet(lake, &format!("{version:020}.checkpoint.parquet"), actions);
}

pub(super) fn sidecar(path: &str, size: usize) -> Value {
    json!({"sidecar": {"path": path, "sizeInBytes": size, "modificationTime": 1}})
}

/// Asserts each query's rows, sorted as text, on every path.
pub(super) async fn check_all(lake: &Lake, cases: &[(&str, &[&str])]) {
    let queries: Vec<_> = cases.iter().map(|(sql, _)| *sql).collect();
    let paths = Paths::of(lake);
    paths
        .run_all(&queries, &|case, path, batch, _| {
            let (sql, expected) = cases[case];
            assert_eq!(sorted_lines(batch), expected, "{sql} on {path:?}");
        })
        .await;
}
