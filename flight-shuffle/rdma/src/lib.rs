//! One-sided RDMA reads for the exchange, over rdma-core.
//!
//! The implementation is behind the feature `rdma`. It loads libibverbs at run
//! time, so a build that has it still starts on a machine that lacks RDMA.

#[cfg(feature = "rdma")]
mod verbs;

use std::io;
use std::sync::Arc;

use nearside_rpc::Fabric;

/// Opens this machine's RoCE and InfiniBand devices, or says in one sentence why there are none.
pub fn open() -> io::Result<Arc<dyn Fabric>> {
    #[cfg(feature = "rdma")]
    return Ok(Arc::new(verbs::Devices::open()?));
    #[cfg(not(feature = "rdma"))]
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "this build has no RDMA: build it with `--features rdma`",
    ))
}
