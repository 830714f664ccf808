//! The builder's methods for workers.

use std::path::PathBuf;

use nearside_flight_shuffle::{OpenFabric, Transport};

use crate::Builder;

impl Builder {
    /// Runs large queries on these workers. Each is `HOST:PORT`, and a host name stands for all its addresses.
    pub fn with_workers<A: Into<String>>(mut self, addresses: impl IntoIterator<Item = A>) -> Self {
        self.cluster
            .workers
            .extend(addresses.into_iter().map(Into::into));
        self
    }

    /// How batches travel to and from workers.
    pub fn with_transport(mut self, transport: Transport) -> Self {
        self.cluster.transport = transport;
        self
    }

    /// Gives the transport RDMA. Pass `nearside_rdma::open`, from that crate built with its feature `rdma`.
    pub fn with_rdma(mut self, open: OpenFabric) -> Self {
        self.cluster.rdma = Some(open);
        self
    }

    /// Lets a worker keep what its consumers are not ready for in `dir`: a folder, best on a DAX mount, or a devdax device.
    pub fn with_spool_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.cluster.spool_dir = Some(dir.into());
        self
    }

    /// Bounds the spool, which is otherwise 8 GiB at most.
    pub fn with_spool_size(mut self, bytes: u64) -> Self {
        self.cluster.spool_size = Some(bytes);
        self
    }

    /// Row groups are placed by a worker's name, which is otherwise its address. With a
    /// name of its own it keeps them, and the use of its cache, when its address changes.
    pub fn with_worker_name(mut self, name: impl Into<String>) -> Self {
        self.cluster.worker_name = Some(name.into());
        self
    }
}
