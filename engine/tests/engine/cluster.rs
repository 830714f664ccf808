//! Queries on workers in this process.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use nearside::{ErrorKind, Pushdown, Security};
use object_store::local::LocalFileSystem;

use crate::lake::{Lake, MIB, Workers, groups_of, url_of, without_cache};
use crate::query::{assert_mentions, expect, explain, failure, figure, open, rows};

const BY_KIND: &str =
    "SELECT count(*), sum(n) FROM (SELECT kind, count(noise) AS n FROM events GROUP BY kind)";

async fn plain(count: usize) -> Workers {
    Workers::start(count, |_| without_cache()).await
}

#[tokio::test]
async fn a_small_query_stays_here_and_needs_no_worker() {
    let (lake, workers) = (Lake::with_events().await, plain(1).await);
    let address = workers.0[0].address().to_string();
    drop(workers);
    let session = open(lake.uncached().with_workers([&address])).await;
    assert_eq!(
        expect(&session, BY_KIND, &["1000|200000"])
            .await
            .shuffle_bytes,
        0
    );
    assert_mentions(
        explain(&session, BY_KIND).await,
        "fewer than nearside.min_distributed_bytes",
    );

    rows(&session, "SET nearside.min_distributed_bytes = 1000").await;
    let error = failure(&session, BY_KIND).await;
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
    assert_mentions(
        error,
        &format!("no worker can run the query: the worker {address}"),
    );
}

#[tokio::test]
async fn one_worker_or_a_name_for_it_does_the_work() {
    let (lake, workers) = (Lake::with_events().await, plain(1).await);
    let port = workers.0[0].address().port();
    let session = workers
        .session(lake.uncached().with_workers([format!("localhost:{port}")]))
        .await;
    let read = expect(&session, BY_KIND, &["1000|200000"]).await;
    assert!(
        read.shuffle_bytes > 0 && read.storage_bytes > 3_000_000,
        "{read:?}"
    );
    assert_mentions(explain(&session, BY_KIND).await, "tasks=2");
}

#[tokio::test]
async fn the_caches_add_up_whatever_a_query_prunes() {
    let (lake, caches) = (Lake::with_events().await, [(); 3].map(|()| Lake::new()));
    let workers = Workers::start(3, |number| caches[number].pool()).await;
    let session = workers.session(lake.uncached()).await;
    let all = "SELECT count(noise), sum(id) FROM events WHERE noise <> ''";
    expect(&session, all, &["200000|19999900000"]).await;
    for worker in &workers.0 {
        worker.flush_cache().await;
    }
    let held = caches
        .each_ref()
        .map(|cache| cache.pool().open_cache().unwrap().status().unwrap().used);
    assert!(
        held.iter().all(|&bytes| bytes > MIB && bytes < 5 * MIB),
        "{held:?}"
    );
    for (sql, answer) in [
        (all, "200000|19999900000"),
        (
            "SELECT count(noise) FROM events WHERE id >= 130000 AND noise <> ''",
            "70000",
        ),
    ] {
        let read = expect(&session, sql, &[answer]).await;
        assert!(read.cache_bytes > 100 * read.storage_bytes, "{read:?}");
    }
}

#[tokio::test]
async fn key_filters_cross_stages_and_reach_a_storage_node() {
    let (lake, workers) = (Lake::with_events().await, plain(3).await);
    let wanted =
        "SELECT value * 200 AS id, md5(CAST(value * 200 AS VARCHAR)) AS noise FROM range(1000)";
    lake.create_with("wanted.parquet", wanted, groups_of(100))
        .await;
    let node = lake.node().await;
    let beside = lake
        .uncached()
        .with_ndp(lake.root(), node.address().to_string());
    for settings in [without_cache().with_data(url_of(&node)), beside] {
        let session = workers
            .session(settings.with_pushdown(Pushdown::Always))
            .await;
        for key in ["id", "noise"] {
            // The scan is a stage below the join, and the keys come from three tasks.
            let sql = format!(
                "SELECT count(*), sum(total) FROM wanted JOIN (SELECT {key}, sum(id) AS total FROM events GROUP BY 1) USING ({key})"
            );
            let read = expect(&session, &sql, &["1000|99900000"]).await;
            assert!(read.pushed_row_groups >= 10, "{read:?}");
            assert!(
                read.shuffle_bytes < 600_000 && read.storage_bytes < 600_000,
                "{key}: {read:?}"
            );
        }
        let reduced = "SELECT count(*), max(length(noise)) FROM events WHERE kind < 500";
        let read = expect(&session, reduced, &["100000|32"]).await;
        assert!(
            read.pushed_row_groups >= 10 && read.storage_bytes < 200_000,
            "{read:?}"
        );
    }
}

#[tokio::test]
async fn explain_shows_the_stages_and_what_each_did() {
    let (lake, workers) = (Lake::with_events().await, plain(2).await);
    let session = workers.session(lake.uncached()).await;
    let plan = explain(&session, BY_KIND).await;
    for part in ["NetworkShuffleExec", "WorkerScanExec", "Stage 1"] {
        assert_mentions(&plan, part);
    }
    let analyzed = explain(&session, &format!("ANALYZE {BY_KIND}")).await;
    assert_mentions(&analyzed, "row_groups_read=");
    assert!(figure(&analyzed, "tcp_bytes=") > 0.0);
    assert_eq!(figure(&analyzed, "rdma_bytes="), 0.0);
}

#[tokio::test]
async fn workers_take_fast_paths_unless_the_session_turns_them_off() {
    let (lake, workers) = (Lake::with_events().await, plain(2).await);
    let session = workers.session(lake.uncached()).await;
    for is_on in [true, false] {
        rows(&session, &format!("SET nearside.fast_paths = {is_on}")).await;
        let analyzed = explain(&session, &format!("ANALYZE {BY_KIND}")).await;
        assert_eq!(analyzed.contains("partitioned_rows="), is_on, "{analyzed}");
    }
}

#[tokio::test]
async fn scalar_subqueries_limits_and_orders_keep_their_meaning() {
    let (lake, workers) = (Lake::with_events().await, plain(3).await);
    let session = workers.session(lake.uncached()).await;
    for (sql, answer) in [
        (
            "SELECT count(*), (SELECT max(kind) FROM events) FROM events WHERE id > (SELECT avg(id) FROM events)",
            &["100000|999"][..],
        ),
        (
            "SELECT sum(id + (SELECT min(id) FROM events WHERE kind = 7)) FROM events GROUP BY id < 2 ORDER BY 1 LIMIT 1",
            &["3"],
        ),
        (
            "SELECT max(kind + 0), (SELECT nullif(id, 0) FROM events WHERE noise = '') FROM events",
            &["999|NULL"],
        ),
        (
            "SELECT id FROM events ORDER BY kind DESC, id LIMIT 2 OFFSET 1",
            &["1857", "2857"],
        ),
        (
            "SELECT count(noise) FROM (SELECT * FROM events WHERE kind > 0 LIMIT 30000)",
            &["30000"],
        ),
        (
            "SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY id) AS n FROM events)",
            &["200000"],
        ),
        (
            "SELECT sum(n) FROM (SELECT rank() OVER (PARTITION BY kind ORDER BY id) AS n FROM events)",
            &["20100000"],
        ),
        (
            "SELECT sum(k) FROM (SELECT kind AS k FROM events UNION ALL SELECT 5)",
            &["99900005"],
        ),
        (
            "SELECT count(*) FROM events JOIN (VALUES (1), (2)) v(k) ON kind = k",
            &["400"],
        ),
        (
            "SELECT count(DISTINCT s.id) FROM (SELECT id FROM events LIMIT 10) s CROSS JOIN events e WHERE e.kind < 50",
            &["10"],
        ),
    ] {
        let read = expect(&session, sql, answer).await;
        assert!(
            read.shuffle_bytes > 0 || sql.contains("UNION"),
            "{sql}: {}",
            explain(&session, sql).await
        );
    }
    let error = failure(
        &session,
        "SELECT count(*) FROM events WHERE id = (SELECT id FROM events WHERE kind = 1)",
    )
    .await;
    assert_mentions(error, "more than one row");
    let error = failure(&session, "SELECT sum(1 / (id - 150000)) FROM events").await;
    assert_eq!(error.to_string(), "division by zero");
}

#[tokio::test]
async fn what_workers_lack_keeps_a_query_here() {
    let (lake, workers) = (Lake::with_events().await, plain(2).await);
    let session = workers.session(lake.uncached()).await;
    let same = Arc::new(|arguments: &[ColumnarValue]| Ok(arguments[0].clone()));
    let not_abs = create_udf(
        "abs",
        vec![DataType::Int64],
        DataType::Int64,
        Volatility::Immutable,
        same,
    );
    session.context().register_udf(not_abs);
    for (sql, answer, reason) in [
        (
            "SELECT min(abs(0 - id)) FROM events",
            "-199999",
            "function abs",
        ),
        (
            "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 2) \
             SELECT count(*) FROM events JOIN r ON kind = n",
            "400",
            "no recursive query",
        ),
    ] {
        assert_eq!(expect(&session, sql, &[answer]).await.shuffle_bytes, 0);
        assert_mentions(explain(&session, sql).await, reason);
    }
}

#[tokio::test]
async fn a_store_that_a_program_registered_is_read_here_whatever_its_url() {
    let (lake, workers) = (Lake::with_events().await, plain(2).await);
    let session = workers.session(lake.uncached()).await;
    let store = LocalFileSystem::new_with_prefix(lake.path("")).unwrap();
    // If a worker did open the URL, it would reach only a server of this test.
    let url = format!("http://{}", workers.0[0].address());
    let context = session.context();
    context.register_object_store(&url.parse().unwrap(), Arc::new(store));
    let table =
        format!("CREATE EXTERNAL TABLE own STORED AS PARQUET LOCATION '{url}/events.parquet'");
    rows(&session, &table).await;
    let sql = BY_KIND.replace("events", "own");
    let read = expect(&session, &sql, &["1000|200000"]).await;
    assert_eq!(read.shuffle_bytes, 0);
    assert_mentions(
        explain(&session, &sql).await,
        "a store that a program registered",
    );
}

#[tokio::test]
async fn the_workers_rows_are_written_once_and_in_order() {
    let (lake, workers) = (Lake::with_events().await, plain(3).await);
    let session = workers.session(lake.uncached()).await;
    let copy = format!(
        "COPY (SELECT id FROM events WHERE kind = 0 ORDER BY id DESC) TO '{}'",
        lake.path("copy.parquet").display()
    );
    assert!(expect(&session, &copy, &["200"]).await.shuffle_bytes > 0);
    let reader = open(lake.uncached().with_threads(1)).await;
    expect(
        &reader,
        "SELECT id FROM copy LIMIT 2",
        &["199000", "198000"],
    )
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_sort_larger_than_memory_completes_with_and_without_a_spool() {
    let lake = Lake::with_events().await;
    for spools in [false, true] {
        let settings = |_| match without_cache().with_memory_limit(24 * MIB) {
            limited if spools => limited.with_spool_dir(lake.cache_dir()),
            limited => limited,
        };
        let workers = Workers::start(2, settings).await;
        let session = workers.session(lake.uncached()).await;
        for setting in ["batch_size = 512", "sort_spill_reservation_bytes = 2000000"] {
            rows(&session, &format!("SET datafusion.execution.{setting}")).await;
        }
        let sorted = "SELECT id, lag(id) OVER (ORDER BY id DESC) - id AS step, length(wide) AS bytes \
            FROM (SELECT id, repeat(noise, 20) AS wide FROM events)";
        let sql = format!("SELECT min(step), max(step), sum(bytes) FROM ({sorted})");
        assert!(
            expect(&session, &sql, &["1|1|128000000"])
                .await
                .shuffle_bytes
                > 60 * MIB
        );
    }
}

#[tokio::test]
async fn a_secured_worker_needs_the_token_and_tls() {
    let lake = Lake::with_events().await;
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) = (
        made.cert.pem().into_bytes(),
        made.signing_key.serialize_pem(),
    );
    let client = |token: &str| {
        Security::default()
            .with_token(token.to_owned())
            .with_authority(certificate.clone())
    };
    let server = client("sesame").with_identity(certificate.clone(), key.into());
    let workers = Workers::start(2, |_| without_cache().with_security(server.clone())).await;
    let trusted = workers
        .session(lake.uncached().with_security(client("sesame")))
        .await;
    assert!(
        expect(&trusted, BY_KIND, &["1000|200000"])
            .await
            .shuffle_bytes
            > 0
    );
    let error = failure(
        &workers
            .session(lake.uncached().with_security(client("other")))
            .await,
        BY_KIND,
    )
    .await;
    assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
    assert_mentions(error, "the token is wrong");
}

#[tokio::test]
async fn a_confined_session_names_no_file_outside_its_data() {
    let (lake, workers) = (Lake::new(), plain(2).await);
    lake.create_column("root/t/a", "x", "1").await;
    lake.create_column("private/secret", "x", "100").await;
    std::os::unix::fs::symlink(
        lake.path("private/secret.parquet"),
        lake.path("root/t/link.parquet"),
    )
    .unwrap();
    let settings = lake.pool().with_data(format!("{}/root", lake.root()));
    // A shell puts the linked file's footer and column in the pool.
    let shell = open(settings.clone()).await;
    expect(&shell, "SELECT sum(x) FROM t", &["101"]).await;
    shell.flush_cache().await;
    let confined = settings.confined_to([]);
    for session in [
        open(confined.clone()).await,
        workers.session(confined).await,
    ] {
        expect(&session, "SELECT sum(x) FROM t", &["1"]).await;
    }
}
