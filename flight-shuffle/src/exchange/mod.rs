//! Carries a task's partitions to the tasks that consume them.
//!
//! One call carries a range of partitions, each in a lane with credit of its
//! own. A consumer that stalls holds up only its lane, and what is in flight
//! is bounded by the credit.

mod frame;
mod links;
mod receive;
mod send;
mod spooling;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::common::{DataFusionError, Result, config_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use nearside_pmem_cache::{Medium, Spool};
use nearside_qat_io::Engine;
use nearside_rpc::{Metrics, Security};

use self::links::Links;
pub use self::links::OpenFabric;
pub(crate) use self::send::{Answers, Inbound};
use crate::peers::Peers;

/// How the bodies of batches travel between processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// RDMA between each pair of processes whose devices reach each other and that use no TLS. Otherwise TCP.
    #[default]
    Auto,
    /// RDMA, whose bodies go in the clear even with TLS. A missing device or a peer that it cannot reach is an error.
    Rdma,
    /// TCP alone, inside TLS if that is on.
    Tcp,
}

impl FromStr for Transport {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "rdma" => Ok(Self::Rdma),
            "tcp" => Ok(Self::Tcp),
            _ => config_err!("the transport is auto, rdma or tcp, not '{text}'"),
        }
    }
}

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

/// How many bytes each lane of a call may have in flight. Both ends work it out alike.
#[derive(Clone, Copy)]
struct Window(u32);

impl Window {
    const CALL_BYTES: u32 = 8 << 20;
    const LEAST_LANE_BYTES: u32 = 512 << 10;

    fn of(lanes: usize) -> Self {
        Self((Self::CALL_BYTES / lanes.max(1) as u32).max(Self::LEAST_LANE_BYTES))
    }

    /// At most half, so that any frame can go while the receiver withholds a quarter.
    fn cost(self, frame: &frame::Frame) -> u32 {
        frame.bytes().min(self.0 as usize / 2) as u32
    }

    fn is_worth_returning(self, credit: u32) -> bool {
        credit >= self.0 / 4
    }
}
