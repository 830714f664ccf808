//! The plan that each rule gives. `INSTA_UPDATE=always` writes the snapshots anew.

use insta::assert_snapshot;
use nearside::Builder;

use crate::lake::{url_of, without_cache};
use crate::query::{explain, open, rows};
use crate::rules::star;

/// A scan by its file's name, without what differs between machines.
fn portable(line: &str) -> String {
    let Some((indent, details)) = line.split_once("DataSourceExec: file_groups=") else {
        return line.to_owned();
    };
    let (path, _) = details.split_once(".parquet").unwrap();
    let (_, details) = details.split_once("file_type=nearside").unwrap();
    let (details, _) = details.split_once(", decompressor=").unwrap();
    format!(
        "{indent}Scan {}{details}",
        path.rsplit(['/', '[']).next().unwrap()
    )
}

/// The plan of the last of `statements`.
async fn plan(settings: Builder, statements: &str) -> String {
    let session = open(settings).await;
    let mut statements: Vec<_> = statements.split(';').collect();
    let query = statements.pop().unwrap();
    for statement in statements {
        rows(&session, statement).await;
    }
    let plan = explain(&session, query).await;
    let lines = plan.trim_start_matches("physical_plan|").lines();
    lines.map(portable).collect::<Vec<_>>().join("\n")
}

#[tokio::test]
async fn in_one_process() {
    let lake = star().await;
    for (rule, sql) in [
        (
            "join_order_and_key_filters",
            "SELECT noise FROM events JOIN kinds USING (kind) JOIN families USING (family) WHERE name = 'f3'",
        ),
        (
            "barriers",
            "SELECT flag FROM kinds LEFT JOIN (SELECT kind, 1 AS flag FROM picked) p USING (kind) ORDER BY flag",
        ),
        (
            "limit_fences",
            "SELECT * FROM (SELECT * FROM kinds ORDER BY family LIMIT 3 OFFSET 2) page ORDER BY family, kind",
        ),
        (
            "whole_partitions",
            "SET nearside.fast_paths = false; SELECT count(*) OVER (ORDER BY nullif(kind, 1) RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING) AS n FROM picked",
        ),
        (
            "common_subplans",
            "WITH totals AS (SELECT kind, count(*) AS n FROM events GROUP BY kind) \
             SELECT kind FROM totals WHERE n = (SELECT max(n) FROM totals)",
        ),
        (
            "fast_paths",
            "SELECT kind, max(id) FROM events GROUP BY kind",
        ),
    ] {
        assert_snapshot!(rule, plan(lake.uncached(), sql).await, sql);
    }
}

#[tokio::test]
async fn with_a_storage_node() {
    let lake = star().await;
    let node = lake.node().await;
    for (rule, sql) in [
        ("early_filter", "SELECT noise FROM events WHERE kind = 7"),
        (
            "reduce_at_node",
            "SET nearside.pushdown = always; SELECT kind, max(id) FROM events GROUP BY kind",
        ),
    ] {
        let settings = without_cache().with_data(url_of(&node));
        assert_snapshot!(rule, plan(settings, sql).await, sql);
    }
}
