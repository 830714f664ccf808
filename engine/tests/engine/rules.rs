//! What the optimizer decides, and how plans show it.

use nearside::Nearside;

use crate::lake::{Lake, url_of, without_cache};
use crate::query::{assert_mentions, expect, explain, failure, figure, open, rows};

const SELECTIVE: &str = "SELECT count(noise) FROM events WHERE kind = 7";

/// `events`, its 1,000 `kinds` in 10 `families`, and 3 `picked` kinds.
pub(crate) async fn star() -> Lake {
    let lake = Lake::with_events().await;
    lake.create(
        "kinds.parquet",
        "SELECT value AS kind, value % 10 AS family FROM range(1000)",
    )
    .await;
    lake.create(
        "families.parquet",
        "SELECT value AS family, 'f' || value AS name FROM range(10)",
    )
    .await;
    lake.create_column("picked", "kind", "1, 500, 999").await;
    lake
}

async fn filters_events_by_key(session: &Nearside, sql: &str) -> bool {
    let plan = explain(session, sql).await;
    let mut scans = plan.lines().filter(|line| line.contains("events.parquet"));
    scans.any(|scan| scan.contains("key_filters="))
}

#[tokio::test]
async fn explain_shows_the_early_filter_and_options_change_it() {
    let lake = Lake::with_events().await;
    let node = lake.node().await;
    for (setting, shown, pushed) in [
        (
            "pushdown = auto",
            "score=8, sampled_ratio=0.001000, decision=push]",
            10,
        ),
        (
            "sample_row_groups = 0",
            "score=8, sampled_ratio=none, decision=push]",
            10,
        ),
        ("min_table_bytes = 1000000000", "decision=keep (small)", 0),
        ("min_limiting_score = 9", "decision=keep (low score)", 0),
        (
            "max_reply_share = 0.00001",
            "decision=keep (saves too little)",
            0,
        ),
        ("pushdown = never", "decision=keep (pushdown is off)", 0),
        ("pushdown = always", "decision=push (always)", 10),
    ] {
        let session = open(without_cache().with_data(url_of(&node))).await;
        rows(&session, "SET nearside.node_reductions = false").await;
        rows(&session, &format!("SET nearside.{setting}")).await;
        assert_mentions(explain(&session, SELECTIVE).await, shown);
        let read = expect(&session, SELECTIVE, &["200"]).await;
        assert_eq!(read.pushed_row_groups, pushed, "{setting}");
        assert_eq!(
            read.storage_bytes < 50_000,
            pushed > 0,
            "{setting}: {read:?}"
        );
    }
    let local = open(lake.uncached()).await;
    assert_mentions(explain(&local, SELECTIVE).await, "keep (no storage node)");
    assert_mentions(
        failure(&local, "SET nearside.pushdown = often").await,
        "auto, always or never",
    );
}

#[tokio::test]
async fn samples_are_remembered_until_the_file_changes() {
    let lake = Lake::with_events().await;
    let node = lake.node().await;
    let settings = lake.pool().with_data(url_of(&node));
    let requests = async |session: &Nearside, ratio| {
        let before = session.statistics();
        assert_mentions(explain(session, SELECTIVE).await, ratio);
        session.flush_cache().await;
        session.statistics().since(&before).storage_requests
    };
    let session = open(settings.clone()).await;
    assert!(requests(&session, "sampled_ratio=0.001000").await > 4);
    // What is left is the check of the file's version.
    assert_eq!(requests(&session, "sampled_ratio=0.001000").await, 1);
    assert_eq!(
        requests(&open(settings).await, "sampled_ratio=0.001000").await,
        1
    );

    let denser =
        "SELECT value % 10 AS kind, md5(CAST(value AS VARCHAR)) AS noise FROM range(50000)";
    lake.create("events.parquet", denser).await;
    assert!(requests(&session, "sampled_ratio=0.100000").await > 1);
}

#[tokio::test]
async fn a_sample_that_raises_does_not_fail_the_query() {
    let lake = star().await;
    let session = open(lake.uncached().with_threads(1)).await;
    // Only the sample reaches the last row group but one, and its zero divisor.
    let sql = "SELECT id FROM (SELECT * FROM events WHERE 1000000 / (170000 - id) > 0 LIMIT 3) e \
               JOIN kinds ON e.kind = kinds.kind ORDER BY id";
    expect(&session, sql, &["0", "1", "2"]).await;
    assert!(!explain(&session, sql).await.contains("sampled_ratio=0."));
    assert_mentions(
        explain(&session, &sql.replace("170000", "970000")).await,
        "sampled_ratio=1.",
    );
}

#[tokio::test]
async fn the_written_order_of_tables_does_not_matter() {
    let lake = star().await;
    let session = open(lake.uncached()).await;
    for from in [
        "events e, kinds k, families f",
        "families f, events e, kinds k",
        "kinds k, families f, events e",
        "events e, families f, kinds k",
    ] {
        let sql = format!(
            "SELECT count(*) FROM {from} WHERE e.kind = k.kind AND k.family = f.family AND name = 'f3'"
        );
        expect(&session, &sql, &["20000"]).await;
        let plan = explain(&session, &sql).await;
        let mut order = ["events", "kinds", "families"];
        order.sort_by_key(|table| plan.find(&format!("{table}.parquet")));
        assert_eq!(order, ["families", "kinds", "events"], "{plan}");
    }
}

#[tokio::test]
async fn key_filters_go_only_where_they_change_nothing() {
    let lake = star().await;
    let session = open(lake.uncached()).await;
    for (probe, filtered, total) in [
        (
            "SELECT kind, count(*) AS n FROM events GROUP BY kind",
            true,
            "600",
        ),
        (
            "SELECT kind, count(*) OVER (PARTITION BY kind) AS n FROM events",
            true,
            "120000",
        ),
        (
            "SELECT kind, count(*) OVER (PARTITION BY id % 2) AS n FROM events",
            false,
            "60000000",
        ),
        (
            "SELECT kind, 1 AS n FROM events ORDER BY id LIMIT 2000",
            false,
            "6",
        ),
        (
            "SELECT kind, count(*) AS n FROM events GROUP BY ROLLUP (kind)",
            false,
            "600",
        ),
    ] {
        let sql = format!("SELECT sum(n) FROM picked JOIN ({probe}) p ON picked.kind = p.kind");
        expect(&session, &sql, &[total]).await;
        assert_eq!(
            filters_events_by_key(&session, &sql).await,
            filtered,
            "{sql}"
        );
    }
    let not_in = "SELECT kind FROM picked WHERE kind NOT IN (SELECT kind FROM events)";
    expect(&session, not_in, &[]).await;
    // A key filter must not hide the NULL that makes NOT IN unknown.
    let unmatched =
        "SELECT kind FROM picked WHERE kind NOT IN (SELECT nullif(kind, 500) FROM events)";
    expect(&session, unmatched, &[]).await;

    let join = "SELECT count(*) FROM events JOIN picked USING (kind)";
    assert!(filters_events_by_key(&session, join).await);
    rows(&session, "SET nearside.key_filters = false").await;
    assert!(!filters_events_by_key(&session, join).await);
}

#[tokio::test]
async fn explain_analyze_shows_estimates_and_removed_rows() {
    let lake = star().await;
    let session = open(lake.uncached()).await;
    let plan = explain(
        &session,
        "ANALYZE SELECT id FROM events JOIN picked USING (kind)",
    )
    .await;
    assert!(
        (300.0..1200.0).contains(&figure(&plan, "Estimate: estimated_rows=")),
        "{plan}"
    );
    assert_eq!(
        figure(&plan, "key_filter_1_removed_rows=").round(),
        199_400.0
    );
}

#[tokio::test]
async fn a_key_filter_that_removes_little_turns_itself_off() {
    let lake = Lake::with_events().await;
    lake.create("most.parquet", "SELECT value AS kind FROM range(10, 1000)")
        .await;
    let sql = "SELECT count(*) FROM events JOIN most USING (kind)";
    // From the cache, row groups run one after another.
    let cached = open(lake.caching().with_threads(1)).await;
    expect(&cached, sql, &["198000"]).await;
    let removed = figure(
        &explain(&cached, &format!("ANALYZE {sql}")).await,
        "key_filter_1_removed_rows=",
    );
    assert!((1.0..1000.0).contains(&removed), "{removed} of 2000");
}

#[tokio::test]
async fn a_repeated_cte_is_read_once() {
    let lake = Lake::with_events().await;
    let session = open(lake.uncached()).await;
    let sql = "WITH totals AS (SELECT kind, sum(id) AS total FROM events GROUP BY kind) \
               SELECT kind FROM totals WHERE total = (SELECT max(total) FROM totals)";
    assert_mentions(explain(&session, sql).await, "SharedExec");
    let shared = expect(&session, sql, &["993"]).await;
    rows(&session, "SET nearside.common_subplans = false").await;
    let repeated = expect(&session, sql, &["993"]).await;
    assert_eq!(repeated.storage_bytes, 2 * shared.storage_bytes);
}

#[tokio::test]
async fn a_materialized_cte_takes_the_filters_of_its_readers() {
    let lake = Lake::with_events().await;
    let session = open(lake.uncached()).await;
    let sql = "WITH spread AS (SELECT id, stddev(kind) AS s FROM events GROUP BY id) \
               SELECT a.s, b.s FROM spread a, spread b WHERE a.id = 1 AND b.id = 2";
    assert_mentions(explain(&session, sql).await, " OR ");
}

#[tokio::test]
async fn a_join_on_the_null_filled_side_makes_an_outer_join_inner() {
    let lake = Lake::with_events().await;
    let session = open(lake.uncached()).await;
    let sql = "SELECT a.kind FROM events a LEFT JOIN events b ON a.kind = b.id \
               JOIN events c ON b.kind = c.id";
    let plan = explain(&session, sql).await;
    assert!(!plan.contains("join_type=Left"), "{plan}");
    assert!(!plan.contains("join_type=Right"), "{plan}");
    assert_mentions(plan, "join_type=Inner");
}

#[tokio::test]
async fn a_join_of_thirty_tables_is_right() {
    let lake = Lake::new();
    lake.create(
        "t.parquet",
        "SELECT value AS id, value + 1 AS next FROM range(100)",
    )
    .await;
    // Written so that no table is joined to its neighbour.
    let tables: Vec<_> = (0..30).map(|n| format!("t t{}", n * 7 % 30)).collect();
    let links: Vec<_> = (1..30)
        .map(|n| format!("t{}.next = t{n}.id", n - 1))
        .collect();
    let sql = format!(
        "SELECT count(*), min(t29.id), max(t0.id) FROM {} WHERE {}",
        tables.join(", "),
        links.join(" AND ")
    );
    expect(&open(lake.uncached()).await, &sql, &["71|29|70"]).await;
}

#[tokio::test]
async fn options_are_shown_under_the_names_that_set_them() {
    let session = open(without_cache()).await;
    rows(&session, "SET nearside.sample_row_groups = 9").await;
    let sql = "SELECT value FROM information_schema.df_settings WHERE name = 'nearside.sample_row_groups'";
    assert_eq!(rows(&session, sql).await, ["9"]);
}
