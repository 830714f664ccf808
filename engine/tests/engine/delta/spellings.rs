//! A `remove` finds its `add`, however the two spell the path.

use serde_json::json;

use super::log::{add, checkpoint, commit, file, number, numbers, remove, with};
use crate::lake::Lake;
use crate::query::{expect, open};

#[tokio::test]
async fn a_file_is_removed_by_any_of_its_spellings() {
    // `@` is the table's folder.
    let spellings = [
        "a b.parquet",
        "a%20b.parquet",
        "./%61%20b.parquet",
        "@/a%20b.parquet",
        "file:@/a%20b.parquet",
        "file://@/a%20b.parquet",
    ];
    for (case, added) in spellings.iter().enumerate() {
        let lake = Lake::new();
        let spelled = |path: &str| path.replace('@', &format!("{}/t", lake.root()));
        let one = file(&lake, "a b.parquet", "SELECT 1 AS n").await;
        let files = [with(one, "path", spelled(added)), number(&lake, 2).await];
        let write = [commit, checkpoint][case % 2];
        write(&lake, 0, &[numbers(&[]), files].concat());
        let warm = open(lake.uncached()).await;
        expect(&warm, "SELECT n FROM t ORDER BY n", &["1", "2"]).await;

        let removed = spelled(spellings[(case + 1) % spellings.len()]);
        commit(&lake, 1, &[remove(&add(&removed, 0))]);
        expect(&warm, "SELECT n FROM t", &["2"]).await;
        expect(&open(lake.uncached()).await, "SELECT n FROM t", &["2"]).await;
    }
}

#[tokio::test]
async fn a_new_checkpoint_does_not_bring_a_removed_file_back() {
    let lake = Lake::new();
    let [protocol, metadata] = numbers(&[]);
    let often = json!({"delta.checkpointInterval": "2"});
    let metadata = with(metadata, "configuration", often);
    commit(&lake, 0, &[protocol, metadata, number(&lake, 1).await]);
    let absolute = format!("file://{}/t/1.parquet", lake.root());
    commit(&lake, 1, &[remove(&add(&absolute, 0))]);
    let session = open(lake.uncached()).await;
    expect(&session, "INSERT INTO t VALUES (2)", &["1"]).await;
    let written = format!("t/_delta_log/{:020}.checkpoint.parquet", 2);
    assert!(lake.path(&written).exists());
    expect(&open(lake.uncached()).await, "SELECT n FROM t", &["2"]).await;
}
