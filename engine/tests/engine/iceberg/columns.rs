//! Columns by field id, by name mapping, and from defaults and partitions.

use iceberg::spec::{DataFileFormat, Literal};
use serde_json::{Value, json};

use super::table::{File, Table, check, check_once, column, plain_columns, record, refusal};
use crate::lake::Lake;
use crate::query::assert_mentions;

const ALL: &str = "SELECT * FROM t";

fn with_default(mut column: Value, default: Value) -> Value {
    column["initial-default"] = default;
    column
}

#[tokio::test]
async fn columns_follow_their_ids_through_renames_drops_and_promotions() {
    let lake = Lake::new();
    let inner = record(&[column(4, "x", "float"), column(5, "y", "long")]);
    let columns = [
        column(1, "a", "int"),
        column(2, "b", "string"),
        column(3, "s", inner),
    ];
    let mut table = Table::new(&lake, &columns);
    let rows = "SELECT 1::INT AS a, 'old' AS b, named_struct('x', 1.5::REAL, 'y', 2) AS s";
    table
        .commit(&[File::data(&lake, "a", &[1, 2, 3, 4, 5], rows).await])
        .await;
    let added = with_default(column(7, "x", "long"), json!(9));
    let inner = record(&[added, column(4, "y", "double")]);
    table.set_columns(&[
        column(6, "a", "string"),
        column(1, "b", "long"),
        column(3, "t", inner),
    ]);
    table.save();
    let cases = [
        (ALL, "NULL|1|{x: 9, y: 1.5}"),
        ("SELECT r.t.x, r.t.y FROM t r WHERE r.t.y < 2", "9|1.5"),
        ("SELECT * FROM t VERSION AS OF 101", "1|old|{x: 1.5, y: 2}"),
    ];
    check(&lake, &cases).await;
}

#[tokio::test]
async fn a_file_without_ids_is_read_through_the_name_mapping() {
    let lake = Lake::new();
    let inner = record(&[column(4, "inner", "long")]);
    let columns = [
        column(1, "id", "long"),
        column(2, "unmapped", "long"),
        column(3, "s", inner),
    ];
    let mut table = Table::new(&lake, &columns);
    let mapping = json!([
        {"field-id": 1, "names": ["id", "key"]},
        {"field-id": 3, "names": ["old"], "fields": [{"field-id": 4, "names": ["x"]}]},
    ]);
    table.metadata["properties"] = json!({"schema.name-mapping.default": mapping.to_string()});
    let rows = "SELECT named_struct('x', 3) AS old, 2 AS unmapped, 1 AS key";
    table
        .commit(&[File::data(&lake, "a", &[], rows).await])
        .await;
    let field = ("SELECT s['inner'] FROM t", "3");
    check_once(&lake, &[(ALL, "1|NULL|{inner: 3}"), field]).await;
}

#[tokio::test]
async fn an_added_column_has_its_initial_default_in_older_files() {
    let list =
        json!({"type": "list", "element-id": 50, "element": "int", "element-required": false});
    let map = json!({
        "type": "map", "key-id": 51, "key": "string", "value-id": 52, "value": "int", "value-required": false,
    });
    let inner = record(&[
        with_default(column(53, "x", "int"), json!(4)),
        column(54, "y", "int"),
    ]);
    let uuid = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    let defaults = [
        (json!("boolean"), json!(true), "true"),
        (json!("long"), json!(i64::MIN), "-9223372036854775808"),
        (json!("float"), json!(0.5), "0.5"),
        (json!("decimal(9, 2)"), json!("-14.20"), "-14.20"),
        (json!("date"), json!("1969-12-31"), "1969-12-31"),
        (json!("time"), json!("22:31:08.123456"), "22:31:08.123456"),
        (
            json!("timestamptz"),
            json!("2017-11-16T22:31:08+00:00"),
            "2017-11-16T22:31:08Z",
        ),
        (
            json!("timestamp_ns"),
            json!("2017-11-16T22:31:08.123456789"),
            "2017-11-16T22:31:08.123456789",
        ),
        (json!("string"), json!("text"), "text"),
        (
            json!("uuid"),
            json!(uuid),
            "f79c3e09677c4bbda4793f349cb785e7",
        ),
        (json!("fixed[2]"), json!("00ff"), "00ff"),
        (json!("binary"), json!("0102"), "0102"),
        (json!("unknown"), Value::Null, "NULL"),
        (list, json!([1, null]), "[1, NULL]"),
        (map, json!({"keys": ["k"], "values": [1]}), "{k: 1}"),
        (inner, json!({}), "{x: 4, y: NULL}"),
    ];
    let lake = Lake::new();
    let (mut columns, mut expected) = (vec![column(1, "id", "long")], vec!["1"]);
    let mut table = Table::new(&lake, &columns);
    table
        .commit(&[File::data(&lake, "a", &[1], "SELECT 1").await])
        .await;
    for ((of, default, text), id) in defaults.into_iter().zip(2..) {
        columns.push(with_default(column(id, &format!("c{id}"), of), default));
        expected.push(text);
    }
    table.set_columns(&columns);
    table.save();
    check(&lake, &[(ALL, expected.join("|").as_str())]).await;
}

#[tokio::test]
async fn an_identity_partition_gives_a_column_that_its_files_lack() {
    for (of, value, promoted, expected) in [
        ("int", Some(Literal::int(-3)), "long", "-3"),
        ("float", Some(Literal::float(1.5f32)), "double", "1.5"),
        (
            "decimal(37, 2)",
            Some(Literal::decimal(-1420)),
            "decimal(38, 2)",
            "-14.20",
        ),
        (
            "timestamptz",
            Some(Literal::timestamptz(-1_000_000)),
            "timestamptz",
            "1969-12-31T23:59:59Z",
        ),
        ("boolean", Some(Literal::bool(true)), "boolean", "true"),
        ("string", None, "string", "NULL"),
    ] {
        let lake = Lake::new();
        let mut table = Table::new(&lake, &[column(1, "id", "long"), column(2, "c", of)]);
        table.partition_by("identity", 2);
        let file = File::data(&lake, "a", &[1], "SELECT 1").await;
        table.commit(&[file.in_partition(value)]).await;
        table.set_columns(&[column(1, "id", "long"), column(2, "c", promoted)]);
        table.save();
        check_once(&lake, &[("SELECT c FROM t", expected)]).await;
    }
}

#[tokio::test]
async fn what_is_not_implemented_is_refused_by_its_name() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    let file = File::values(&lake, "a", "(1, 'a')").await;
    let (mut orc, mut encrypted) = (file.clone(), file);
    orc.entry.file_format(DataFileFormat::Orc);
    encrypted.entry.key_metadata(Some(vec![1]));
    for (file, name) in [(orc, "the format ORC"), (encrypted, "encryption")] {
        table.manifests.clear();
        table.commit(&[file]).await;
        assert_mentions(refusal(&lake, ALL).await, name);
    }
    table.manifests.clear();
    table
        .commit(&[File::values(&lake, "b", "(1, 'a')").await])
        .await;
    for of in ["variant", "geometry(srid:4326)"] {
        let nested = column(3, "s", record(&[column(4, "x", of)]));
        table.set_columns(&[column(1, "id", "long"), nested]);
        table.save();
        assert_mentions(
            refusal(&lake, "SELECT * FROM t").await,
            &format!("the type {of}, which the column s"),
        );
        let session = crate::query::open(lake.uncached()).await;
        crate::query::expect(&session, "SELECT id FROM t", &["1"]).await;
    }
    table.metadata["format-version"] = json!(4);
    table.save();
    assert_mentions(refusal(&lake, ALL).await, "format version 4");
}
