//! What every transport must do.

use std::path::PathBuf;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use nearside_flight_shuffle::Transport;
use nearside_pmem_cache::Spool;

use crate::pair::{MIB, Pair, eventually, metric, numbers, plan_of};

macro_rules! suite {
    ($($test:ident),*) => {
        mod tcp_transport {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test(super::Transport::Tcp).await;
            })*
        }
        mod rdma_transport {
            $(#[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs an RDMA device and the feature rdma"]
            async fn $test() {
                super::$test(super::Transport::Rdma).await;
            })*
        }
    };
}

suite!(
    every_type_arrives_as_it_was,
    bodies_go_by_the_transport_and_in_order,
    a_stalled_partition_holds_up_no_other_and_little_memory,
    a_producer_runs_ahead_into_the_spool,
    a_full_spool_makes_the_producer_wait,
    a_consumer_that_leaves_frees_everything,
    a_producers_error_arrives_after_no_wrong_row,
    a_lost_producer_is_an_error_and_not_an_end
);

fn one_partition() -> SessionContext {
    SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1))
}

fn whole(batches: &[RecordBatch]) -> RecordBatch {
    concat_batches(&batches[0].schema(), batches).unwrap()
}

/// Persistent memory where there is some.
fn spool(bytes: u64) -> Option<Spool> {
    let dir = std::env::var_os("TEST_DAX_DIR").map_or_else(std::env::temp_dir, PathBuf::from);
    Some(Spool::open(&dir, bytes).unwrap())
}

async fn every_type_arrives_as_it_was(transport: Transport) {
    let sql = "SELECT value, nullif(value % 3, 0)::DECIMAL(30, 2) AS wide, value % 2 = 0 AS flag, NULL AS nothing, \
        arrow_cast(md5(value::text), 'Utf8View') AS view, [value, NULL] AS list, \
        arrow_cast((value / 5000)::text, 'Dictionary(Int32, Utf8)') AS coded, \
        named_struct('at', arrow_cast(value, 'Timestamp(Second, Some(\"+02:00\"))')) AS nested, \
        repeat('x', CASE WHEN value = 19999 THEN 20000000 ELSE 1 END) AS huge FROM range(20000) WHERE value % 7 > 0 OR value > 19000";
    let frame = one_partition().sql(sql).await.unwrap();
    let expected = frame.clone().collect().await.unwrap();
    let pair = Pair::new(transport, transport, None).await;
    let mut task = pair
        .start(frame.create_physical_plan().await.unwrap())
        .await;
    let received: Vec<_> = task.partitions.remove(0).try_collect().await.unwrap();
    assert!(whole(&received) == whole(&expected));
}

async fn bodies_go_by_the_transport_and_in_order(transport: Transport) {
    let mut sent = [numbers(0, 6 * MIB), numbers(1 << 40, 3 * MIB), vec![]];
    let small = sent[0][0].slice(0, 5);
    sent[0].push(small);
    let pair = Pair::new(transport, transport, None).await;
    let mut task = pair.start(plan_of(&sent)).await;
    let lanes = task
        .partitions
        .drain(..)
        .map(TryStreamExt::try_collect::<Vec<_>>);
    assert!(try_join_all(lanes).await.unwrap() == sent);

    let [tcp, rdma] = ["shuffle_tcp_bytes_total", "shuffle_rdma_bytes_total"]
        .map(|name| metric(&pair.consumer, name));
    match transport {
        Transport::Rdma => assert!(
            rdma >= 9 * MIB && (1..MIB / 8).contains(&tcp),
            "{tcp}, {rdma}"
        ),
        _ => assert!(tcp >= 9 * MIB && rdma == 0, "{tcp}, {rdma}"),
    }
    pair.is_left_empty().await;
}

async fn a_stalled_partition_holds_up_no_other_and_little_memory(transport: Transport) {
    let sent = [numbers(0, 12 * MIB), numbers(1 << 40, 12 * MIB)];
    let pair = Pair::new(transport, transport, None).await;
    let mut task = pair.start(plan_of(&sent)).await;
    assert!(
        task.partitions
            .remove(1)
            .try_collect::<Vec<_>>()
            .await
            .unwrap()
            == sent[1]
    );
    let waiting = || metric(&pair.consumer, "shuffle_waiting_bytes");
    eventually("the stalled lane fills", || waiting() > 3 * MIB).await;
    assert!(waiting() <= 4 * MIB);
    assert!(
        task.partitions
            .remove(0)
            .try_collect::<Vec<_>>()
            .await
            .unwrap()
            == sent[0]
    );
}

/// Stalls the consumer until the spool holds `spooled`, and then reads everything.
pub(crate) async fn read_behind(pair: &Pair, spooled: u64) {
    let sent = [numbers(0, 20 * MIB)];
    let mut task = pair.start(plan_of(&sent)).await;
    let mut batches = task.partitions.remove(0);
    let mut received = vec![batches.next().await.unwrap().unwrap()];
    eventually("the spool fills", || {
        metric(&pair.producer, "spool_bytes") >= spooled
    })
    .await;
    received.extend(batches.try_collect::<Vec<_>>().await.unwrap());
    assert!(received == sent[0]);
    pair.is_left_empty().await;
}

async fn a_producer_runs_ahead_into_the_spool(transport: Transport) {
    read_behind(
        &Pair::new(transport, transport, spool(64 * MIB)).await,
        11 * MIB,
    )
    .await;
}

async fn a_full_spool_makes_the_producer_wait(transport: Transport) {
    read_behind(&Pair::new(transport, transport, spool(2 * MIB)).await, MIB).await;
}

async fn a_consumer_that_leaves_frees_everything(transport: Transport) {
    let sent = [numbers(0, 12 * MIB), numbers(1 << 40, 12 * MIB)];
    let pair = Pair::new(transport, transport, spool(64 * MIB)).await;
    let mut task = pair.start(plan_of(&sent)).await;
    task.partitions[0].next().await.unwrap().unwrap();
    eventually("the spool fills", || {
        metric(&pair.producer, "spool_bytes") > 12 * MIB
    })
    .await;
    drop(task.partitions.remove(0));
    eventually("one lane's spool is freed", || {
        metric(&pair.producer, "spool_bytes") < 10 * MIB
    })
    .await;
    assert_eq!(
        task.partitions[0].next().await.unwrap().unwrap(),
        sent[1][0]
    );
    task.partitions.clear();
    pair.is_left_empty().await;
}

async fn a_producers_error_arrives_after_no_wrong_row(transport: Transport) {
    let frame = one_partition()
        .sql("SELECT value * 1048576 + 0 / (value - 50000) AS n FROM range(100000)")
        .await
        .unwrap();
    let pair = Pair::new(transport, transport, None).await;
    let mut task = pair
        .start(frame.create_physical_plan().await.unwrap())
        .await;
    let mut expected = numbers(0, MIB).into_iter();
    let error = loop {
        match task.partitions[0].next().await.unwrap() {
            Ok(batch) => assert_eq!(batch.column(0), expected.next().unwrap().column(0)),
            Err(error) => break error.to_string(),
        }
    };
    assert!(error.contains("Divide by zero"), "{error}");
}

async fn a_lost_producer_is_an_error_and_not_an_end(transport: Transport) {
    let mut pair = Pair::new(transport, transport, None).await;
    let mut task = pair.start(plan_of(&[numbers(0, 20 * MIB)])).await;
    task.partitions[0].next().await.unwrap().unwrap();
    pair.server = None;
    let error = task
        .partitions
        .remove(0)
        .try_collect::<Vec<_>>()
        .await
        .map(drop)
        .unwrap_err()
        .to_string();
    assert!(
        error.contains(&format!("the worker {} was lost", pair.url.authority())),
        "{error}"
    );
    pair.is_left_empty().await;
}
