//! Folders in which a writer's log or markers say which files are the table.

use std::fs;

use datafusion::parquet::file::properties::WriterProperties;
use nearside::Nearside;

use crate::lake::{Lake, parquet, stock_rows, url_of, without_cache};
use crate::query::{assert_mentions, expect, failure, open, rows};

/// A file with the one row `x`, in the format that its name gives.
async fn write(lake: &Lake, name: &str, x: u32) {
    match name.rsplit_once('.') {
        Some((_, "csv")) => lake.write_bytes(name, format!("x\n{x}\n").as_bytes()),
        Some((_, "json")) => lake.write_bytes(name, format!("{{\"x\": {x}}}\n").as_bytes()),
        _ => lake.create(name, &format!("SELECT {x} AS x")).await,
    }
}

fn log(lake: &Lake, name: &str, entries: &[(&str, &str)]) {
    let mut text = "v1".to_owned();
    for (action, path) in entries {
        text += &format!("\n{{\"path\":\"{path}\",\"size\":9,\"action\":\"{action}\"}}");
    }
    lake.write_bytes(name, text.as_bytes());
}

fn sum_of(lake: &Lake, location: &str) -> String {
    format!("SELECT sum(x) FROM '{}/{location}'", lake.root())
}

async fn check_sums(session: &Nearside, lake: &Lake, sums: &[(&str, &str)]) {
    for &(location, sum) in sums {
        expect(session, &sum_of(lake, location), &[sum]).await;
    }
}

#[tokio::test]
async fn a_streams_log_is_followed() {
    for format in ["parquet", "csv", "json"] {
        let lake = Lake::new();
        for (file, x) in [
            ("k=a b/compacted", 1),
            ("k=a%2Fb/later", 2),
            ("k=é+x/relative", 4),
            ("k=a b/orphan", 100),
            ("k=a%2Fb/compacted", 200),
            ("k=a b/deleted", 400),
            ("k=a b/expired", 800),
        ] {
            write(&lake, &format!("all/t/{file}.{format}"), x).await;
        }
        let uri = |file: &str| format!("s3a://elsewhere/o%20ut/{file}.{format}");
        let (kept, deleted) = (uri("k=a%20b/compacted"), uri("k=a%20b/deleted"));
        let (expired, later) = (uri("k=a%20b/expired"), uri("k=a%252Fb/later"));
        let relative = format!("k=é+x/relative.{format}");
        for (batch, entries) in [
            ("8", [("add", &expired), ("add", &kept)]),
            ("9.compact", [("add", &kept), ("add", &deleted)]),
            ("10", [("add", &later), ("delete", &deleted)]),
            ("11", [("add", &relative), ("delete", &deleted)]),
            (".12.1f.tmp", [("add", &expired), ("add", &deleted)]),
        ] {
            let entries = entries.map(|(action, path)| (action, path.as_str()));
            log(&lake, &format!("all/t/_spark_metadata/{batch}"), &entries);
        }

        let session = open(lake.uncached()).await;
        let sums = [
            ("all/t", "7"),
            ("all", "7"),
            ("all/t/k=a b", "1"),
            ("all/*/k=a*", "3"),
        ];
        check_sums(&session, &lake, &sums).await;
        let orphan = format!("all/t/k=a b/orphan.{format}");
        expect(&session, &sum_of(&lake, &orphan), &["100"]).await;

        let stored = format!("STORED AS {format} LOCATION '{}/all/t/'", lake.root());
        rows(&session, &format!("CREATE EXTERNAL TABLE d {stored}")).await;
        expect(&session, "SELECT sum(x) FROM d WHERE k = 'a/b'", &["2"]).await;
        let insert = failure(&session, "INSERT INTO d VALUES (1, 'new')").await;
        assert_mentions(insert, "a Spark stream");
    }
}

#[tokio::test]
async fn a_streams_log_that_cannot_be_followed_is_refused() {
    let lake = Lake::new();
    for table in ["gap", "lost", "newer", "cut", "begun", "keyed"] {
        write(&lake, &format!("{table}/a.csv"), 1).await;
    }
    let added = [("add", "a.csv")];
    log(&lake, "gap/_spark_metadata/0", &added);
    log(&lake, "gap/_spark_metadata/2", &[]);
    log(&lake, "lost/_spark_metadata/0", &added);
    log(&lake, "lost/_spark_metadata/1", &[("add", "b.csv")]);
    lake.write_bytes("newer/_spark_metadata/0", b"v2");
    lake.write_bytes("cut/_spark_metadata/0", b"v1\n{\"path\":");
    fs::create_dir(lake.path("begun/_spark_metadata")).unwrap();
    log(&lake, "keyed/_spark_metadata/0", &[]);
    let session = open(lake.uncached()).await;
    for (table, cause) in [
        ("gap", "lacks batch 1"),
        ("lost", "b.csv is missing"),
        ("newer", "version 1"),
        ("cut", "cut/_spark_metadata/0"),
        ("begun", "no Parquet files or other data"),
    ] {
        assert_mentions(failure(&session, &sum_of(&lake, table)).await, cause);
    }
    let stored = format!("STORED AS CSV LOCATION '{}/keyed/'", lake.root());
    let create = format!("CREATE EXTERNAL TABLE d (x INT PRIMARY KEY) {stored}");
    rows(&session, &create).await;
    expect(&session, "SELECT count(*) FROM d", &["0"]).await;
}

#[tokio::test]
async fn only_the_files_of_committed_jobs_are_read() {
    for format in ["parquet", "csv"] {
        let lake = Lake::new();
        let name = |job: &str| format!("part-0-tid-{job}.c000.{format}");
        for (job, x) in [
            ("1-vacuumed", 1),
            ("2-replaced", 100),
            ("3-kept", 2),
            ("3-speculative", 200),
            ("4-running", 400),
        ] {
            write(&lake, &format!("t/k=1/{}", name(job)), x).await;
        }
        write(&lake, &format!("t/k=2/{}", name("5-running")), 800).await;
        write(&lake, &format!("t/k=2/other.{format}"), 4).await;
        let (old, new) = (name("2-replaced"), name("3-kept"));
        for (marker, text) in [
            (
                "k=1/_committed_2",
                format!(r#"{{"added":["{old}"],"removed":[]}}"#),
            ),
            (
                "k=1/_committed_3",
                format!(r#"{{"added":["{new}"],"removed":["{old}"]}}"#),
            ),
            (
                "k=1/_committed_vacuum9",
                r#"{"added":[],"removed":["_started_1"]}"#.into(),
            ),
            ("k=1/_started_3", String::new()),
            ("k=1/_started_4", String::new()),
            ("k=2/_started_5", String::new()),
            ("_committed_by.txt", "notes".into()),
        ] {
            lake.write_bytes(&format!("t/{marker}"), text.as_bytes());
        }
        let session = open(lake.uncached()).await;
        let sums = [("t", "7"), ("t/k=1", "3"), ("t/*/part-*", "3")];
        check_sums(&session, &lake, &sums).await;
        expect(&session, "SELECT sum(x) FROM t WHERE k = 2", &["4"]).await;
        lake.write_bytes("t/k=2/_committed_5", b"{\"added\":[");
        assert_mentions(failure(&session, "FROM t").await, "_committed_5");
    }
}

#[tokio::test]
async fn a_listing_that_skips_folders_follows_the_log() {
    let lake = Lake::new();
    let file = parquet(
        &stock_rows("SELECT 1 AS x").await,
        WriterProperties::builder(),
    );
    let names: Vec<String> = (0..260).map(|day| format!("day={day}/b.parquet")).collect();
    for name in &names {
        lake.write_bytes(&format!("t/{name}"), &file);
    }
    for day in [0, 7, 259] {
        lake.write_bytes(&format!("t/day={day}/a.parquet"), b"half");
    }
    let entries: Vec<_> = names.iter().map(|name| ("add", name.as_str())).collect();
    log(&lake, "t/_spark_metadata/0", &entries);
    let session = open(lake.uncached()).await;
    let read = expect(&session, "SELECT sum(x) FROM t WHERE day = 7", &["1"]).await;
    assert!(read.storage_requests < 100, "{read:?}");
    expect(&session, "SELECT sum(x) FROM t", &["260"]).await;
}

#[tokio::test]
async fn every_folder_and_pattern_in_a_table_format_is_refused() {
    let manifest = "metadata/0b1c2d3e-0000-4000-8000-0123456789ab-m0.avro";
    for (sign, folder, format) in [
        ("_delta_log/00000000000000000000.json", "k=1/j=2", "Delta"),
        ("_delta_log/00000000000000000000.json", "3f", "Delta"),
        (".hoodie/hoodie.properties", "2024/01/02", "Hudi"),
        ("2024/.hoodie_partition_metadata", "2024", "Hudi"),
        ("metadata/v2.metadata.json", "data", "Iceberg"),
        (
            "metadata/00001-1f.gz.metadata.json",
            "data/0101/k=1",
            "Iceberg",
        ),
        (manifest, "k=1", "Iceberg"),
        ("_SUCCESS", "k=1/base_0000005_v0000021", "Hive ACID"),
        ("_SUCCESS", "delta_0000006_0000006_0000", "Hive ACID"),
        ("_SUCCESS", "delete_delta_7_7", "Hive ACID"),
    ] {
        let lake = Lake::new();
        lake.write_bytes(&format!("all/t/{sign}"), b"{}");
        let (folder, pattern) = (
            format!("all/t/{folder}"),
            format!("all/t/{folder}/*.parquet"),
        );
        let file = format!("{folder}/a.parquet");
        write(&lake, &file, 1).await;
        write(&lake, "all/u/a.parquet", 2).await;
        let session = open(without_cache()).await;
        for location in [
            "all",
            "all/t",
            folder.as_str(),
            pattern.as_str(),
            "all/**/a*",
        ] {
            assert_mentions(failure(&session, &sum_of(&lake, location)).await, format);
        }
        let stored = format!("STORED AS PARQUET LOCATION '{}/{folder}/'", lake.root());
        let create = format!("CREATE EXTERNAL TABLE d (x INT) {stored}");
        assert_mentions(failure(&session, &create).await, format);
        let sums = [(file.as_str(), "1"), ("all/u", "2"), ("all/u*/a*", "2")];
        check_sums(&session, &lake, &sums).await;
    }
}

#[tokio::test]
async fn an_iceberg_tables_data_folder_is_no_table() {
    let lake = Lake::new();
    write(&lake, "data/a.parquet", 1).await;
    lake.write_bytes("metadata/v2.metadata.json", b"{}");
    let node = lake.node().await;
    for root in [lake.root(), url_of(&node)] {
        let session = open(without_cache().with_data(&root)).await;
        // The root itself is the one table.
        failure(&session, "SELECT x FROM data").await;
        let quoted = format!("SELECT x FROM '{}/data'", root.trim_end_matches('/'));
        assert_mentions(failure(&session, &quoted).await, "Iceberg");
    }
}

#[tokio::test]
async fn ordinary_folders_with_like_names_are_read() {
    let lake = Lake::new();
    let folders = [
        "data",
        "metadata",
        "delta_2024",
        "delta_2024_01",
        "base_tables",
    ];
    for folder in folders
        .iter()
        .chain(&["base_2024", "delta_20240101_20240102"])
    {
        write(&lake, &format!("t/{folder}/a.parquet"), 1).await;
    }
    lake.write_bytes("t/metadata/orders.metadata.json", b"{}");
    lake.write_bytes("t/_backup/_delta_log/0.json", b"{}");
    write(&lake, "t/_backup/a.parquet", 100).await;
    let session = open(without_cache()).await;
    check_sums(&session, &lake, &[("t", "7"), ("t/data", "1")]).await;
}

#[tokio::test]
async fn an_unfinished_writes_files_are_not_read() {
    let lake = Lake::new();
    for (file, x) in [("Y=1/m=1/old", 1), ("Y=1/m=1/new", 100), ("Y=2/m=1/old", 2)] {
        write(&lake, &format!("all/t/{file}.csv"), x).await;
    }
    let text = b"nearside pending write 1\nY=1/m=1/new.csv\nY=3/m=1/absent.csv\n";
    lake.write_bytes("all/t/_nearside_writing_1", text);
    let sums = [
        ("all", "3"),
        ("all/t", "3"),
        ("all/t/Y=1/m=1", "1"),
        ("all/t/Y=1/*/*.csv", "1"),
    ];
    for settings in [lake.uncached(), lake.uncached().confined_to([])] {
        let session = open(settings).await;
        check_sums(&session, &lake, &sums).await;
        expect(&session, "SELECT sum(x) FROM \"all\" WHERE y = 1", &["1"]).await;
    }
}

#[tokio::test]
async fn a_confined_session_learns_nothing_of_the_folders_above() {
    let lake = Lake::new();
    write(&lake, "given/t/a.parquet", 1).await;
    lake.write_bytes("_delta_log/0.json", b"{}");
    let settings = without_cache().with_data(format!("{}/given", lake.root()));
    let session = open(settings.confined_to([])).await;
    expect(&session, "SELECT x FROM t", &["1"]).await;
}

#[tokio::test]
async fn a_link_to_a_partition_of_a_delta_table_is_refused() {
    let lake = Lake::new();
    for table in ["delta", "plain"] {
        write(&lake, &format!("{table}/k=1/a.csv"), 1).await;
        let link = lake.path(&format!("to_{table}"));
        std::os::unix::fs::symlink(lake.path(&format!("{table}/k=1")), link).unwrap();
    }
    lake.write_bytes("delta/_delta_log/0.json", b"{}");
    let session = open(lake.uncached()).await;
    let error = failure(&session, &sum_of(&lake, "to_delta")).await;
    assert_mentions(error, "a Delta table");
    expect(&session, &sum_of(&lake, "to_plain"), &["1"]).await;
}
