//! A producer and a consumer, and their counters.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::ExecutionPlan;
use nearside_flight_shuffle::{Cluster, Exchange, Transport};
use nearside_pmem_cache::Spool;
use nearside_rpc::{Metrics, Server};
use url::Url;

use crate::task::{Task, security, start_worker};

pub(crate) const MIB: u64 = 1 << 20;

pub(crate) struct Pair {
    pub(crate) producer: Arc<Exchange>,
    pub(crate) consumer: Arc<Exchange>,
    pub(crate) server: Option<Server>,
    pub(crate) url: Url,
}

impl Pair {
    pub(crate) async fn new(
        producer: Transport,
        consumer: Transport,
        spool: Option<Spool>,
    ) -> Self {
        let host = match [producer, consumer] {
            [Transport::Tcp, Transport::Tcp] => "127.0.0.1".to_owned(),
            _ => std::env::var("TEST_RDMA_ADDRESS").expect("run this in .ci/guest"),
        };
        let end = |transport, spool| {
            Exchange::new(
                security(),
                transport,
                Some(nearside_rdma::open),
                spool,
                nearside_qat_io::software_engine(),
                &datafusion::execution::runtime_env::RuntimeEnv::default().memory_pool,
            )
            .unwrap()
        };
        let (producer, consumer) = (end(producer, spool), end(consumer, None));
        let (server, url) = start_worker(&host, producer.clone()).await;
        Self {
            producer,
            consumer,
            server: Some(server),
            url,
        }
    }

    pub(crate) async fn start(&self, plan: Arc<dyn ExecutionPlan>) -> Task {
        let channels = Cluster::new(vec![], self.consumer.clone())
            .unwrap()
            .channels();
        Task::start(
            channels.as_ref(),
            &self.url,
            plan,
            &Arc::default(),
            Default::default(),
        )
        .await
    }

    pub(crate) async fn is_left_empty(&self) {
        for (end, name) in [
            (&self.producer, "shuffle_calls"),
            (&self.producer, "spool_bytes"),
            (&self.consumer, "shuffle_calls"),
            (&self.consumer, "shuffle_waiting_bytes"),
        ] {
            eventually(name, || metric(end, name) == 0).await;
        }
    }
}

pub(crate) fn metric(exchange: &Exchange, name: &str) -> u64 {
    let mut metrics = Metrics::default();
    exchange.report(&mut metrics);
    let (page, start) = (metrics.to_string(), format!("nearside_{name} "));
    page.lines()
        .find_map(|line| line.strip_prefix(&start))
        .unwrap()
        .parse()
        .unwrap()
}

pub(crate) async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "{what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub(crate) fn plan_of(partitions: &[Vec<RecordBatch>]) -> Arc<dyn ExecutionPlan> {
    MemorySourceConfig::try_new_exec(partitions, partitions[0][0].schema(), None).unwrap()
}

/// Batches of 64 KiB that count up from `first`.
pub(crate) fn numbers(first: i64, bytes: u64) -> Vec<RecordBatch> {
    let batch = |index: i64| {
        // So far apart that they travel at their full width.
        let values = (first + index * 8192..).take(8192);
        let values = Int64Array::from_iter_values(values.map(|value| value << 20));
        RecordBatch::try_from_iter([("n", Arc::new(values) as ArrayRef)]).unwrap()
    };
    (0..(bytes >> 16) as i64).map(batch).collect()
}
