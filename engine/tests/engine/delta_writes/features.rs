//! A table's features are honoured, or refused by name if it uses them.

use std::fs::File;

use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use serde_json::{Value, json};

use super::table::{FIRST_TIME, Table, column, legacy};

fn with_writer_features(features: &[&str]) -> Value {
    json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": features})
}

#[tokio::test]
async fn mapped_columns_are_stored_by_their_physical_names_and_ids() {
    let mapped = |name: &str, data_type: Value, id: u32| {
        let metadata = json!({
            "delta.columnMapping.id": id,
            "delta.columnMapping.physicalName": format!("col-{id}"),
        });
        column(name, data_type, metadata)
    };
    let inner = json!({"type": "struct", "fields": [mapped("x", json!("long"), 4)]});
    let columns = [
        mapped("k", json!("string"), 1),
        mapped("n", json!("long"), 2),
        mapped("s", inner, 3),
    ];
    for mode in ["name", "id"] {
        let configuration =
            json!({"delta.columnMapping.mode": mode, "delta.columnMapping.maxColumnId": "4"});
        let more = json!({"configuration": configuration, "partitionColumns": ["k"]});
        let table = Table::declared(legacy(2, 5), &columns, more).await;
        table
            .run("INSERT INTO @ VALUES ('a', 1, named_struct('x', 2))")
            .await;
        table.expect("SELECT * FROM @", &["a|1|{x: 2}"]).await;

        let add = &table.actions(1, "add")[0];
        assert_eq!(add["partitionValues"], json!({"col-1": "a"}));
        assert_eq!(table.statistics(1)["maxValues"], json!({"col-2": 1}));
        let file = File::open(table.lake.path("t").join(add["path"].as_str().unwrap())).unwrap();
        let footer = ParquetMetaDataReader::new()
            .parse_and_finish(&file)
            .unwrap();
        let leaves = footer.file_metadata().schema_descr().columns().iter();
        let leaves = leaves.map(|it| {
            format!(
                "{} {}",
                it.path().string(),
                it.self_type().get_basic_info().id()
            )
        });
        assert_eq!(leaves.collect::<Vec<_>>(), ["col-2 2", "col-3.col-4 4"]);
    }
}

#[tokio::test]
async fn row_ids_and_commit_times_follow_those_before() {
    let protocol = with_writer_features(&["rowTracking", "domainMetadata", "inCommitTimestamp"]);
    let more = json!({"configuration": {"delta.enableInCommitTimestamps": "true"}});
    let table = Table::declared(protocol, &[column("n", "long", json!({}))], more).await;
    for version in 1..=2 {
        table.run("INSERT INTO @ VALUES (1), (2), (3)").await;
        let add = &table.actions(version, "add")[0];
        assert_eq!(add["baseRowId"], version * 3 - 3);
        assert_eq!(add["defaultRowCommitVersion"], version);
        let mark = json!({"rowIdHighWaterMark": version * 3 - 1}).to_string();
        assert_eq!(
            table.actions(version, "domainMetadata")[0]["configuration"],
            mark
        );
        let info = &table.actions(version, "commitInfo")[0];
        assert_eq!(info["inCommitTimestamp"], FIRST_TIME + version as i64);
    }
}

#[tokio::test]
async fn a_checkpoint_follows_at_the_interval_and_is_enough_to_read_the_table() {
    let more = json!({"configuration": {"delta.checkpointInterval": "2"}});
    let table = Table::declared(legacy(1, 2), &[column("n", "long", json!({}))], more).await;
    let log = table.lake.path("t/_delta_log");
    for n in 1..=2 {
        assert!(!log.join("_last_checkpoint").exists());
        table.run(&format!("INSERT INTO @ VALUES ({n})")).await;
    }
    for version in 0..2 {
        std::fs::remove_file(log.join(format!("{version:020}.json"))).unwrap();
    }
    table.run("INSERT INTO @ VALUES (4)").await;
    table.expect("SELECT sum(n) FROM @", &["7"]).await;
}

#[tokio::test]
async fn features_that_are_only_allowed_are_no_obstacle() {
    let configuration = json!({
        "delta.appendOnly": "true",
        "delta.enableChangeDataFeed": "true",
        "delta.dataSkippingNumIndexedCols": "1",
        // The kernel writes no checkpoint for this protocol.
        "delta.checkpointInterval": "1",
    });
    let columns = ["a", "b"].map(|name| column(name, "long", json!({})));
    let table = Table::declared(
        legacy(1, 4),
        &columns,
        json!({"configuration": configuration}),
    )
    .await;
    table.expect("INSERT INTO @ VALUES (1, 2)", &["1"]).await;
    table.expect("SELECT * FROM @", &["1|2"]).await;
    assert_eq!(table.statistics(1)["minValues"], json!({"a": 1}));
}

#[tokio::test]
async fn features_that_an_append_would_break_are_refused() {
    let invariant = json!({"expression": {"expression": "n > 0"}}).to_string();
    let identity = json!({"delta.identity.start": 1, "delta.identity.step": 1});
    for (feature, metadata, configuration) in [
        (
            "checkConstraints",
            json!({}),
            json!({"delta.constraints.positive": "n > 0"}),
        ),
        (
            "invariants",
            json!({"delta.invariants": invariant}),
            json!({}),
        ),
        (
            "generatedColumns",
            json!({"delta.generationExpression": "1"}),
            json!({}),
        ),
        ("identityColumns", identity, json!({})),
        (
            "allowColumnDefaults",
            json!({"CURRENT_DEFAULT": "1"}),
            json!({}),
        ),
        (
            "icebergCompatV1",
            json!({}),
            json!({"delta.enableIcebergCompatV1": "true"}),
        ),
        ("somethingNew", json!({}), json!({})),
    ] {
        let (columns, more) = (
            [column("n", "long", metadata)],
            json!({"configuration": configuration}),
        );
        let table = Table::declared(with_writer_features(&[feature]), &columns, more).await;
        table.refuses("INSERT INTO @ VALUES (1)", feature).await;
    }
}
