//! Carries a task's partitions to the tasks that consume them.
//!
//! One call carries a range of partitions, each in a lane with credit of its
//! own. A consumer that stalls holds up only its lane, and what is in flight
//! is bounded by the credit.

mod call;
mod frame;
mod kept;
mod links;
mod receive;
mod send;
mod serve_link;
mod spooling;
mod transport;
mod window;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use nearside_pmem_cache::{Medium, Spool};
use nearside_qat_io::Engine;
use nearside_rpc::{Metrics, Security};

use self::links::Links;
use crate::peers::Peers;
pub(crate) use call::{Answers, Inbound};
pub(crate) use kept::KeptOutput;
pub(crate) use spooling::Output;
pub use transport::{OpenFabric, Transport};

/// One process's end of all its exchanges.
pub struct Exchange {
    pub(crate) peers: Peers,
    links: Links,
    spool: Option<Spool>,
    engine: Arc<dyn Engine>,
    tcp_bytes: AtomicU64,
    rdma_bytes: AtomicU64,
    spooled_bytes: AtomicU64,
    in_place_bytes: AtomicU64,
    /// Its clones count the calls that are sending or receiving.
    calls: Arc<()>,
    /// Received, and not yet taken by a consumer.
    waiting: MemoryReservation,
}

impl Exchange {
    /// Fails if `transport` demands a device that `fabric` does not find.
    pub fn new(
        security: Security,
        transport: Transport,
        fabric: Option<OpenFabric>,
        spool: Option<Spool>,
        engine: Arc<dyn Engine>,
        memory: &Arc<dyn MemoryPool>,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            links: Links::new(transport, fabric, &security)?,
            peers: Peers::new(security, nearside_stores::io_runtime()?.clone()),
            spool,
            engine,
            tcp_bytes: AtomicU64::new(0),
            rdma_bytes: AtomicU64::new(0),
            spooled_bytes: AtomicU64::new(0),
            in_place_bytes: AtomicU64::new(0),
            calls: Arc::default(),
            waiting: MemoryConsumer::new("batches from workers").register(memory),
        }))
    }

    pub(crate) fn received_bytes(&self) -> u64 {
        self.tcp_bytes.load(Relaxed) + self.rdma_bytes.load(Relaxed)
    }

    /// Adds its counters to a page.
    pub fn report(&self, metrics: &mut Metrics) {
        for (name, help, bytes) in [
            (
                "shuffle_tcp_bytes",
                "Bytes received over TCP",
                &self.tcp_bytes,
            ),
            (
                "shuffle_rdma_bytes",
                "Bytes received by RDMA READ",
                &self.rdma_bytes,
            ),
            (
                "spooled_bytes",
                "Bytes written to the spool",
                &self.spooled_bytes,
            ),
            (
                "spool_registered_bytes",
                "Bytes served by RDMA from the spool without a copy",
                &self.in_place_bytes,
            ),
        ] {
            metrics.counter(name, help, bytes.load(Relaxed));
        }
        metrics.counters(self.engine.counters());
        let calls = Arc::strong_count(&self.calls) - 1;
        metrics.gauge(
            "shuffle_calls",
            "Calls that are sending or receiving batches",
            calls,
        );
        let waiting = self.waiting.size();
        metrics.gauge(
            "shuffle_waiting_bytes",
            "Bytes received and not yet consumed",
            waiting,
        );
        let spool = self.spool.as_ref();
        metrics.gauge(
            "spool_bytes",
            "Bytes in the spool",
            spool.map_or(0, Spool::used_bytes),
        );
        let is_dax = spool.is_some_and(|spool| spool.medium() == Medium::Dax);
        metrics.gauge(
            "spool_is_dax",
            "1 if the spool is in persistent memory",
            u8::from(is_dax),
        );
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange").finish_non_exhaustive()
    }
}
