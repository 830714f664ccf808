//! A sort with a limit opens files in the order of the log's statistics.

use serde_json::json;

use super::log::{commit, number, numbers, with_stats};
use crate::lake::Lake;
use crate::query::{expect, explain, figure, open};

#[tokio::test]
async fn files_that_cannot_come_first_stay_unopened() {
    let (lake, mut actions) = (Lake::new(), numbers(&[]).to_vec());
    for n in 0..24 {
        let (bounds, nulls) = (json!({"n": n}), json!({"n": 0}));
        let stats =
            json!({"numRecords": 1, "minValues": bounds, "maxValues": bounds, "nullCount": nulls});
        actions.push(with_stats(number(&lake, n).await, stats));
    }
    commit(&lake, 0, &actions);
    let session = open(lake.uncached().with_threads(1)).await;
    expect(
        &session,
        "SELECT n FROM t ORDER BY n LIMIT 3",
        &["0", "1", "2"],
    )
    .await;
    let sql = "SELECT n FROM t ORDER BY n DESC LIMIT 1";
    expect(&session, sql, &["23"]).await;
    let plan = explain(&session, &format!("ANALYZE {sql}")).await;
    assert!(figure(&plan, "files_skipped=") >= 20.0, "{plan}");
}
