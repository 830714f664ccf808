//! A struct's field that is read by itself.

use super::{check_all, write};
use crate::lake::{Lake, groups_of};
use crate::query::{expect, open, rows};

#[tokio::test]
async fn a_field_is_found_in_files_that_disagree() {
    let structs = [
        "named_struct('a', 1::INT, 'deep', named_struct('t', 'x'))",
        "named_struct('Deep', named_struct('more', 0, 'T', 'y'), 'A', 5000000000)",
        "named_struct('other', 3)",
    ];
    let lake = Lake::new();
    for (table, format) in [("t", "parquet"), ("u", "flat")] {
        for (file, value) in structs.iter().enumerate() {
            let query = format!("SELECT CASE WHEN value = 0 THEN {value} END AS s FROM range(2)");
            write(&lake, &format!("{table}/{file}"), format, &query).await;
        }
        write(&lake, &format!("{table}/3"), format, "SELECT 1 AS n").await;
    }
    let found: &[&str] = &["1|x", "5000000000|y"];
    let cases: [(&str, &[&str]); 5] = [
        ("SELECT s.a, s.deep.t FROM t WHERE s.a > 0", found),
        ("SELECT s.a, s.deep.t FROM u WHERE s.a > 0", found),
        ("SELECT count(*) FROM t WHERE s.deep.t IS NULL", &["5"]),
        ("SELECT count(s.a), count(s.deep) FROM t", &["2|2"]),
        ("SELECT count(s.a), count(s.deep) FROM u", &["2|2"]),
    ];
    check_all(&lake, &cases).await;
}

/// Ten row groups in the order of `s.n`. Nearly all of their bytes are those of `s.noise`.
async fn wide_structs() -> Lake {
    let lake = Lake::new();
    let query = "SELECT CASE WHEN value % 10 > 0 THEN \
                 named_struct('n', value, 'noise', sha512(CAST(value AS VARCHAR))) END AS s \
                 FROM range(5000)";
    lake.create_with("t.parquet", query, groups_of(500)).await;
    lake
}

#[tokio::test]
async fn only_the_field_is_read_and_its_statistics_prune() {
    let lake = wide_structs().await;
    let session = open(lake.uncached()).await;
    let whole = expect(&session, "SELECT count(s) FROM t", &["4500"]).await;
    let sql = "SELECT max(x.n + 1) FROM (SELECT s AS x FROM t) renamed";
    let field = expect(&session, sql, &["5000"]).await;
    assert!(field.storage_bytes * 4 < whole.storage_bytes, "{field:?}");
    let sql = "SELECT s.n FROM t WHERE s.n = 777";
    let pruned = expect(&session, sql, &["777"]).await;
    assert!(pruned.storage_bytes * 5 < field.storage_bytes, "{pruned:?}");
}

#[tokio::test]
async fn a_cached_struct_gives_its_fields() {
    let lake = wide_structs().await;
    let session = open(lake.caching()).await;
    rows(&session, "CACHE TABLE t").await;
    let read = expect(&session, "SELECT count(s.n) FROM t", &["4500"]).await;
    assert_eq!(read.storage_bytes, 0);
}
