//! What the chunk cache takes in, and how SQL controls it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::lake::{Lake, MIB, groups_of, url_of};
use crate::query::{assert_mentions, expect, failure, open, rows};

const CACHED_COLUMNS: &str = "SELECT column_name, entries FROM system.cache \
    WHERE table_name = 'events' AND entries > 0 AND column_name <> '(metadata)' ORDER BY 1";

#[tokio::test]
async fn pushed_data_is_cached_once_it_is_asked_for_again() {
    let lake = Lake::with_events().await;
    let node = lake.node().await;
    // Each pass is a new session, as with one process for each query.
    let pass = async || {
        let session = open(lake.pool().with_data(url_of(&node))).await;
        let read = expect(
            &session,
            "SELECT count(noise) FROM events WHERE kind = 7",
            &["200"],
        )
        .await;
        session.flush_cache().await;
        (read, rows(&session, CACHED_COLUMNS).await)
    };
    let (first, cached) = pass().await;
    assert_eq!((first.pushed_row_groups, cached.len()), (10, 0));
    assert_eq!(pass().await.1, ["kind|10", "noise|10"]);
    let (third, _) = pass().await;
    assert_eq!((third.storage_bytes, third.pushed_row_groups), (0, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_misses_fetch_once() {
    let lake = Lake::with_events().await;
    let sql = "SELECT sum(length(noise)) FROM events";
    let alone = expect(&open(lake.uncached()).await, sql, &["6400000"]).await;
    let session = open(lake.caching()).await;
    rows(&session, "SELECT count(*) FROM events").await;
    join_all((0..6).map(|_| expect(&session, sql, &["6400000"]))).await;
    assert_eq!(session.statistics().storage_bytes, alone.storage_bytes);
}

#[tokio::test]
async fn cache_table_loads_and_uncache_table_frees() {
    let lake = Lake::with_events().await;
    let session = open(lake.caching()).await;
    let sum = "SELECT sum(kind) FROM events";
    rows(&session, "CACHE TABLE events (kind)").await;
    expect(&session, CACHED_COLUMNS, &["kind|10"]).await;
    assert_eq!(expect(&session, sum, &["99900000"]).await.storage_bytes, 0);
    session.flush_cache().await;
    let counters = "SELECT hits, misses, evictions, bytes > 400000 FROM system.cache WHERE column_name = 'kind'";
    expect(&session, counters, &["10|10|0|true"]).await;

    rows(&session, "cache table EVENTS;").await;
    expect(&session, CACHED_COLUMNS, &["id|10", "kind|10", "noise|10"]).await;
    rows(&session, "UNCACHE TABLE events").await;
    expect(&session, CACHED_COLUMNS, &[]).await;
    assert!(expect(&session, sum, &["99900000"]).await.storage_bytes > 0);

    assert_mentions(
        failure(&session, "CACHE TABLE events (absent)").await,
        "no column absent",
    );
    assert_mentions(failure(&session, "UNCACHE TABLE absent").await, "not found");
    expect(&session, "UNCACHE TABLE IF EXISTS absent", &["absent|0"]).await;
    assert_mentions(
        failure(&open(lake.uncached()).await, "CACHE TABLE events").await,
        "no cache",
    );
}

#[tokio::test]
async fn a_pool_smaller_than_the_table_gives_right_answers() {
    let lake = Lake::with_events().await;
    let session = open(lake.caching().with_cache_size(MIB)).await;
    for _ in 0..3 {
        expect(
            &session,
            "SELECT sum(length(noise) + kind) FROM events",
            &["106300000"],
        )
        .await;
        session.flush_cache().await;
    }
}

#[tokio::test]
async fn a_damaged_pool_gives_right_answers() {
    let (lake, mut random) = (Lake::new(), StdRng::seed_from_u64(1));
    let table = "SELECT value AS id, 'word ' || value AS s FROM range(30000)";
    lake.create_with("t.parquet", table, groups_of(3000)).await;
    let settings = lake.caching().with_cache_size(MIB);
    let mut read_again = 0;
    for _ in 0..20 {
        let session = open(settings.clone()).await;
        let sql = "SELECT sum(id), sum(CAST(substr(s, 6) AS INT)) FROM t";
        let read = expect(&session, sql, &["449985000|449985000"]).await;
        read_again += usize::from(read.storage_bytes > 0 && read.cache_bytes > 0);
        session.flush_cache().await;
        drop(session);
        let pool = File::options().write(true).open(lake.pool_file()).unwrap();
        for _ in 0..20 {
            let noise: [u8; 16] = random.random();
            pool.write_all_at(&noise, random.random_range(0..MIB - 16))
                .unwrap();
        }
    }
    assert!(read_again >= 10, "{read_again}");
}
