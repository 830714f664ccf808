//! The settings of a worker, and of a session that has workers.

use std::path::PathBuf;

use nearside_flight_shuffle::{OpenFabric, Transport};

#[derive(Debug, Clone, Default)]
pub(crate) struct ClusterSettings {
    pub(crate) workers: Vec<String>,
    pub(crate) transport: Transport,
    pub(crate) rdma: Option<OpenFabric>,
    pub(crate) spool_dir: Option<PathBuf>,
    pub(crate) spool_size: Option<u64>,
    pub(crate) worker_name: Option<String>,
}
