//! Time travel, history, old and odd metadata, and damage.

use std::fs;

use serde_json::json;

use super::table::{File, Table, check_once, column, plain_columns, refusal};
use crate::lake::Lake;
use crate::query::assert_mentions;

const ALL: &str = "SELECT * FROM t";

async fn two_commits(lake: &Lake, format_version: u8) -> Table<'_> {
    let mut table = Table::new(lake, &plain_columns());
    table.metadata["format-version"] = json!(format_version);
    table
        .commit(&[File::values(lake, "a", "(1, 'a')").await])
        .await;
    table
        .commit(&[File::values(lake, "b", "(2, 'b')").await])
        .await;
    table
}

#[tokio::test]
async fn a_tag_has_its_snapshots_columns_and_a_branch_the_current_ones() {
    let lake = Lake::new();
    let mut table = two_commits(&lake, 1).await;
    table.set_columns(&[column(1, "id", "long")]);
    table.metadata["refs"] = json!({
        "audit": {"snapshot-id": 101, "type": "tag"},
        "work": {"snapshot-id": 101, "type": "branch"},
    });
    table.save();
    let cases = [
        (ALL, "1 2"),
        ("SELECT * FROM t VERSION AS OF 102", "1|a 2|b"),
        ("SELECT * FROM t VERSION AS OF 'audit'", "1|a"),
        ("SELECT * FROM t VERSION AS OF 'work'", "1"),
        ("SELECT * FROM t VERSION AS OF 'main'", "1 2"),
    ];
    check_once(&lake, &cases).await;
    for (clause, cause) in [
        ("VERSION AS OF 7", "has no snapshot 7"),
        ("VERSION AS OF 'nope'", "has no branch or tag 'nope'"),
        (
            "TIMESTAMP AS OF '2025-12-31'",
            "its oldest is of 2026-01-01",
        ),
    ] {
        assert_mentions(refusal(&lake, &format!("{ALL} {clause}")).await, cause);
    }
}

#[tokio::test]
async fn a_time_goes_by_the_snapshot_log() {
    let lake = Lake::new();
    let mut table = two_commits(&lake, 2).await;
    // A rollback on 2026-01-03.
    let log = table.metadata["snapshot-log"].as_array_mut().unwrap();
    log.push(json!({"snapshot-id": 101, "timestamp-ms": 1_767_398_400_000i64}));
    table.metadata["current-snapshot-id"] = json!(101);
    table.save();
    let history = "SELECT version, committed_at, parent_version, operation FROM table_history('t')";
    let cases = [
        (
            "SELECT id FROM t TIMESTAMP AS OF '2026-01-01 23:59:59.9999'",
            "1",
        ),
        ("SELECT id FROM t TIMESTAMP AS OF '2026-01-02'", "1 2"),
        ("SELECT id FROM t TIMESTAMP AS OF '2026-01-04'", "1"),
        (
            history,
            "101|2026-01-01T00:00:00Z|NULL|append 102|2026-01-02T00:00:00Z|101|append",
        ),
        (
            "SELECT DISTINCT details FROM table_history('t')",
            r#"{"added-files":"1"}"#,
        ),
    ];
    check_once(&lake, &cases).await;
}

#[tokio::test]
async fn the_oldest_metadata_and_a_table_without_snapshots_are_read() {
    let lake = Lake::new();
    let mut table = two_commits(&lake, 1).await;
    let manifests: Vec<_> = table
        .manifests
        .iter()
        .map(|it| it.manifest_path.clone())
        .collect();
    table.metadata = json!({
        "format-version": 1,
        "location": table.metadata["location"],
        "schema": {"type": "struct", "fields": plain_columns()},
        "partition-spec": [],
        "current-snapshot-id": u64::MAX - 1,
        "snapshots": [{"snapshot-id": u64::MAX - 1, "timestamp-ms": 0, "manifests": manifests}],
    });
    table.save();
    let earlier = "SELECT id FROM t TIMESTAMP AS OF '2000-01-01'";
    check_once(&lake, &[(ALL, "1|a 2|b"), (earlier, "1 2")]).await;
    table.metadata["current-snapshot-id"] = json!(-1);
    table.save();
    check_once(&lake, &[("SELECT count(name) FROM t", "0")]).await;
}

#[tokio::test]
async fn a_damaged_file_is_named() {
    let lake = Lake::new();
    two_commits(&lake, 2).await;
    for name in ["v2.metadata.json", "snap-102.avro", "1-data.avro"] {
        let path = lake.path(&format!("t/metadata/{name}"));
        let whole = fs::read(&path).unwrap();
        for length in [0, whole.len() - 20] {
            fs::write(&path, &whole[..length]).unwrap();
            assert_mentions(refusal(&lake, ALL).await, name);
        }
        fs::write(&path, &whole).unwrap();
    }
    // Without its one block it is a valid Avro file.
    let manifest = fs::read(lake.path("t/metadata/1-data.avro")).unwrap();
    let marker = &manifest[manifest.len() - 16..];
    let header = manifest.windows(16).position(|it| it == marker).unwrap() + 16;
    lake.write_bytes("t/metadata/1-data.avro", &manifest[..header]);
    assert_mentions(refusal(&lake, ALL).await, "it is truncated");
}
