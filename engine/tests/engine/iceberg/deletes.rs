//! Deleted rows appear on no path.

use iceberg::spec::{DataFileFormat, Literal};
use serde_json::json;

use super::table::{File, Table, check, check_once, column, plain_columns, record, refusal};
use crate::lake::Lake;
use crate::query::assert_mentions;

const IDS: &str = "SELECT id FROM t";

#[tokio::test]
async fn position_deletes_apply_to_their_files_up_to_their_own_commit() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    let a = File::values(&lake, "a", "(1, 'a'), (2, 'b'), (3, 'c')").await;
    let gone = File::values(&lake, "gone", "(9, 'z')").await;
    table.commit(&[a, gone.removed()]).await;
    let b = File::values(&lake, "b", "(4, 'd'), (5, 'e'), (6, 'f')").await;
    let shared = File::positions(&lake, "shared", &[("a", 0), ("b", 2), ("c", 0)]).await;
    let own = File::positions(&lake, "own", &[("a", 0), ("a", 2)]).await;
    table
        .commit(&[b, shared, own.for_files(&lake, "a", "a")])
        .await;
    table
        .commit(&[File::values(&lake, "c", "(7, 'g')").await])
        .await;
    let cases = [
        (IDS, "2 4 5 7"),
        ("SELECT count(*), min(id), sum(id) FROM t", "4|2|18"),
        ("SELECT count(*) FROM t", "4"),
        ("SELECT name FROM t WHERE id < 4 LIMIT 1", "b"),
    ];
    check(&lake, &cases).await;
}

#[tokio::test]
async fn position_deletes_of_other_partitions_and_paths_are_not_read() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    table.partition_by("identity", 2);
    let named = |file: File, name: &str| file.in_partition(Literal::string(name));
    let files = [
        named(File::values(&lake, "a", "(1, 'x'), (2, 'x')").await, "x"),
        named(File::positions(&lake, "wanted", &[("a", 1)]).await, "x"),
        named(File::positions(&lake, "partition", &[("b", 0)]).await, "y"),
        named(File::positions(&lake, "paths", &[("c", 0)]).await, "x").for_files(&lake, "c", "d"),
    ];
    table.commit(&files).await;
    lake.write_bytes("t/data/partition", b"");
    lake.write_bytes("t/data/paths", b"");
    check_once(&lake, &[(IDS, "1")]).await;
}

#[tokio::test]
async fn a_deletion_vector_replaces_position_deletes_and_not_equality_deletes() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    table.metadata["format-version"] = json!(3);
    let a = File::values(&lake, "a", "(1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')").await;
    table.commit(&[a]).await;
    table
        .commit(&[File::positions(&lake, "old", &[("a", 0)]).await])
        .await;
    table
        .commit(&[File::vector(&lake, "vector", "a", &[0, 2])])
        .await;
    lake.write_bytes("t/data/old", b"");
    let keys = File::data(&lake, "keys", &[1], "SELECT 4").await;
    table.commit(&[keys.deleting_by(&[1])]).await;
    let cases = [
        ("SELECT id FROM t VERSION AS OF 103", "2 4"),
        ("SELECT count(*) FROM t VERSION AS OF 103", "2"),
        (IDS, "2"),
        ("SELECT count(*) FROM t", "1"),
    ];
    check(&lake, &cases).await;

    table
        .commit(&[File::vector(&lake, "second", "a", &[1])])
        .await;
    assert_mentions(refusal(&lake, IDS).await, "two deletion vectors");
}

#[tokio::test]
async fn equality_deletes_apply_to_strictly_older_rows_and_null_equals_null() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    let a = File::values(
        &lake,
        "a",
        "(1, 'a'), (2, 'b'), (3, NULL), (4, 'd'), (5, 'e')",
    )
    .await;
    table.commit(&[a]).await;
    // An upsert, whose delete file has a column that is no part of the key.
    let b = File::values(&lake, "b", "(1, 'new'), (6, 'f')").await;
    let by_id = File::values(&lake, "by_id", "(1, 'other'), (6, 'f')").await;
    table.commit(&[b, by_id.deleting_by(&[1])]).await;
    let both = File::values(&lake, "both", "(3, NULL), (4, NULL), (2, 'b')").await;
    let again = File::data(&lake, "again", &[1], "SELECT 6").await;
    table
        .commit(&[both.deleting_by(&[2, 1]), again.deleting_by(&[1])])
        .await;
    // A compaction's file keeps the sequence number of the rows that it has.
    let compacted = File::values(&lake, "compacted", "(2, 'b'), (7, 'g')").await;
    let later = File::values(&lake, "later", "(6, 'back')").await;
    table.commit(&[compacted.with_sequence(2), later]).await;
    let cases = [
        ("SELECT * FROM t", "1|new 4|d 5|e 6|back 7|g"),
        ("SELECT count(*) FROM t", "5"),
        ("SELECT count(name), sum(id) FROM t WHERE id < 6", "3|10"),
        ("SELECT name FROM t VERSION AS OF 102", "NULL b d e f new"),
    ];
    check(&lake, &cases).await;
}

#[tokio::test]
async fn equality_deletes_keep_to_their_partition_unless_they_are_global() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    table.partition_by("identity", 2);
    // These files do not store their partition's column.
    let of = async |file: &str, ids: &str, name: &str| {
        let query = format!("SELECT unnest([{ids}]) AS id");
        let file = File::data(&lake, file, &[1], &query).await;
        file.in_partition(Literal::string(name))
    };
    let files = [of("x", "1, 2, 3", "x").await, of("y", "1, 2, 3", "y").await];
    table.commit(&files).await;
    table
        .commit(&[of("local", "1", "x").await.deleting_by(&[1])])
        .await;
    // The same value under another spec is another partition.
    table.partition_by("truncate[1]", 2);
    table
        .commit(&[of("other", "3", "x").await.deleting_by(&[1])])
        .await;
    table.metadata["default-spec-id"] = json!(0);
    let global = File::values(&lake, "global", "(2, 'y')").await;
    table.commit(&[global.deleting_by(&[1, 2])]).await;
    let cases = [
        ("SELECT * FROM t", "1|y 2|x 3|x 3|y"),
        ("SELECT id FROM t WHERE name = 'y'", "1 3"),
    ];
    check(&lake, &cases).await;
}

#[tokio::test]
async fn a_key_may_be_promoted_renamed_and_dropped() {
    let lake = Lake::new();
    let name = column(2, "name", "string");
    let columns = [
        column(1, "id", "int"),
        name.clone(),
        column(3, "part", "int"),
    ];
    let mut table = Table::new(&lake, &columns);
    table.partition_by("identity", 3);
    let rows = "VALUES (1::INT, 'a'), (2::INT, 'b'), (3::INT, 'c')";
    let a = File::data(&lake, "a", &[1, 2], rows).await;
    table.commit(&[a.in_partition(Literal::int(7))]).await;
    let narrow = File::data(&lake, "narrow", &[1], "SELECT 1::INT").await;
    table
        .commit(&[narrow.deleting_by(&[1]).in_partition(Literal::int(7))])
        .await;
    table.set_columns(&[
        column(1, "key", "long"),
        name.clone(),
        column(3, "part", "long"),
    ]);
    let wide = File::data(&lake, "wide", &[1], "SELECT 2").await;
    table
        .commit(&[wide.deleting_by(&[1]).in_partition(Literal::long(7))])
        .await;
    check_once(&lake, &[("SELECT * FROM t", "3|c|7")]).await;
    table.set_columns(&[name]);
    table.save();
    check_once(&lake, &[("SELECT * FROM t", "c")]).await;
}

#[tokio::test]
async fn a_key_may_be_nested_or_newer_than_the_rows() {
    let lake = Lake::new();
    let inner = record(&[column(3, "x", "long"), column(4, "y", "long")]);
    let (id, nested) = (column(1, "id", "long"), column(2, "s", inner));
    let mut table = Table::new(&lake, &[id.clone(), nested.clone()]);
    let rows = "SELECT value, CASE WHEN value < 4 THEN named_struct('x', 0, 'y', value) END \
                FROM range(1, 5)";
    table
        .commit(&[File::data(&lake, "a", &[1, 2, 3, 4], rows).await])
        .await;
    let keys = "SELECT named_struct('y', nullif(value, 3)) FROM range(2, 4)";
    let keys = File::data(&lake, "nested", &[2, 4], keys).await;
    table.commit(&[keys.deleting_by(&[4])]).await;
    check_once(&lake, &[(IDS, "1 3")]).await;

    let mut added = column(5, "added", "string");
    added["initial-default"] = json!("old");
    table.set_columns(&[id, nested, added]);
    let keys = File::data(&lake, "added", &[1, 5], "VALUES (1, 'old'), (3, 'new')").await;
    table.commit(&[keys.deleting_by(&[1, 5])]).await;
    check_once(&lake, &[(IDS, "3")]).await;
}

#[tokio::test]
async fn deletes_that_cannot_be_applied_are_an_error() {
    let lake = Lake::new();
    let mut table = Table::new(&lake, &plain_columns());
    table
        .commit(&[File::values(&lake, "a", "(1, 'a')").await])
        .await;
    let mut avro = File::positions(&lake, "avro", &[("a", 0)]).await;
    avro.entry.file_format(DataFileFormat::Avro);
    let mut misplaced = File::vector(&lake, "misplaced", "a", &[0]);
    misplaced.entry.content_offset(Some(3));
    let unknown = File::data(&lake, "unknown", &[9], "SELECT 1").await;
    for (file, cause) in [
        (avro, "the format AVRO"),
        (misplaced, "is damaged"),
        (unknown.deleting_by(&[9]), "field ids [9]"),
        (
            File::positions(&lake, "negative", &[("a", -1)]).await,
            "out of range",
        ),
    ] {
        table.manifests.truncate(1);
        table.commit(&[file]).await;
        assert_mentions(refusal(&lake, IDS).await, cause);
    }
}
