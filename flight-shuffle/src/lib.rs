//! Runs a query's stages on workers.
//!
//! `datafusion-distributed` cuts a plan into stages and hands out their tasks.
//! This crate is what lies around that: the [`Exchange`] that carries batches by
//! Arrow Flight, with their bodies by RDMA READ or TCP; the [`Worker`] that runs
//! tasks; and the [`Cluster`] that places row groups and recovers a query.
//!
//! This crate is a part of `nearside`, which is the supported interface.

mod channel;
mod coordinator;
mod detour;
mod exchange;
mod fault;
mod operators;
mod peers;
mod protocol;
mod settings;
mod worker;

pub use coordinator::{Cluster, Planners, Sharing, Subplan};
pub use exchange::{Exchange, OpenFabric, Transport};
pub use fault::{Code, Fault};
pub use protocol::Usage;
pub use worker::{Worker, WorkerHost};

/// The rows of one partition.
type Batches = futures::stream::BoxStream<
    'static,
    datafusion::common::Result<datafusion::arrow::array::RecordBatch>,
>;
