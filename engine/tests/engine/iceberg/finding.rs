//! Finding a table's current metadata and its files, without a catalog.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use serde_json::json;

use super::table::{File, Table, check_once, path, plain_columns, refusal};
use crate::lake::{Lake, without_cache};
use crate::query::{assert_mentions, expect, failure, open};

const COUNT: &str = "SELECT count(id) FROM t";

/// A table without metadata files, whose snapshots 101 to 103 have one to three rows.
async fn unsaved(lake: &Lake) -> Table<'_> {
    let mut table = Table::new(lake, &plain_columns());
    let file = File::values(lake, "a", "(1, 'a')").await;
    for version in 1..=3 {
        table.commit(std::slice::from_ref(&file)).await;
        fs::remove_file(lake.path(&format!("t/metadata/v{version}.metadata.json"))).unwrap();
    }
    table
}

/// Saves a metadata file whose table has `rows` rows, and which follows from `ancestors`.
fn save(table: &mut Table<'_>, stem: &str, rows: i64, ancestors: &[&str]) {
    let log = ancestors
        .iter()
        .map(|it| json!({"metadata-file": format!("/t/{it}.metadata.json")}));
    table.metadata["metadata-log"] = log.collect();
    table.metadata["current-snapshot-id"] = json!(100 + rows);
    table.metadata["last-updated-ms"] = json!(rows);
    table.save_as(&format!("{stem}.metadata.json"));
}

#[tokio::test]
async fn a_version_hint_may_lag_or_be_a_name() {
    let lake = Lake::new();
    let mut table = unsaved(&lake).await;
    save(&mut table, "v9", 1, &[]);
    save(&mut table, "v10", 2, &["v9"]);
    save(&mut table, "final", 3, &["v9", "v10"]);
    for (hint, rows) in [
        ("10", "2"),
        (" 9\r\n", "2"),
        ("v9.metadata.json", "2"),
        ("final", "3"),
        ("final.metadata.json\n", "3"),
    ] {
        lake.write_bytes("t/metadata/version-hint.text", hint.as_bytes());
        check_once(&lake, &[(COUNT, rows)]).await;
    }
    lake.write_bytes("t/metadata/version-hint.text", b"11");
    assert_mentions(refusal(&lake, COUNT).await, "names the version '11'");
    let one = format!(
        "SELECT count(id) FROM '{}/t/metadata/v9.metadata.json'",
        lake.root()
    );
    check_once(&lake, &[(one.as_str(), "1")]).await;
}

#[tokio::test]
async fn metadata_may_be_compressed() {
    let lake = Lake::new();
    let mut table = unsaved(&lake).await;
    for (name, rows) in [
        ("00001-a.gz.metadata.json", 1),
        ("00002-b.metadata.json.gz", 2),
    ] {
        table.metadata["current-snapshot-id"] = json!(100 + rows);
        let mut encoder = GzEncoder::new(vec![], Compression::fast());
        encoder
            .write_all(table.metadata.to_string().as_bytes())
            .unwrap();
        lake.write_bytes(&format!("t/metadata/{name}"), &encoder.finish().unwrap());
        check_once(&lake, &[(COUNT, rows.to_string().as_str())]).await;
    }
}

#[tokio::test]
async fn an_ambiguous_folder_names_its_candidates() {
    let lake = Lake::new();
    let mut table = unsaved(&lake).await;
    save(&mut table, "v1", 1, &[]);
    save(&mut table, "00001-a", 2, &[]);
    let both = "00001-a.metadata.json or v1.metadata.json";
    assert_mentions(refusal(&lake, COUNT).await, both);
    // A catalog has taken the table over.
    save(&mut table, "00001-a", 2, &["v1"]);
    check_once(&lake, &[(COUNT, "2")]).await;
    // One of two writers lost, and left its file.
    save(&mut table, "00001-b", 2, &["v1"]);
    let both = "00001-a.metadata.json or 00001-b.metadata.json";
    assert_mentions(refusal(&lake, COUNT).await, both);
    save(&mut table, "00002-c", 3, &["v1", "00001-a"]);
    check_once(&lake, &[(COUNT, "3")]).await;
    // It was dropped without its files, and made again.
    table.metadata["table-uuid"] = json!("00000000-03fe-4693-9a96-a0705ddf69c1");
    save(&mut table, "00000-d", 1, &[]);
    assert_mentions(refusal(&lake, COUNT).await, "belong to different tables");
}

#[tokio::test]
async fn a_warm_query_asks_little_and_sees_each_commit() {
    for stems in [["v8", "v9", "v10"], ["00008-a", "00009-b", "00010-c"]] {
        let lake = Lake::new();
        let mut table = unsaved(&lake).await;
        let (session, bucket) = (open(lake.pool()).await, Arc::new(InMemory::new()));
        let url = "s3://bucket".parse().unwrap();
        session
            .context()
            .register_object_store(&url, bucket.clone());
        let count = "SELECT count(*) FROM 's3://bucket/t'";
        for (position, stem) in stems.into_iter().enumerate() {
            save(&mut table, stem, position as i64 + 1, &stems[..position]);
            for file in lake.files() {
                let bytes = fs::read(lake.path(&file)).unwrap();
                let key = object_store::path::Path::from(file);
                if bucket.head(&key).await.is_err() {
                    bucket.put(&key, bytes.into()).await.unwrap();
                }
            }
            let rows = (position + 1).to_string();
            expect(&session, count, &[&rows]).await;
            session.flush_cache().await;
            let warm = expect(&session, count, &[&rows]).await;
            assert!((1..=3).contains(&warm.storage_requests), "{warm:?}");
        }
    }
}

#[tokio::test]
async fn a_table_that_is_made_again_with_the_same_paths_is_not_served_from_the_cache() {
    let lake = Lake::new();
    let session = open(lake.caching()).await;
    for (uuid, row) in [("a", "1|x"), ("bb", "2|y")] {
        let mut table = Table::new(&lake, &plain_columns());
        table.metadata["table-uuid"] = json!(uuid);
        let (id, name) = row.split_once('|').unwrap();
        let file = File::values(&lake, "a", &format!("({id}, '{name}')")).await;
        table.commit(&[file]).await;
        for _ in 0..2 {
            expect(&session, "SELECT * FROM t", &[row]).await;
            session.flush_cache().await;
        }
    }
}

#[tokio::test]
async fn a_moved_table_is_read_where_its_files_are() {
    let (lake, elsewhere) = (Lake::new(), Lake::new());
    let mut table = Table::new(&lake, &plain_columns());
    let data = File::values(&lake, "a", "(1, 'a'), (2, 'b')").await;
    table
        .commit(&[data, File::positions(&lake, "d", &[("a", 0)]).await])
        .await;
    fs::create_dir(elsewhere.path("t")).unwrap();
    for folder in ["t/metadata", "t/data"] {
        fs::rename(lake.path(folder), elsewhere.path(folder)).unwrap();
        check_once(&elsewhere, &[("SELECT id FROM t", "2")]).await;
    }
}

#[tokio::test]
async fn a_confined_session_follows_no_path_outside_its_data() {
    let (lake, outside) = (Lake::new(), Lake::new());
    let mut table = Table::new(&lake, &plain_columns());
    let data = File::values(&outside, "a", "(1, 'secret')").await;
    table.commit(&[data]).await;
    check_once(&lake, &[("SELECT name FROM t", "secret")]).await;
    let confined = open(lake.uncached().confined_to([])).await;
    assert_mentions(failure(&confined, COUNT).await, &path(&outside, "a"));

    table.manifests.clear();
    table
        .commit(&[File::values(&lake, "b", "(2, 'b')").await])
        .await;
    expect(&confined, COUNT, &["1"]).await;
    let mut vector = File::vector(&outside, "v", "b", &[0]);
    vector.entry.referenced_data_file(Some(path(&lake, "b")));
    table.commit(&[vector]).await;
    assert_mentions(
        failure(&confined, "SELECT id FROM t").await,
        &path(&outside, "v"),
    );
}

#[tokio::test]
async fn an_insert_needs_the_catalog() {
    let lake = Lake::new();
    Table::new(&lake, &plain_columns()).save();
    let insert = format!("INSERT INTO '{}/t' VALUES (1, 'a')", lake.root());
    let refused = failure(&open(without_cache()).await, &insert).await;
    assert_mentions(refused, "attach the catalog");
}
