//! Partitions that are too large for one batch, and rows that do not fit.

use std::task::{Context, Poll, Waker};

use datafusion::physical_plan::execute_stream;
use futures::StreamExt;

use super::*;

/// With batches of 4 rows, a partition of over 128 is large.
fn in_pages() -> SessionContext {
    session_of(160, 4, 1, false)
}

/// How many rows our plan for `sql` spills. It gives DataFusion's rows, and leaves nothing behind.
async fn spilled(session: &SessionContext, sql: &str) -> usize {
    fn spilled_rows(plan: &Plan) -> usize {
        let own = plan.metrics().and_then(|it| it.spilled_rows());
        own.unwrap_or(0) + plan.children().into_iter().map(spilled_rows).sum::<usize>()
    }
    let ours = place_windows(plan(session, sql).await, false).unwrap();
    let text = displayable(ours.as_ref()).indent(false).to_string();
    assert!(!text.contains("WindowAggExec"), "{text}");
    let mut got = rows(session, ours.clone()).await;
    let runtime = session.runtime_env();
    assert_eq!(runtime.memory_pool.reserved(), 0);
    assert_eq!(runtime.disk_manager.used_disk_space(), 0);
    let mut expected = rows(session, plan(session, sql).await).await;
    got.sort();
    expected.sort();
    assert_eq!(got, expected, "{sql}");
    spilled_rows(&ours)
}

const BY_ROWS: [&str; 6] = [
    "ORDER BY id ROWS UNBOUNDED PRECEDING",
    "ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING",
    "ORDER BY id ROWS BETWEEN 37 PRECEDING AND 9 PRECEDING",
    "ORDER BY id ROWS BETWEEN 11 FOLLOWING AND 500 FOLLOWING",
    "ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
];
const BY_PEERS: [&str; 7] = [
    "",
    "ORDER BY h",
    "ORDER BY h DESC RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "ORDER BY s, h GROUPS BETWEEN 9 PRECEDING AND 2 FOLLOWING",
    "ORDER BY k GROUPS BETWEEN 1 FOLLOWING AND 1 FOLLOWING",
    "ORDER BY k DESC RANGE BETWEEN 3 PRECEDING AND 2 PRECEDING",
    "ORDER BY f NULLS FIRST RANGE BETWEEN 1.5 PRECEDING AND 2 FOLLOWING",
];

async fn check_all(calls: &[&str], windows: &[&str]) {
    let session = in_pages();
    for window in windows {
        assert_eq!(spilled(&session, &over(calls, window)).await, 0);
    }
}

#[tokio::test]
async fn ranks_cross_pages() {
    check_all(&RANKS, &["ORDER BY h", "ORDER BY s DESC, f", "ORDER BY id"]).await;
}

#[tokio::test]
async fn values_come_from_other_pages() {
    let far = [
        "lag(s, 70)",
        "lead(x + 1, 1000, 5)",
        "lag(x, 9, 99) IGNORE NULLS",
        "lead(s, 2) IGNORE NULLS",
        "first_value(s) IGNORE NULLS",
        "nth_value(h, 20) IGNORE NULLS",
        "cume_dist()",
    ];
    check_all(&[&POSITIONS[..], &far].concat(), &BY_ROWS).await;
}

#[tokio::test]
async fn aggregates_over_rows_cross_pages() {
    check_all(&AGGREGATES, &BY_ROWS).await;
    check_all(&["bit_xor(x)", "bool_and(b)"], &[BY_ROWS[0], BY_ROWS[5]]).await;
}

#[tokio::test]
async fn aggregates_over_peers_cross_pages() {
    // With `cume_dist` DataFusion takes whole partitions. Row by row it is wrong for NULL keys.
    check_all(&[&AGGREGATES[..], &["cume_dist()"]].concat(), &BY_PEERS).await;
}

#[tokio::test]
async fn filter_and_distinct_cross_pages() {
    check_all(&FILTERED, &BY_ROWS[..3]).await;
    check_all(&FILTERED, &BY_PEERS[..3]).await;
}

#[tokio::test]
async fn a_range_may_reach_past_the_type() {
    let sql = |offset: i64| {
        let frame = format!("RANGE BETWEEN {offset} PRECEDING AND {offset} FOLLOWING");
        over(&["count(*)"], &format!("ORDER BY k {frame}")) + " ORDER BY id"
    };
    let session = in_pages();
    let ours = place_windows(plan(&session, &sql(i64::MAX)).await, false).unwrap();
    let expected = rows(&session, plan(&session, &sql(100)).await).await;
    assert_eq!(rows(&session, ours).await, expected);
}

#[tokio::test]
async fn a_volatile_argument_has_one_value() {
    let (session, calls) = (in_pages(), ["max(random())"]);
    let sql = over(&calls, "ORDER BY id ROWS 1000 PRECEDING") + " ORDER BY id";
    let ours = place_windows(plan(&session, &sql).await, false).unwrap();
    let rows = rows(&session, ours).await;
    assert!(
        rows.iter()
            .map(|row| row[1].parse::<f64>().unwrap())
            .is_sorted()
    );
}

#[tokio::test]
async fn small_and_large_partitions_take_turns() {
    let session = session_of(400, 4, 1, false);
    let calls = ["rank()", "sum(x)", "lag(id)"];
    let window = "PARTITION BY p ORDER BY id";
    let key =
        "CASE WHEN id BETWEEN 7 AND 150 THEN 7 WHEN id BETWEEN 190 AND 390 THEN 190 ELSE id END";
    let table = format!("FROM (SELECT *, {key} AS p FROM t)");
    let sql = over(&calls, window).replace("FROM t", &table);
    check(&session, &sql, "mode=Sorted", false).await;
    let sums = format!("SELECT sum(c0 * id), sum(c1 * id), sum(c2 * id) FROM ({sql})");
    check(&session, &sums, "mode=Hashed", false).await;
}

#[tokio::test]
async fn hashed_rows_spill_by_partition() {
    let session = session_of(3000, 50, 2, true);
    let calls = ["rank()", "max(s)"];
    let skewed = "FROM (SELECT *, CASE WHEN id % 2 = 0 THEN -1 ELSE id % 90 END AS p FROM t)";
    let sql = over(&calls, "PARTITION BY p ORDER BY k").replace("FROM t", skewed);
    assert!(spilled(&session, &sql).await > 0);
}

#[tokio::test]
async fn memory_may_run_out_at_any_time() {
    let session = session_of(2000, 50, 1, true);
    let runtime = session.runtime_env();
    let pool = runtime.memory_pool.downcast_ref::<Pool>().unwrap();
    let skewed = "FROM (SELECT *, CASE WHEN id % 7 > 0 THEN -1 ELSE id % 90 END AS p FROM t)";
    let sql = over(&["lag(s)"], "PARTITION BY p ORDER BY id").replace("FROM t", skewed);
    let sql = format!("SELECT sum(id * length(c0)) FROM ({sql})");
    for grants in [5, 20, 33, 38, 45] {
        pool.grants.store(grants, Relaxed);
        spilled(&session, &sql).await;
    }
}

#[tokio::test]
async fn a_window_needs_neither_rows_nor_columns() {
    let session = in_pages();
    spilled(&session, "SELECT count(*) OVER () FROM t").await;
    spilled(&session, "SELECT count(*) OVER () FROM t WHERE id < 3").await;
    spilled(&session, "SELECT count(*) OVER () FROM t WHERE id < 0").await;
}

#[tokio::test]
async fn one_partition_spills_in_pages() {
    let session = session_of(2000, 100, 1, true);
    let calls = ["percent_rank()", "lag(s, 900)", "max(s)", "sum(x)"];
    let sql = over(
        &calls,
        "ORDER BY id ROWS BETWEEN 700 PRECEDING AND 300 FOLLOWING",
    );
    assert!(spilled(&session, &sql).await > 0);
}

#[tokio::test]
async fn values_that_do_not_fit_are_sorted() {
    let session = session_of(4000, 250, 1, true);
    let calls = ["count(DISTINCT id / 2)", "median(f)", "median(DISTINCT f)"];
    let all = "SELECT DISTINCT c0, c1, c2";
    spilled(&session, &format!("{all} FROM ({})", over(&calls, ""))).await;
    let window = "ORDER BY k GROUPS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING";
    let sql = format!("SELECT sum(c0) FROM ({})", over(&calls[..1], window));
    spilled(&session, &sql).await;
}

#[tokio::test]
async fn a_list_fails_only_if_it_is_larger_than_the_limit() {
    let session = session_of(600, 50, 1, true);
    let calls = ["array_agg(repeat('x', 1000) || id)"];

    let short = over(&["array_agg(s)"], "ORDER BY id ROWS 3 PRECEDING");
    spilled(&session, &short).await;
    let ours = place_windows(plan(&session, &over(&calls, "")).await, false).unwrap();
    let error = collect(ours, session.task_ctx()).await.err().unwrap();
    assert!(
        error.to_string().contains("larger than the memory limit"),
        "{error}"
    );
}

#[tokio::test]
async fn a_window_that_gives_no_row_yields_and_can_be_dropped() {
    let session = session_of(8, 8, 1, true);
    let sql = "SELECT sum(value) OVER () FROM range(1000000000000)";
    let ours = place_windows(plan(&session, sql).await, false).unwrap();
    let mut stream = execute_stream(ours.clone(), session.task_ctx()).unwrap();
    let (runtime, mut context) = (session.runtime_env(), Context::from_waker(Waker::noop()));
    while runtime.disk_manager.used_disk_space() == 0 {
        assert!(matches!(
            stream.poll_next_unpin(&mut context),
            Poll::Pending
        ));
        tokio::task::yield_now().await;
    }
    drop(stream);
    assert_eq!(runtime.memory_pool.reserved(), 0);
    assert_eq!(runtime.disk_manager.used_disk_space(), 0);
}

#[tokio::test]
async fn a_window_of_few_rows_over_ordered_rows_streams() {
    let sql = "SELECT * FROM (SELECT value, lag(value) OVER () AS last FROM range(1000000000000)) \
               WHERE last > 20 LIMIT 3";
    check(&in_pages(), sql, "BoundedWindowAggExec", true).await;
}
