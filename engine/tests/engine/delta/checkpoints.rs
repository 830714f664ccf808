//! Every kind of checkpoint, with the commits before it cleaned up.

use serde_json::{Value, json};

use super::log::{
    add, checkpoint, commit, number, numbers, remove, sidecar, with, write_json, write_parquet,
};
use crate::lake::Lake;
use crate::query::{expect, open};

const UUID: &str = "3a0d65cd-4056-49b8-937b-95f9e3ee90e5";

/// Has `write` put the files 1 and 2 into a checkpoint of version 5. Version 6 replaces 1 with 3.
async fn check(write: impl Fn(&Lake, [Value; 2])) {
    let lake = Lake::new();
    let (one, two) = (number(&lake, 1).await, number(&lake, 2).await);
    write(&lake, [one.clone(), two]);
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT n FROM t ORDER BY n", &["1", "2"]).await;
    commit(&lake, 6, &[remove(&one), number(&lake, 3).await]);
    expect(&session, "SELECT n FROM t ORDER BY n", &["2", "3"]).await;
    let fresh = open(lake.uncached()).await;
    expect(&fresh, "SELECT n FROM t ORDER BY n", &["2", "3"]).await;
}

#[tokio::test]
async fn a_checkpoint_of_one_file() {
    check(|lake, files| {
        checkpoint(lake, 5, &[numbers(&[]), files].concat());
        write_json(
            lake,
            "_last_checkpoint",
            &[json!({"version": 5, "size": 4})],
        );
    })
    .await;
}

#[tokio::test]
async fn a_checkpoint_in_parts_counts_only_when_it_is_whole() {
    check(|lake, [one, two]| {
        let name = |version: u64, part: u32| {
            format!("{version:020}.checkpoint.{part:010}.0000000002.parquet")
        };
        let [protocol, metadata] = numbers(&[]);
        write_parquet(lake, &name(5, 1), &[protocol.clone(), one]);
        write_parquet(lake, &name(5, 2), &[metadata.clone(), two]);
        write_parquet(lake, &name(6, 1), &[protocol, metadata]);
    })
    .await;
}

#[tokio::test]
async fn a_version_2_checkpoint_has_its_files_in_sidecars() {
    for format in ["json", "parquet"] {
        check(|lake, [one, two]| {
            let mut actions = numbers(&["v2Checkpoint"]).to_vec();
            actions.push(json!({"checkpointMetadata": {"version": 5}}));
            let size = write_parquet(lake, "_sidecars/a.parquet", &[one]);
            actions.push(sidecar("a.parquet", size));
            let size = write_parquet(lake, "_sidecars/b c.parquet", &[two]);
            let absolute = format!(
                "file://{}/t/_delta_log/_sidecars/b%20c.parquet",
                lake.root()
            );
            actions.push(sidecar(&absolute, size));
            let name = format!("{:020}.checkpoint.{UUID}.{format}", 5);
            if format == "json" {
                write_json(lake, &name, &actions);
            } else {
                write_parquet(lake, &name, &actions);
            }
        })
        .await;
    }
}

#[tokio::test]
async fn compacted_commits_count_once() {
    check(|lake, [one, two]| {
        checkpoint(lake, 3, &numbers(&[]));
        let name = format!("{:020}.{:020}.compacted.json", 4, 5);
        write_json(lake, &name, &[one.clone(), two.clone()]);
        commit(lake, 4, &[one]);
        commit(lake, 5, &[two]);
    })
    .await;
}

#[tokio::test]
async fn statistics_that_a_checkpoint_has_only_as_structs_prune() {
    let lake = Lake::new();
    let with_struct = |add: Value, n: i64| {
        let (value, none) = (json!({"n": n}), json!({"n": 0}));
        let stats =
            json!({"numRecords": 1, "minValues": value, "maxValues": value, "nullCount": none});
        with(add, "stats_parsed", stats)
    };
    let [protocol, metadata] = numbers(&[]);
    let settings = json!({
        "delta.checkpoint.writeStatsAsJson": "false",
        "delta.checkpoint.writeStatsAsStruct": "true",
    });
    let actions = [
        protocol,
        with(metadata, "configuration", settings),
        with_struct(number(&lake, 1).await, 1),
        with_struct(add("missing.parquet", 500), 2),
    ];
    checkpoint(&lake, 5, &actions);
    let session = open(lake.uncached()).await;
    expect(&session, "SELECT n FROM t WHERE n < 2", &["1"]).await;
}
