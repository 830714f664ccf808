//! One task's partitions over loopback, through our exchange and through
//! `datafusion-distributed`'s own. Prints one line of JSON: the median Gbit/s of each.
//!
//! The argument is a Parquet file, whose first rows are sent again and again.

#[path = "../../flight-shuffle/tests/transport/task.rs"]
mod task;

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{AsArray, NullArray, RecordBatch};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::CrossJoinExec;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_distributed::grpc::DefaultChannelResolver;
use datafusion_distributed::{ChannelResolver, DistributedConfig};
use futures::TryStreamExt;
use nearside_flight_shuffle::{Cluster, Exchange, Transport};
use nearside_rpc::Server;
use tokio::task::JoinSet;
use tonic::codegen::http::HeaderMap;
use url::Url;

use self::task::{Task, security, start_worker};

const PARTITIONS: usize = 2;
const REPEATS: usize = 400;
const PASSES: usize = 7;

/// The plan, and the bytes of Arrow data that it yields. Making them costs next to nothing.
async fn repeating(file: &str) -> (Arc<dyn ExecutionPlan>, usize) {
    let session = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    let rows = session
        .read_parquet(file, Default::default())
        .await
        .unwrap()
        .limit(0, Some(8192));
    let batch = rows.unwrap().collect().await.unwrap().remove(0);
    let columns = batch
        .columns()
        .iter()
        .map(|column| match column.as_string_view_opt() {
            Some(strings) => Arc::new(strings.gc()) as _,
            None => column.clone(),
        });
    let batch = RecordBatch::try_new(batch.schema(), columns.collect()).unwrap();
    let bytes = batch.get_array_memory_size() * PARTITIONS * REPEATS;
    // A column of no bytes, since a plan with no columns does not survive serialization.
    let times = [("time", Arc::new(NullArray::new(REPEATS)) as _)];
    let times = RecordBatch::try_from_iter(times).unwrap();
    let times = MemorySourceConfig::try_new_exec(&[vec![times.clone()]], times.schema(), None);
    let rows = MemorySourceConfig::try_new_exec(
        &vec![vec![batch.clone()]; PARTITIONS],
        batch.schema(),
        None,
    );
    (
        Arc::new(CrossJoinExec::new(times.unwrap(), rows.unwrap())),
        bytes,
    )
}

async fn seconds(
    channels: &(dyn ChannelResolver + Send + Sync),
    worker: &Url,
    plan: Arc<dyn ExecutionPlan>,
    compression: &str,
) -> f64 {
    let config = SessionConfig::new().with_option_extension(DistributedConfig::default());
    let context = Arc::new(TaskContext::default().with_session_config(config));
    let mut headers = HeaderMap::new();
    headers.insert(
        "x-datafusion-distributed-config-distributed.compression",
        compression.parse().unwrap(),
    );
    let mut task = Task::start(channels, worker, plan, &context, headers).await;
    let start = Instant::now();
    let count = |rows, batch: RecordBatch| std::future::ready(Ok(rows + batch.num_rows()));
    let consumers: JoinSet<_> = task
        .partitions
        .drain(..)
        .map(|batches| batches.try_fold(0, count))
        .collect();
    let rows: usize = consumers
        .join_all()
        .await
        .into_iter()
        .map(Result::unwrap)
        .sum();
    assert_eq!(rows, 8192 * PARTITIONS * REPEATS);
    start.elapsed().as_secs_f64()
}

#[tokio::main]
async fn main() {
    let Some(file) = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'))
    else {
        return eprintln!("usage: cargo bench --workspace --bench exchange -- FILE.parquet");
    };
    let (plan, bytes) = repeating(&file).await;
    let end = || {
        Exchange::new(
            security(),
            Transport::Tcp,
            None,
            None,
            nearside_qat_io::software_engine(),
            &datafusion::execution::runtime_env::RuntimeEnv::default().memory_pool,
        )
        .unwrap()
    };
    let (_ours, our_url) = start_worker("127.0.0.1", end()).await;
    let ours = Cluster::new(vec![], end()).unwrap().channels();
    let routes =
        nearside_rpc::Routes::new(datafusion_distributed::Worker::default().into_worker_server());
    let server = Server::start("127.0.0.1:0", &security(), routes)
        .await
        .unwrap();
    let stock_url = format!("http://{}", server.address()).parse().unwrap();
    let stock = DefaultChannelResolver::default();

    let ways: [(&str, &(dyn ChannelResolver + Send + Sync), &Url, &str); 3] = [
        ("nearside", ours.as_ref(), &our_url, "none"),
        ("stock", &stock, &stock_url, "lz4"),
        ("stock, uncompressed", &stock, &stock_url, "none"),
    ];
    let mut times = [const { vec![] }; 3];
    for _ in 0..PASSES {
        for ((_, channels, url, compression), times) in ways.iter().zip(&mut times) {
            times.push(seconds(*channels, url, plan.clone(), compression).await);
        }
    }
    let medians = ways.iter().zip(&mut times).map(|((name, ..), times)| {
        times.sort_by(f64::total_cmp);
        format!("{name:?}: {:.2}", bytes as f64 * 8e-9 / times[PASSES / 2])
    });
    println!("{{{}}}", medians.collect::<Vec<_>>().join(", "));
}
