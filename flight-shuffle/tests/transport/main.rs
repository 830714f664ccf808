//! The exchange between a worker and a consumer in this process, over TCP and over RDMA.
//!
//! The `rdma_` tests need a device: `.ci/guest BINARY --ignored`, with the feature `rdma`.

mod negotiation;
mod pair;
mod suite;
mod task;
mod tls;
