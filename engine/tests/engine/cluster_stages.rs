//! What workers are given of a query, and what passes between them.

use nearside::Nearside;

use crate::formats::encode;
use crate::lake::{Lake, MIB, Workers, groups_of, stock_rows, without_cache};
use crate::query::{assert_mentions, expect, explain, failure, open, rows};

async fn plain(count: usize) -> Workers {
    Workers::start(count, |_| without_cache().with_threads(2)).await
}

async fn expect_on_workers(session: &Nearside, sql: &str, answer: &[&str]) {
    let read = expect(session, sql, answer).await;
    assert!(read.shuffle_bytes > 0, "{}", explain(session, sql).await);
}

#[tokio::test]
async fn workers_parse_every_format_whether_or_not_a_file_is_cut() {
    let (lake, workers) = (Lake::new(), plain(3).await);
    let query =
        "SELECT value AS a, arrow_cast('n' || (value % 7), 'Utf8') AS name FROM range(9000)";
    let (large, small) = (stock_rows(query).await, format!("{query} WHERE value < 10"));
    let writer = open(lake.uncached()).await;
    let endings = ["avro", "orc", "arrow", "feather", "csv", "csv.gz", "json"];
    for (number, ending) in endings.into_iter().enumerate() {
        let files = [1, 2].map(|day| format!("t{number}/day={day}/x.{ending}"));
        if number < 4 {
            lake.write_bytes(&files[0], &encode(ending, &large));
            lake.write_bytes(&files[1], &encode(ending, &large.slice(0, 10)));
        } else {
            rows(&writer, &lake.copy(query, &files[0], "")).await;
            rows(&writer, &lake.copy(&small, &files[1], "")).await;
        }
    }
    let session = workers.session(lake.uncached()).await;
    let cut = "SET datafusion.optimizer.repartition_file_min_size = 1";
    rows(&session, cut).await;
    for table in 0..endings.len() {
        for (columns, rest, answer) in [
            ("count(*)", "", "9010"),
            (
                "sum(a), sum(day), count(DISTINCT name)",
                "",
                "40495545|9020|7",
            ),
            ("count(*), max(a)", "WHERE name = 'n2' AND day = 2", "2|9"),
        ] {
            let sql = format!("SELECT {columns} FROM t{table} {rest}");
            expect_on_workers(&session, &sql, &[answer]).await;
        }
    }
}

#[tokio::test]
async fn workers_read_with_the_options_and_the_time_zone_of_the_session() {
    let (lake, workers) = (Lake::with_events().await, plain(2).await);
    lake.write_bytes(
        "_in/t.txt",
        b"1;2024-01-01 00:00:00\n-;2024-07-01 00:00:00\n",
    );
    lake.write_bytes("_in/bad.csv", b"x\n1\nthree\n");
    let session = workers.session(lake.uncached()).await;
    rows(&session, "SET TIME ZONE 'Europe/Berlin'").await;
    let path = |name| lake.path(name).display().to_string();
    let text = format!(
        "SELECT count(n), CAST(sum(extract(epoch FROM at)) AS BIGINT) FROM read_csv('{}', delim = ';', \
         header = false, nullstr = '-', columns = {{'n': 'INT', 'at': 'TIMESTAMPTZ'}})",
        path("_in/t.txt")
    );
    expect_on_workers(&session, &text, &["1|3423848400"]).await;
    let events = path("events.parquet");
    let parquet = format!("SELECT sum(id) FROM read_parquet('{events}')");
    expect_on_workers(&session, &parquet, &["19999900000"]).await;
    let bad = path("_in/bad.csv");
    let bad =
        format!("SELECT sum(x) FROM read_csv('{bad}', header = true, columns = {{'x': 'INT'}})");
    assert_mentions(failure(&session, &bad).await, "bad.csv");
}

#[tokio::test]
async fn workers_cache_the_files_that_they_parse_whole() {
    let (lake, caches) = (Lake::new(), [(); 2].map(|()| Lake::new()));
    let lines: String = (0..5000).map(|id| format!("{id}\n")).collect();
    for file in 0..4 {
        lake.write_bytes(&format!("t/{file}.csv"), format!("id\n{lines}").as_bytes());
    }
    let workers = Workers::start(2, |number| caches[number].pool()).await;
    let session = workers.session(lake.caching()).await;
    let sql = "SELECT sum(id) FROM t";
    expect_on_workers(&session, sql, &["49990000"]).await;
    session.flush_cache().await;
    for worker in &workers.0 {
        worker.flush_cache().await;
    }
    let read = expect(&session, sql, &["49990000"]).await;
    assert!(
        read.shuffle_bytes > 0 && read.storage_bytes == 0,
        "{read:?}"
    );
}

#[tokio::test]
async fn the_coordinator_reads_a_small_local_table_for_the_workers() {
    let (lake, workers) = (Lake::with_events().await, plain(2).await);
    lake.write_bytes("kinds.csv", b"kind\n1\n2\n");
    lake.write_bytes("ends.csv", b"side,id\nlow,10\nhigh,19\n");
    let session = workers.session(lake.uncached()).await;
    rows(&session, "SET nearside.min_distributed_bytes = 1000").await;
    for (sql, answer) in [
        ("SELECT count(*) FROM events JOIN kinds USING (kind)", "400"),
        ("SELECT count(noise) FROM events, kinds", "400000"),
        (
            "SELECT count(noise) FROM events WHERE id BETWEEN (SELECT id FROM ends WHERE side = 'low') \
             AND (SELECT id FROM ends WHERE side = 'high')",
            "10",
        ),
    ] {
        expect_on_workers(&session, sql, &[answer]).await;
        let plan = explain(&session, sql).await;
        assert!(!plan.contains("WorkerParseExec"), "{plan}");
    }
}

#[tokio::test]
async fn a_repeated_subplan_is_read_once() {
    let (lake, workers) = (Lake::with_events().await, plain(2).await);
    let session = workers.session(lake.uncached()).await;
    let sql = "WITH t AS (SELECT kind, max(noise) AS top, sum(id) AS total FROM events GROUP BY kind) \
        SELECT count(*), max(length(a.top || b.top)) FROM t a JOIN t b ON a.kind = b.kind + 1 AND a.total > 0 AND b.total > 0";
    let once = expect(&session, sql, &["999|64"]).await;
    assert_mentions(explain(&session, sql).await, "First, once:");
    rows(&session, "SET nearside.common_subplans = false").await;
    let twice = expect(&session, sql, &["999|64"]).await;
    assert!(
        once.shuffle_bytes > 0 && 3 * once.storage_bytes < 2 * twice.storage_bytes,
        "{once:?}, {twice:?}"
    );
}

#[tokio::test]
async fn a_repeated_sum_of_parsed_floats_equals_itself() {
    let (lake, workers) = (Lake::new(), plain(2).await);
    let table = "SELECT value % 3 AS k, 1 / (value + 1)::float8 AS x FROM range(30000)";
    let alone = open(lake.uncached()).await;
    rows(&alone, &lake.copy(table, "t.csv", "")).await;
    let sql = "WITH s AS (SELECT k, sum(x) AS total FROM t GROUP BY k) \
        SELECT k FROM s WHERE total = (SELECT max(total) FROM s)";
    let session = workers.session(lake.uncached()).await;
    expect_on_workers(&session, sql, &["0"]).await;
    assert_mentions(explain(&session, sql).await, "First, once:");
    assert_mentions(
        explain(&open(lake.uncached()).await, sql).await,
        "SharedExec",
    );
}

#[tokio::test]
async fn a_subplan_that_must_run_once_and_does_not_fit_keeps_its_query_here() {
    let (lake, workers) = (Lake::with_events().await, plain(2).await);
    let settings = lake.uncached().with_memory_limit(64 * MIB);
    let session = workers.session(settings).await;
    let sql = "WITH t AS (SELECT repeat(noise, 8) AS wide, CAST(random() * 1000 AS INT) AS luck FROM events) \
        SELECT (SELECT sum(luck + length(wide)) FROM t) = (SELECT sum(length(wide) + luck) FROM t)";
    expect(&session, sql, &["true"]).await;
}

#[tokio::test]
async fn a_joins_most_frequent_key_is_spread() {
    let (lake, workers) = (Lake::new(), plain(2).await);
    let users = "SELECT value AS id, value % 10 AS tier FROM range(1000) UNION ALL SELECT 7, 100";
    lake.create_with("users.parquet", users, groups_of(100))
        .await;
    let clicks = "SELECT value AS n, value % 2000 AS even, CASE WHEN value % 4 > 0 THEN 7 ELSE value % 2000 END AS hot, \
        CASE WHEN value % 4 = 0 THEN value % 2000 END AS lacking FROM range(40000)";
    lake.create_with("clicks.parquet", clicks, groups_of(4000))
        .await;
    let (alone, session) = (
        open(lake.uncached()).await,
        workers.session(lake.uncached()).await,
    );
    // Tables this small would be copied to every worker.
    for setting in [
        "nearside.join_order = false",
        "datafusion.optimizer.hash_join_single_partition_threshold = 0",
        "datafusion.optimizer.hash_join_single_partition_threshold_rows = 0",
    ] {
        rows(&session, &format!("SET {setting}")).await;
    }
    for key in ["hot", "lacking", "even"] {
        let is_user = format!("EXISTS (SELECT 1 FROM users WHERE id = {key})");
        for (rest, may_spread) in [
            (
                format!(", sum(tier) FROM users JOIN clicks ON id = {key}"),
                true,
            ),
            (
                format!(", sum(tier) FROM users RIGHT JOIN clicks ON id = {key} AND tier < n"),
                true,
            ),
            (format!("FROM clicks WHERE {is_user}"), true),
            (format!("FROM clicks WHERE NOT {is_user}"), true),
            (
                format!(", sum(tier) FROM users FULL JOIN clicks ON id = {key}"),
                false,
            ),
        ] {
            let sql = format!("SELECT count(*), sum(n) {rest}");
            expect_on_workers(&session, &sql, &[rows(&alone, &sql).await[0].as_str()]).await;
            let plan = explain(&session, &sql).await;
            let is_spread = may_spread && key != "even";
            assert_eq!(plan.contains("SaltExec"), is_spread, "{sql}\n{plan}");
        }
    }
    for (sql, is_spread) in [
        // The window's sort leaves out the constant.
        (
            "SELECT sum(place) FROM (SELECT rank() OVER (PARTITION BY source, even ORDER BY n) AS place \
             FROM users JOIN (SELECT 'web' AS source, * FROM clicks) ON id = hot)",
            true,
        ),
        // Each of the build side's NULLs would be repeated.
        (
            "SELECT count(*) FROM clicks a JOIN clicks b ON a.lacking = b.lacking",
            false,
        ),
    ] {
        expect_on_workers(&session, sql, &[rows(&alone, sql).await[0].as_str()]).await;
        let plan = explain(&session, sql).await;
        assert_eq!(plan.contains("SaltExec"), is_spread, "{sql}\n{plan}");
    }
}

#[tokio::test]
async fn each_task_makes_its_own_filter_of_a_broadcast() {
    let (lake, workers) = (Lake::with_events().await, plain(3).await);
    let few = "SELECT value * 1000 AS k FROM range(50)";
    lake.create_with("few.parquet", few, groups_of(10)).await;
    let session = workers.session(lake.uncached()).await;
    for (probe, is_own) in [
        ("events", true),
        // This scan is in the stage before the join's.
        (
            "(SELECT id, max(noise) AS noise FROM events GROUP BY id)",
            false,
        ),
    ] {
        let sql = format!("SELECT count(noise), sum(id) FROM few JOIN {probe} ON k = id");
        expect_on_workers(&session, &sql, &["50|1225000"]).await;
        let plan = rows(&session, &format!("EXPLAIN ANALYZE VERBOSE {sql}"))
            .await
            .concat();
        assert_eq!(plan.contains("in each task"), is_own, "{plan}");
        assert_mentions(plan, "key_filter_1_removed_rows");
    }
}

#[tokio::test]
async fn a_union_of_a_constant_and_a_nullable_column_runs_on_the_workers() {
    let (lake, workers) = (Lake::with_events().await, plain(2).await);
    let session = workers.session(lake.uncached()).await;
    let sql = "SELECT count(a), sum(b) FROM (SELECT nullif(id, 0) AS a, 1 AS b FROM events \
        UNION ALL SELECT 7, nullif(id % 2, 0) FROM events)";
    expect_on_workers(&session, sql, &["399999|300000"]).await;
}

#[tokio::test]
async fn numbers_travel_narrow_and_strings_coded() {
    let (lake, workers) = (Lake::new(), plain(2).await);
    let table = "SELECT value AS id, CAST(value % 100 AS DECIMAL(15, 2)) AS price, \
        'one of a few long names: ' || (value % 5) AS name FROM range(100000)";
    lake.create_with("t.parquet", table, groups_of(20_000))
        .await;
    let session = workers.session(lake.uncached()).await;
    let before = session.statistics();
    let mut sent = rows(&session, "SELECT * FROM t").await;
    let bytes = session.statistics().since(&before).shuffle_bytes;
    // As Arrow arrays a row has 66.
    assert!((100_000..800_000).contains(&bytes), "{bytes}");
    let mut stored = rows(&open(lake.uncached()).await, "SELECT * FROM t").await;
    sent.sort();
    stored.sort();
    assert!(sent == stored);
}
