//! Fast paths give the rows of DataFusion's operators.

use nearside::Nearside;

use crate::lake::{Lake, MIB, groups_of, quick_or_thorough};
use crate::query::{assert_mentions, explain, open, rows, run, sorted_lines};

/// Keys that are dense throughout, never, and only at first.
const TABLE: &str = "SELECT value / 3 AS ordered, (value * 7919 % 5003 - 2500)::INT AS scattered, \
    nullif(value % 11, 3) AS holed, NULL::INT AS nothing, value * 1000003 AS sparse, \
    CASE WHEN value < 30000 THEN value % 50 ELSE value * 1000003 END AS turning, \
    CASE WHEN value = 40000 THEN 9223372036854775807 WHEN value = 50000 THEN -9223372036854775807 - 1 ELSE value % 9 END AS extreme, \
    arrow_cast(value % 5, 'UInt64') + CASE WHEN value > 35000 THEN 18446744073709551000 ELSE arrow_cast(0, 'UInt64') END AS unsigned, \
    arrow_cast((value % 400)::INT, 'Date32') AS day, (value % 7)::TINYINT AS tiny, \
    CASE value % 4 WHEN 0 THEN 0.0 WHEN 1 THEN -0.0 WHEN 2 THEN 'NaN'::DOUBLE END AS float, \
    nullif(repeat('ab', value % 9), 'abab') AS word, \
    'same start, ' || (value / 9000)::VARCHAR AS long, \
    CASE WHEN value < 30000 THEN 'few' ELSE value::VARCHAR END AS later_many, \
    (nullif(value % 1000, 7) / 8.0 - 50)::DECIMAL(15, 3) AS price, (value % 13 / 100.0)::DECIMAL(5, 2) AS rate, \
    (CASE WHEN value % 20000 = 19999 THEN '-9223372036854775809' ELSE value::VARCHAR END)::DECIMAL(25, 0) AS wide \
    FROM range(60000)";

async fn lake() -> Lake {
    let lake = Lake::new();
    lake.create_with("t.parquet", TABLE, groups_of(10_000))
        .await;
    lake
}

async fn check(session: &Nearside, sql: &str) {
    rows(session, "SET nearside.fast_paths = false").await;
    assert!(!explain(session, sql).await.contains("fast_path"));
    let stock = run(session, sql).await.unwrap();
    rows(session, "SET nearside.fast_paths = true").await;
    assert_mentions(explain(session, sql).await, "fast_path=");
    let fast = run(session, sql).await.unwrap();
    assert_eq!(fast.schema(), stock.schema(), "{sql}");
    assert!(sorted_lines(&fast) == sorted_lines(&stock), "{sql}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn groups_are_those_of_datafusion() {
    let lake = lake().await;
    let calls = "count(*), count(price), sum(price * (1 - rate)), avg(price), min(word), max(day)";
    for threads in quick_or_thorough(vec![3], vec![1, 3]) {
        let session = open(lake.uncached().with_threads(threads)).await;
        for keys in [
            "ordered",
            "scattered",
            "holed",
            "nothing",
            "sparse",
            "turning",
            "extreme",
            "unsigned",
            "day",
            "price",
            "wide",
            "float",
            "word",
            "long",
            "later_many",
            "tiny, word",
            "holed, day, float",
            "tiny, turning",
            "tiny % 2, long",
        ] {
            let sql = format!("SELECT {keys}, {calls} FROM t GROUP BY {keys}");
            check(&session, &sql).await;
        }
        for sql in [
            "SELECT DISTINCT turning FROM t",
            "SELECT tiny, count(DISTINCT scattered) FROM t GROUP BY 1",
            "SELECT ordered, sum(price) FROM t WHERE sparse % 2 = 5 GROUP BY 1",
        ] {
            check(&session, sql).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn joins_are_those_of_datafusion() {
    let lake = lake().await;
    // Unique or repeated, dense or sparse, with NULLs, at the ends of the range, and several.
    let conditions = [
        "a.sparse = b.sparse",
        "a.ordered = b.scattered",
        "a.scattered = b.scattered AND a.price < b.price",
        "a.turning = b.sparse",
        "a.holed = b.ordered",
        "a.nothing = b.scattered",
        "a.extreme = b.extreme AND a.scattered = b.scattered",
        "a.unsigned = b.unsigned AND a.day = b.day AND a.holed = b.holed AND a.word <> b.word",
    ];
    let few = "(SELECT * FROM t WHERE sparse % 16 = 0)";
    let some = "(SELECT * FROM t WHERE sparse % 5 = 0)";
    let none = "(SELECT * FROM t WHERE sparse % 16 = 17)";
    for threads in quick_or_thorough(vec![3], vec![1, 3]) {
        let session = open(lake.uncached().with_threads(threads)).await;
        // Small batches cut the rows of one key apart.
        rows(&session, "SET datafusion.execution.batch_size = 1000").await;
        // Then the first table builds, in partitions if it is large.
        rows(&session, "SET nearside.join_order = false").await;
        rows(&session, "SET datafusion.optimizer.join_reordering = false").await;
        let sides = conditions.map(|on| (few, some, on));
        let by_sparse = [("t", few), (none, few), (few, none)].map(|(a, b)| (a, b, conditions[0]));
        for (a, b, on) in sides.into_iter().chain(by_sparse) {
            for (kind, columns) in [
                ("INNER", "count(*)"),
                ("INNER", "a.word, b.sparse"),
                ("LEFT", "a.sparse, b.word"),
                ("RIGHT", "a.word, b.sparse"),
                ("FULL", "a.sparse, b.sparse AS other"),
                ("LEFT SEMI", "a.sparse"),
                ("LEFT ANTI", "a.sparse"),
                ("RIGHT SEMI", "b.sparse"),
                ("RIGHT ANTI", "b.sparse"),
            ] {
                let sql = format!("SELECT {columns} FROM {a} a {kind} JOIN {b} b ON {on}");
                check(&session, &sql).await;
            }
        }
    }
}

#[tokio::test]
async fn one_key_may_match_more_rows_than_a_batch_holds() {
    let lake = lake().await;
    let session = open(lake.uncached()).await;
    rows(&session, "SET datafusion.execution.batch_size = 100").await;
    rows(&session, "SET datafusion.optimizer.join_reordering = false").await;
    let join = "FROM t a RIGHT JOIN (SELECT * FROM t WHERE ordered < 5) b \
        ON a.holed = b.holed AND a.ordered > 19000 * b.tiny";
    check(&session, &format!("SELECT a.sparse, b.ordered {join}")).await;
    let some = rows(&session, &format!("SELECT a.sparse {join} LIMIT 250")).await;
    assert_eq!(some.len(), 250);
}

#[tokio::test]
async fn the_stages_of_an_aggregate_are_fused_unless_their_partitioning_is_used() {
    let lake = lake().await;
    let session = open(lake.uncached().with_threads(2)).await;
    let groups = "SELECT word, count(*) AS n FROM t GROUP BY word";
    let plan = explain(&session, &format!("{groups} LIMIT 2 OFFSET 1")).await;
    assert_mentions(&plan, "mode=Fused");
    assert_mentions(&plan, "any_groups=3");
    let both = format!("SELECT word, sum(n) OVER (PARTITION BY word) FROM ({groups})");
    assert_mentions(explain(&session, &both).await, "mode=FinalPartitioned");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow"]
async fn dense_groups_that_outgrow_the_memory_limit_spill() {
    let lake = Lake::new();
    let table = "SELECT value * 7919 % 1500000 AS key, value AS v FROM range(3000000)";
    lake.create_with("t.parquet", table, groups_of(100_000))
        .await;
    let session = open(lake.uncached().with_memory_limit(32 * MIB)).await;
    let sql = "SELECT count(*), min(n), max(n), sum(total) FROM \
        (SELECT key, count(*) AS n, sum(v) AS total FROM t GROUP BY 1)";
    assert_eq!(rows(&session, sql).await, ["1500000|2|2|4499998500000"]);
    assert_eq!(session.context().runtime_env().memory_pool.reserved(), 0);
}
