//! The cache of CSV, JSON, Arrow, ORC and Avro files.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use flate2::write::GzEncoder;
use nearside::Nearside;

use crate::formats::encode;
use crate::lake::{Lake, MIB, Workers, stock_rows};
use crate::query::{assert_mentions, expect, explain, failure, lines, open, rows, run};

/// `id` from 0, and `kind`, which is `k` and the last digit of `id`.
fn csv(rows: usize) -> String {
    let lines = (0..rows).map(|id| format!("{id},k{}\n", id % 10));
    format!("id,kind\n{}", lines.collect::<String>())
}

fn external(lake: &Lake, name: &str, columns: &str, options: &str) -> String {
    let path = lake.path("t.csv");
    let location = path.display();
    format!("CREATE EXTERNAL TABLE {name} {columns} STORED AS CSV LOCATION '{location}' {options}")
}

async fn is_scanned(session: &Nearside, sql: &str) -> bool {
    explain(session, sql).await.contains("file_type=nearside")
}

#[tokio::test]
async fn a_new_session_gives_the_same_rows_and_types_without_reading_the_file() {
    let query = "SELECT value AS id, arrow_cast('k' || nullif(value % 10, 0), 'Utf8') AS kind, \
        CAST(value AS DOUBLE) AS x FROM range(9000)";
    let batch = stock_rows(query).await;
    let mut zipped = GzEncoder::new(vec![], flate2::Compression::fast());
    zipped.write_all(csv(9000).as_bytes()).unwrap();
    let object =
        |id: usize| format!("{{\"id\":{id},\"kind\":\"k3\",\"s\":{{\"a\":[\"{id}\"]}}}}\n");
    let json: String = (0..1000).map(object).collect();
    let mut files = vec![("csv.gz", zipped.finish().unwrap()), ("json", json.into())];
    files.extend(["avro", "orc", "arrow"].map(|ending| (ending, encode(ending, &batch))));
    for (ending, bytes) in files {
        let lake = Lake::new();
        lake.write_bytes(&format!("t/day=1/x.{ending}"), &bytes);
        let sql = "SELECT * FROM t WHERE kind = 'k3' AND id > 900";
        let first = open(lake.caching().with_threads(1)).await;
        let cold = run(&first, sql).await.unwrap();
        first.flush_cache().await;
        let second = open(lake.caching().with_threads(1)).await;
        let warm = run(&second, sql).await.unwrap();
        assert!(cold.num_rows() > 90, "{ending}");
        assert_eq!(lines(&warm), lines(&cold), "{ending}");
        assert_eq!(warm.schema(), cold.schema(), "{ending}");
        let read = second.statistics();
        assert_eq!(read.storage_bytes, 0, "{ending}");
        assert!(read.cache_bytes > 0, "{ending}");
    }
}

#[tokio::test]
async fn parts_become_row_groups_that_any_number_of_threads_can_use() {
    let lake = Lake::new();
    lake.write_bytes("t.csv", csv(4000).as_bytes());
    let session = open(lake.caching().with_threads(4)).await;
    let cut = "SET datafusion.optimizer.repartition_file_min_size = 1";
    rows(&session, cut).await;
    expect(&session, "SELECT sum(id) FROM t", &["7998000"]).await;
    let first = "SELECT id FROM t WHERE id < 2";
    assert_mentions(explain(&session, first).await, "row_groups=[1 of 4]");
    session.flush_cache().await;

    let single = open(lake.caching().with_threads(1)).await;
    assert_eq!(expect(&single, first, &["0", "1"]).await.storage_bytes, 0);
    let both = "SELECT max(id) FROM t WHERE kind = 'k3'";
    assert!(expect(&single, both, &["3993"]).await.storage_bytes > 0);
    assert_eq!(expect(&single, both, &["3993"]).await.storage_bytes, 0);
}

#[tokio::test]
async fn only_a_changed_file_is_parsed_again() {
    let lake = Lake::new();
    lake.write_bytes("t/day=1/x.csv", csv(5000).as_bytes());
    lake.write_bytes("t/day=2/x.csv", csv(3).as_bytes());
    let session = open(lake.caching()).await;
    let sql = "SELECT day, count(kind) FROM t GROUP BY day ORDER BY day";
    expect(&session, sql, &["1|5000", "2|3"]).await;
    lake.write_bytes("t/day=2/x.csv", csv(4).as_bytes());
    let read = expect(&session, sql, &["1|5000", "2|4"]).await;
    assert!((1..1000).contains(&read.storage_bytes), "{read:?}");
    let read = expect(&session, sql, &["1|5000", "2|4"]).await;
    assert_eq!(read.storage_bytes, 0);
}

#[tokio::test]
async fn tables_that_parse_one_file_differently_share_nothing() {
    let lake = Lake::new();
    lake.write_bytes("t.csv", b"a,b\n1,x\n2,y\n");
    let session = open(lake.pool()).await;
    let columns = "(a VARCHAR, b VARCHAR)";
    for (name, columns, options) in [
        ("plain", columns, ""),
        ("typed", "(a DOUBLE, b VARCHAR)", ""),
        ("nulls", columns, "OPTIONS (null_value '2')"),
        ("headless", columns, "OPTIONS (has_header 'false')"),
    ] {
        rows(&session, &external(&lake, name, columns, options)).await;
    }
    let sql = "SELECT (SELECT max(a) FROM plain), (SELECT max(a) FROM typed), \
        (SELECT max(a) FROM nulls), (SELECT max(a) FROM headless)";
    expect(&session, sql, &["2|2.0|1|a"]).await;
    assert_eq!(expect(&session, sql, &["2|2.0|1|a"]).await.storage_bytes, 0);
}

#[tokio::test]
async fn a_bad_value_fails_the_same_queries_cold_and_warm() {
    let lake = Lake::new();
    lake.write_bytes("t.csv", b"a,b\n0,1\n1,2\n2,oops\n");
    let session = open(lake.pool()).await;
    rows(&session, &external(&lake, "t", "(a INT, b INT)", "")).await;
    let guarded = "SELECT a FROM t WHERE a <> 0 AND 2 / a = 1";
    let mut errors = vec![];
    for is_warm in [false, true] {
        assert_eq!(is_scanned(&session, guarded).await, is_warm);
        expect(&session, guarded, &["2"]).await;
        errors.push(failure(&session, "SELECT b FROM t").await.to_string());
    }
    assert_mentions(&errors[0], "oops");
    assert_eq!(errors[0], errors[1]);
}

#[tokio::test]
async fn a_query_that_stops_early_leaves_no_short_table() {
    let lake = Lake::new();
    lake.write_bytes("t.csv", csv(9000).as_bytes());
    let session = open(lake.caching()).await;
    expect(&session, "SELECT id FROM t LIMIT 1", &["0"]).await;
    expect(&session, "SELECT max(id) FROM t", &["8999"]).await;
}

#[tokio::test]
async fn cache_table_parses_and_uncache_table_frees() {
    let lake = Lake::new();
    lake.write_bytes("t.csv", csv(100).as_bytes());
    let session = open(lake.caching()).await;
    let columns = "SELECT column_name FROM system.cache \
        WHERE entries > 0 AND column_name <> '(metadata)'";
    let sum = "SELECT sum(id) FROM t";
    rows(&session, "CACHE TABLE t (id)").await;
    expect(&session, columns, &["id"]).await;
    assert_eq!(expect(&session, sum, &["4950"]).await.storage_bytes, 0);
    rows(&session, "UNCACHE TABLE t").await;
    expect(&session, columns, &[]).await;
    assert!(expect(&session, sum, &["4950"]).await.storage_bytes > 0);
}

#[tokio::test]
async fn a_damaged_chunk_is_parsed_again() {
    let lake = Lake::new();
    lake.write_bytes("t.csv", b"id,word\n1,unmistakable\n2,other\n");
    let (settings, sql) = (lake.caching().with_cache_size(MIB), "SELECT * FROM t");
    let answer = ["1|unmistakable", "2|other"];
    let session = open(settings.clone()).await;
    expect(&session, sql, &answer).await;
    session.flush_cache().await;
    drop(session);
    // The statistics have each word too, but not the two side by side.
    let (bytes, chunk) = (
        std::fs::read(lake.pool_file()).unwrap(),
        b"unmistakableother",
    );
    let at = bytes.windows(chunk.len()).position(|it| it == chunk);
    let pool = File::options().write(true).open(lake.pool_file()).unwrap();
    pool.write_all_at(b"U", at.unwrap() as u64).unwrap();

    let session = open(settings).await;
    assert!(is_scanned(&session, sql).await);
    assert!(expect(&session, sql, &answer).await.storage_bytes > 0);
}

#[tokio::test]
async fn a_coordinator_uses_its_own_cached_columns_only_for_a_query_that_it_runs() {
    let lake = Lake::new();
    lake.write_bytes("t.csv", csv(100).as_bytes());
    let workers = Workers::start(1, |_| lake.uncached()).await;
    let session = workers.session(lake.caching()).await;
    let sql = "SELECT sum(id) FROM t";
    rows(&session, "SET nearside.min_distributed_bytes = 10000").await;
    expect(&session, sql, &["4950"]).await;
    let read = expect(&session, sql, &["4950"]).await;
    assert_eq!((read.storage_bytes, read.shuffle_bytes), (0, 0));
    assert!(is_scanned(&session, sql).await);
    rows(&session, "SET nearside.min_distributed_bytes = 0").await;
    assert!(expect(&session, sql, &["4950"]).await.shuffle_bytes > 0);
}
