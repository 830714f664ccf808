//! A cluster with RDMA and persistent memory: `.ci/guest BINARY --ignored rdma_`.

use std::env::var;

use nearside_tpch_data::{generate, query};

use super::{EVERY_QUERY, STREAMED, Worker, shell, worker};
use crate::harness::{Home, Run, wait_until};

#[test]
#[ignore = "needs an RDMA device, a DAX file system and the feature rdma"]
fn rdma_carries_a_tpch_join_whose_spool_is_on_dax() {
    let home = Home::new();
    generate(&home.path("data"), 0.01).unwrap();
    let (address, spool) = (
        var("TEST_RDMA_ADDRESS").unwrap() + ":0",
        var("TEST_DAX_DIR").unwrap(),
    );
    let rdma = ["--insecure", "--transport", "rdma"];
    let workers = [(); 2]
        .map(|()| Worker::start(worker(&home, &address, &rdma).args(["--spool-dir", &spool])));
    let total = |name| {
        workers
            .iter()
            .map(|worker| worker.metric(name))
            .sum::<u64>()
    };
    let alone = |sql: &str| {
        home.sql(&["--no-cache", "--data", "data"], sql)
            .run()
            .output()
    };
    let together = |sql: &str| {
        shell(&home, &workers, "data")
            .args(rdma)
            .args(["-c", EVERY_QUERY, "-c", sql])
            .start()
    };

    let profit = query(9).unwrap();
    assert_eq!(together(&profit).finish().output(), alone(&profit));

    // About 40 MB in 60 batches, far more than pipes and credit hold.
    let items = "SET datafusion.execution.batch_size = 1000; \
        SELECT l_orderkey, l_linenumber, repeat(l_comment, 24) AS long, o_clerk, o_totalprice \
        FROM lineitem JOIN orders ON l_orderkey = o_orderkey ORDER BY 1, 2";
    let stalled = together(&format!("{STREAMED} {items}"));
    wait_until(|| total("spool_bytes") > 1 << 20);
    assert!(stalled.finish().output() == alone(items));

    let (by_rdma, by_tcp) = (
        total("shuffle_rdma_bytes_total"),
        total("shuffle_tcp_bytes_total"),
    );
    assert!(
        by_rdma > 256 << 10 && by_rdma > 5 * by_tcp,
        "{by_rdma}, {by_tcp}"
    );
    assert_eq!(total("spool_is_dax"), 2);
    workers.iter().for_each(Worker::is_left_empty);
}
