//! Tables whose writers did not keep to the letter of the specification.

use std::fs;

use iceberg::spec::Literal;
use serde_json::json;

use super::table::{File, Table, check_once, column, plain_columns, record, refusal};
use crate::lake::Lake;
use crate::query::assert_mentions;

const ALL: &str = "SELECT * FROM t";

#[tokio::test]
async fn without_ids_or_a_mapping_a_column_is_found_by_its_former_name() {
    let lake = Lake::new();
    let nested = |name: &str| record(&[column(3, name, "long")]);
    let mut table = Table::new(
        &lake,
        &[column(1, "a", "long"), column(2, "s", nested("x"))],
    );
    let old = "SELECT 1 AS a, named_struct('x', 2) AS s";
    table
        .commit(&[File::data(&lake, "a", &[], old).await])
        .await;
    table.set_columns(&[column(1, "x", "long"), column(2, "t", nested("a"))]);
    let new = "SELECT 9 AS a, 3 AS x, named_struct('a', 4) AS t";
    table
        .commit(&[File::data(&lake, "b", &[], new).await])
        .await;
    check_once(&lake, &[(ALL, "1|{a: 2} 3|{a: 4}")]).await;
}

#[tokio::test]
async fn without_ids_or_a_mapping_a_reused_name_gives_no_other_columns_values() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    let file = File::data(&lake, "a", &[], "SELECT 1 AS id, 'dropped' AS name").await;
    table.commit(&[file]).await;
    table.set_columns(&[column(1, "id", "long"), column(3, "Name", "string")]);
    table.save();
    assert_mentions(refusal(&lake, ALL).await, "give the table a name mapping");
    check_once(&lake, &[("SELECT id FROM t", "1")]).await;
}

#[tokio::test]
async fn a_name_mapping_may_be_wrapped_as_a_struct() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    let mapping = record(&[json!({"field-id": 1, "names": ["key"]})]);
    table.metadata["properties"] = json!({"schema.name-mapping.default": mapping.to_string()});
    let file = File::data(&lake, "a", &[], "SELECT 1 AS key").await;
    table.commit(&[file]).await;
    check_once(&lake, &[(ALL, "1|NULL")]).await;
}

#[tokio::test]
async fn only_the_column_that_cannot_be_read_is_refused_and_only_while_it_cannot() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    table
        .commit(&[File::values(&lake, "a", "(1, 'a')").await])
        .await;
    let (mut id, x) = (column(1, "id", "long"), column(4, "x", "long"));
    id["doc"] = json!("The key");
    for of in ["variant", "quaternion"] {
        let inner = record(&[x.clone(), column(5, "y", of)]);
        table.set_columns(&[id.clone(), column(3, "s", inner)]);
        table.save();
        assert_mentions(refusal(&lake, ALL).await, of);
        check_once(&lake, &[("SELECT id FROM t", "1")]).await;
    }
    table.set_columns(&[id, column(3, "s", record(&[x]))]);
    table.save();
    check_once(&lake, &[(ALL, "1|NULL")]).await;
}

#[tokio::test]
async fn deletes_by_a_column_that_cannot_be_read_are_refused() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    let data = File::values(&lake, "a", "(1, 'a'), (2, 'b')").await;
    table.commit(&[data]).await;
    let deletes = File::data(&lake, "d", &[2], "SELECT 'a'").await;
    table.commit(&[deletes.deleting_by(&[2])]).await;
    table.set_columns(&[column(1, "id", "long"), column(2, "name", "quaternion")]);
    table.save();
    assert_mentions(refusal(&lake, "SELECT id FROM t").await, "equality deletes");
}

#[tokio::test]
async fn a_manifest_may_have_names_defaults_and_blocks_that_avros_reader_rejects() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    table.partition_by("identity", 2);
    let file = File::data(&lake, "a", &[1], "SELECT 1").await;
    table
        .commit(&[file.in_partition(Literal::string("a"))])
        .await;

    let name = "t/metadata/1-data.avro";
    let mut manifest = fs::read(lake.path(name)).unwrap();
    let find = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).position(|it| it == part);
    for (old, new) in [
        (r#""name":"p""#, r#""name":".""#),
        (r#""default":null"#, r#""default":true"#),
    ] {
        assert!(find(&manifest, old.as_bytes()).is_some(), "{old}");
        while let Some(at) = find(&manifest, old.as_bytes()) {
            manifest[at..at + new.len()].copy_from_slice(new.as_bytes());
        }
    }
    let marker = &manifest[manifest.len() - 16..];
    let (header, blocks) = manifest.split_at(find(&manifest, marker).unwrap() + 16);
    let no_records: &[u8] = &[0, 0];
    lake.write_bytes(name, &[header, no_records, marker, blocks].concat());
    check_once(&lake, &[(ALL, "1|a")]).await;
}
