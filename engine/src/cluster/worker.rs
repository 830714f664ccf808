//! Running a worker in this process.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::DataFusionError;
use datafusion::datasource::file_format::FileFormat;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use nearside_flight_shuffle::{self as shuffle, Exchange, Fault, Usage, WorkerHost};
use nearside_physical_plans::{NearData, NodePlace, ScanContext, ScanHost, Store};
use nearside_pmem_cache::Spool;
use nearside_rpc::Server;
use nearside_tables::{Lake, described_format};

use crate::{Builder, Error, Result};

const DEFAULT_SPOOL_BYTES: u64 = 8 << 30;
/// How long a shutdown waits for queries in progress. Those that take longer go to the other workers.
const DRAIN_LIMIT: Duration = Duration::from_secs(30);

/// A running worker. It stops when dropped.
#[derive(Debug)]
pub struct Worker {
    server: Server,
    tasks: Arc<shuffle::Worker>,
    lake: Arc<Lake>,
}

impl Worker {
    /// Where it listens, for [`Builder::with_workers`].
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Waits until what its scans have read is in the cache pool.
    pub async fn flush_cache(&self) {
        self.lake.scans.flush().await;
    }

    /// Turns new queries away, gives those in progress 30 seconds, finishes the cache's fills and stops.
    pub async fn shutdown(self) {
        match tokio::time::timeout(DRAIN_LIMIT, self.tasks.drain()).await {
            Ok(()) => self.server.shutdown().await,
            Err(_) => drop(self.server),
        }
        self.lake.scans.flush().await;
    }
}

impl Builder {
    pub(crate) fn exchange(
        &self,
        lake: &Lake,
        runtime: &RuntimeEnv,
        spool: Option<Spool>,
    ) -> Result<Arc<Exchange>> {
        let engine = lake.scans.engine().clone();
        Ok(Exchange::new(
            self.security.clone(),
            self.cluster.transport,
            self.cluster.rdma,
            spool,
            engine,
            &runtime.memory_pool,
        )?)
    }

    /// Runs the tasks of any coordinator that has the token, on the current runtime. It reads
    /// the files that they name with this process's credentials.
    ///
    /// `address` may have port 0. One that is not on loopback needs a
    /// [`Security`](crate::Security) with a token and TLS, or one marked insecure.
    pub async fn worker(self, address: &str) -> Result<Worker> {
        let spool =
            self.cluster.spool_dir.as_ref().map(|dir| {
                Spool::open(dir, self.cluster.spool_size.unwrap_or(DEFAULT_SPOOL_BYTES))
            });
        let spool = spool
            .transpose()
            .map_err(|error| Error::configuration(error.to_string()))?;
        let (lake, runtime) = self.lake_and_runtime(&RuntimeEnv::default(), None)?;
        let exchange = self.exchange(&lake, &runtime, spool)?;
        let threads = self
            .threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let tasks = shuffle::Worker::new(
            Arc::new(LakeHost {
                lake: lake.clone(),
                threads,
            }),
            exchange,
            runtime,
            self.cluster.worker_name.clone(),
        );
        let server = self.serve(address, tasks.routes()).await?;
        Ok(Worker {
            server,
            tasks,
            lake,
        })
    }
}

#[derive(Debug)]
struct LakeHost {
    lake: Arc<Lake>,
    threads: usize,
}

impl ScanHost for LakeHost {
    fn context(&self) -> Arc<ScanContext> {
        self.lake.scans.clone()
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn store(&self, url: &ObjectStoreUrl) -> Result<Arc<Store>, DataFusionError> {
        self.lake.stores.store(url)
    }

    fn node(&self, place: &NodePlace) -> Result<Arc<dyn NearData>, DataFusionError> {
        Ok(self.lake.stores.node_at(place)?)
    }

    fn format(
        &self,
        description: &[u8],
        memory: &Arc<dyn MemoryPool>,
    ) -> Result<Arc<dyn FileFormat>, DataFusionError> {
        described_format(description, self.lake.scans.engine(), memory)
    }
}

impl WorkerHost for LakeHost {
    fn usage(&self) -> Usage {
        Usage {
            storage_bytes: self.lake.stores.traffic().bytes(),
            storage_requests: self.lake.stores.traffic().requests(),
            pushed_row_groups: self.lake.scans.pushed_row_groups(),
            cache_bytes: self.lake.scans.cache_bytes(),
            shuffle_bytes: 0,
        }
    }

    fn describe(&self, error: DataFusionError) -> Fault {
        Error::from(error).into_fault()
    }
}
