//! Logs that Nearside cannot or must not follow.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::deletes::stored;
use super::log::{
    column, commit, metadata, number, numbers, protocol, sidecar, with, write_json, write_parquet,
};
use crate::lake::Lake;
use crate::query::{assert_mentions, expect, failure, open};

async fn error_of(lake: &Lake) -> String {
    let session = open(lake.uncached()).await;
    let sql = format!("SELECT * FROM '{}/t'", lake.root());
    let error = failure(&session, &sql).await.to_string();
    assert!(
        !error.contains("table://") && !error.contains("kernel"),
        "{error}"
    );
    error
}

/// A version 2 checkpoint whose files are in the sidecar at `path`.
fn with_sidecar(lake: &Lake, path: &str, size: usize) {
    let [protocol, metadata] = numbers(&["v2Checkpoint"]);
    let version = json!({"checkpointMetadata": {"version": 0}});
    let name = format!(
        "{:020}.checkpoint.3a0d65cd-4056-49b8-937b-95f9e3ee90e5.json",
        0
    );
    write_json(
        lake,
        &name,
        &[protocol, metadata, version, sidecar(path, size)],
    );
}

#[tokio::test]
async fn a_feature_that_is_not_implemented_is_refused_by_name() {
    let plain = || metadata(&[column("n", "long")]);
    let managed = with(
        protocol(&["catalogManaged"]),
        "writerFeatures",
        json!(["catalogManaged", "inCommitTimestamp"]),
    );
    let stamped = json!({"delta.enableInCommitTimestamps": "true"});
    let cases: [([Value; 2], &str); 4] = [
        ([protocol(&["teleport"]), plain()], "the feature teleport"),
        (
            [
                json!({"protocol": {"minReaderVersion": 4, "minWriterVersion": 2}}),
                plain(),
            ],
            "reader version 4",
        ),
        (
            [managed, with(plain(), "configuration", stamped)],
            "catalogManaged",
        ),
        (
            [
                protocol(&["variantType", "variantShredding"]),
                metadata(&[column("v", "variant")]),
            ],
            "variantShredding, which the column v",
        ),
    ];
    for (actions, name) in cases {
        let lake = Lake::new();
        commit(&lake, 0, &actions);
        assert_mentions(error_of(&lake).await, name);
    }
}

#[tokio::test]
async fn a_damaged_log_is_an_error() {
    let lake = Lake::new();
    commit(&lake, 0, &numbers(&[]));
    commit(&lake, 2, &[number(&lake, 1).await]);
    assert_mentions(error_of(&lake).await, "version 1 is missing");
    lake.write_bytes(
        &format!("t/_delta_log/{:020}.json", 1),
        b"{\"add\": {\"path\"",
    );
    assert_mentions(error_of(&lake).await, "cannot read the log");
    let checkpoint = format!("t/_delta_log/{:020}.checkpoint.parquet", 2);
    lake.write_bytes(&checkpoint, b"this is no Parquet file");
    assert_mentions(error_of(&lake).await, "a checkpoint is damaged");
}

#[tokio::test]
async fn a_partition_value_of_another_type_is_an_error() {
    let lake = Lake::new();
    let table = metadata(&[column("n", "long"), column("p", "date")]);
    let actions = [
        protocol(&[]),
        with(table, "partitionColumns", json!(["p"])),
        with(
            number(&lake, 1).await,
            "partitionValues",
            json!({"p": "May"}),
        ),
    ];
    commit(&lake, 0, &actions);
    let message = "'May' is not a value of the partition column p";
    assert_mentions(error_of(&lake).await, message);
}

#[tokio::test]
async fn no_path_in_a_log_leads_a_confined_session_outside_its_data() {
    for kind in ["absolute", "relative", "vector", "sidecar"] {
        let (lake, outside) = (Lake::new(), Lake::new());
        let there = format!("file://{}/t", outside.root());
        let mut actions = numbers(&["deletionVectors"]).to_vec();
        let file = number(&lake, 1).await;
        number(&outside, 1).await;
        match kind {
            "absolute" => actions.push(with(file, "path", format!("{there}/1.parquet"))),
            "relative" => {
                fs::copy(lake.path("t/1.parquet"), lake.path("../1.parquet")).unwrap();
                actions.push(with(file, "path", "../../1.parquet"));
            }
            "vector" => {
                let mut bytes = vec![1];
                let vector = stored(&mut bytes, ("p", &format!("{there}/v.bin")), [0]);
                outside.write_bytes("t/v.bin", &bytes);
                actions.extend([with(file, "deletionVector", vector), number(&lake, 2).await]);
            }
            _ => {
                let size = write_parquet(&outside, "s.parquet", &[file]);
                with_sidecar(&lake, &format!("{there}/_delta_log/s.parquet"), size);
            }
        }
        commit(&lake, 0, &actions);
        // The cache then has all that the confined session may not read.
        let free = open(lake.caching()).await;
        expect(&free, "SELECT count(n) FROM t", &["1"]).await;
        free.flush_cache().await;
        drop(free);
        let confined = open(lake.caching().confined_to([])).await;
        assert_mentions(
            failure(&confined, "SELECT n FROM t").await,
            "it is outside the locations",
        );
    }
}

#[tokio::test]
async fn a_presigned_address_is_not_fetched() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let address = server.local_addr().unwrap();
    let lake = Lake::new();
    with_sidecar(
        &lake,
        &format!("http://{address}/s.parquet?X-Amz-Signature=secret"),
        500,
    );
    let error = error_of(&lake).await;
    assert_mentions(&error, "presigned");
    assert!(!error.contains("secret"), "{error}");
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_log_that_lacks_its_beginning_is_an_error() {
    let lake = Lake::new();
    let [protocol, metadata] = numbers(&[]);
    commit(&lake, 3, &[protocol, metadata, number(&lake, 1).await]);
    let message = "the commits before version 3 are missing";
    assert_mentions(error_of(&lake).await, message);

    let hint = json!({"version": 3, "size": 3});
    write_json(&lake, "_last_checkpoint", &[hint]);
    assert_mentions(error_of(&lake).await, "names a checkpoint that is missing");

    let name = format!("{:020}.checkpoint.parquet", 4);
    write_parquet(&lake, &name, &numbers(&[]));
    write_json(&lake, "_last_checkpoint", &[]);
    let session = open(lake.uncached()).await;
    let error = failure(&session, "SELECT n FROM t VERSION AS OF 3").await;
    assert_mentions(error, "the oldest that can be read is 4");
}

#[tokio::test]
async fn a_table_whose_log_is_out_of_reach_is_no_plain_folder() {
    for linked in [
        "t/_delta_log".to_owned(),
        format!("t/_delta_log/{:020}.json", 0),
    ] {
        let (lake, outside) = (Lake::new(), Lake::new());
        commit(&outside, 0, &numbers(&[]));
        number(&lake, 1).await;
        fs::create_dir_all(lake.path(&linked).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(outside.path(&linked), lake.path(&linked)).unwrap();
        let confined = open(lake.uncached().confined_to([])).await;
        let error = failure(&confined, "SELECT n FROM t").await;
        assert_mentions(error, "it is outside the locations");
    }
}
