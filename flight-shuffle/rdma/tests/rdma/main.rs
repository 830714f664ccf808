//! The fabric through its public interface.
//!
//! Tests named `rdma_` need the feature `rdma`, root, and the devices that `.ci/guest` provides.

#[cfg(feature = "rdma")]
mod failures;
#[cfg(feature = "rdma")]
mod memory;
mod opening;
#[cfg(feature = "rdma")]
mod reads;
#[cfg(feature = "rdma")]
mod routes;
#[cfg(feature = "rdma")]
mod support;
