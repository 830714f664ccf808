//! `CACHE TABLE name AS`, whose only copy is in the pool.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::lake::{Lake, MIB};
use crate::query::{assert_mentions, expect, failure, open, rows};

#[tokio::test]
async fn a_result_survives_a_restart_and_a_clear() {
    let lake = Lake::with_events().await;
    let session = open(lake.caching()).await;
    rows(
        &session,
        "CACHE TABLE kept AS SELECT id, kind FROM events WHERE kind > 0",
    )
    .await;
    rows(
        &session,
        "CACHE TABLE nothing AS SELECT id FROM events WHERE id < 0",
    )
    .await;
    assert_mentions(
        failure(&session, "CACHE TABLE events AS SELECT 1").await,
        "already exists",
    );
    drop(session);
    lake.pool().open_cache().unwrap().clear().unwrap();

    let session = open(lake.pool()).await;
    let read = expect(
        &session,
        "SELECT count(id), sum(kind) FROM kept",
        &["199800|99900000"],
    )
    .await;
    assert_eq!(read.storage_bytes, 0);
    expect(&session, "SELECT id FROM nothing", &[]).await;
    rows(&session, "UNCACHE TABLE kept").await;
    assert_mentions(failure(&session, "SELECT * FROM kept").await, "not found");
}

#[tokio::test]
async fn a_result_replaces_itself_without_leaking_room() {
    let lake = Lake::new();
    let session = open(lake.pool().with_cache_size(MIB)).await;
    rows(
        &session,
        "CACHE TABLE state AS SELECT CAST(value AS DOUBLE) AS x FROM range(20000)",
    )
    .await;
    for _ in 0..12 {
        rows(
            &session,
            "CACHE TABLE state AS SELECT x + 1 AS x FROM state",
        )
        .await;
    }
    expect(
        &session,
        "SELECT count(x), min(x) FROM state",
        &["20000|12.0"],
    )
    .await;
}

#[tokio::test]
async fn a_failed_replacement_keeps_the_old_result() {
    let lake = Lake::new();
    let session = open(lake.pool().with_cache_size(MIB)).await;
    rows(&session, "CACHE TABLE kept AS SELECT 7 AS x").await;
    let pinned = "SELECT sum(pinned_bytes) FROM system.cache";
    let before = rows(&session, pinned).await;
    for (query, cause) in [
        ("SELECT value AS x FROM range(2000000)", "cannot keep kept"),
        (
            "SELECT 1 / (150000 - value) AS x FROM range(200000)",
            "zero",
        ),
    ] {
        assert_mentions(
            failure(&session, &format!("CACHE TABLE kept AS {query}")).await,
            cause,
        );
        expect(&session, "SELECT x FROM kept", &["7"]).await;
        assert_eq!(rows(&session, pinned).await, before);
    }
}

#[tokio::test]
async fn a_damaged_result_is_an_error_until_it_is_made_again() {
    let lake = Lake::new();
    let settings = lake.pool().with_cache_size(MIB);
    let make = "CACHE TABLE kept AS SELECT 'the only ' || 'copy' AS s";
    rows(&open(settings.clone()).await, make).await;
    let pool = fs::read(lake.pool_file()).unwrap();
    let at = pool
        .windows(13)
        .position(|bytes| bytes == b"the only copy")
        .unwrap();
    let file = File::options().write(true).open(lake.pool_file()).unwrap();
    file.write_all_at(b"T", at as u64).unwrap();

    let session = open(settings).await;
    assert_mentions(
        failure(&session, "SELECT s FROM kept").await,
        "kept cannot be read",
    );
    rows(&session, make).await;
    expect(&session, "SELECT s FROM kept", &["the only copy"]).await;
}

/// A pool from the first release. A later format gets a fixture of its own beside this one.
const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/engine/fixtures/result-1.pool.gz"
);

async fn assert_fixture_opens() {
    let (lake, mut pool) = (Lake::new(), vec![]);
    GzDecoder::new(File::open(FIXTURE).unwrap())
        .read_to_end(&mut pool)
        .unwrap();
    fs::create_dir(lake.cache_dir()).unwrap();
    fs::write(lake.pool_file(), pool).unwrap();
    let session = open(lake.pool().with_cache_size(MIB)).await;
    let some = [
        "1000|NULL|the text of row 0|0.0|{n: 0, list: [0, NULL]}",
        "1001|odd|the text of row 1|0.25|{n: 1, list: [1, NULL]}",
        "1098|even|the text of row 98|24.5|{n: 98, list: [98, NULL]}",
    ];
    expect(
        &session,
        "SELECT * FROM kept WHERE narrow IN (1000, 1001, 1098) ORDER BY 1",
        &some,
    )
    .await;
    expect(
        &session,
        "SELECT count(*), count(coded), sum(narrow) FROM kept",
        &["100|80|104950"],
    )
    .await;
}

#[tokio::test]
async fn a_result_that_an_earlier_release_kept_still_opens() {
    // Only a new format needs a new fixture, and the old one then stays beside it.
    if std::env::var_os("NEARSIDE_WRITE_FIXTURE").is_some() {
        write_the_fixture().await;
    }
    assert_fixture_opens().await;
}

async fn write_the_fixture() {
    let lake = Lake::new();
    // One column for each form of the encoding.
    let make = "CACHE TABLE kept AS SELECT value + 1000 AS narrow, \
        arrow_cast(CASE WHEN value % 5 = 0 THEN NULL WHEN value % 2 = 0 THEN 'even' ELSE 'odd' END, 'Utf8View') AS coded, \
        arrow_cast('the text of row ' || value, 'Utf8View') AS text, value / 4.0 AS fixed, \
        {n: value, list: [value, NULL]} AS nested FROM range(100)";
    rows(&open(lake.pool().with_cache_size(MIB)).await, make).await;
    let mut fixture = GzEncoder::new(File::create(FIXTURE).unwrap(), Compression::best());
    fixture
        .write_all(&fs::read(lake.pool_file()).unwrap())
        .unwrap();
    fixture.finish().unwrap();
}
