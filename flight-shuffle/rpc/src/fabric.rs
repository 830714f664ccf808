//! What the exchange needs of an RDMA device. It stands here, apart from its one
//! implementation, so that turning RDMA on recompiles nothing that uses DataFusion.

use std::fmt::Debug;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use tonic::codegen::{BoxFuture, Bytes};

/// A way for one process to read another's memory.
pub trait Fabric: Debug + Send + Sync {
    /// The devices, for a person to read.
    fn describe(&self) -> String;

    /// Makes this process's end of a link to one peer, on the device that has
    /// the `local` address if one has. May block.
    fn link(&self, local: Option<IpAddr>) -> io::Result<Arc<dyn Link>>;
}

/// One end of a link. Either end may expose memory, and read the other's.
pub trait Link: Debug + Send + Sync {
    /// What the other end needs for [`Link::connect`].
    fn details(&self) -> Vec<u8>;

    /// Joins this end to the one with these details. May block.
    fn connect(&self, peer: &[u8]) -> io::Result<()>;

    /// Copies `body` into the link's bounded pool of registered memory. `None`
    /// if there is no room for it now.
    fn expose_copy(&self, body: &[u8]) -> Option<Exposed>;

    /// Registers `body` where it lies. `None` if the device refuses that memory.
    fn expose_in_place(&self, body: &Bytes) -> Option<Exposed>;

    /// Reads what the other end exposed, into memory that is aligned to 64 bytes
    /// and belongs to no pool. After a failure every later read fails too.
    fn read(&self, remote: RemoteBody) -> BoxFuture<Bytes, io::Error>;
}

/// Where the other end of a link finds a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteBody {
    /// In the memory of the process that exposed it.
    pub address: u64,
    /// In bytes.
    pub length: u64,
    /// The key of the memory region.
    pub key: u32,
}

/// A body that the other end may read until this is dropped.
#[derive(Debug)]
pub struct Exposed {
    /// What to tell the other end.
    pub remote: RemoteBody,
    /// Releases the memory when dropped.
    pub lease: Box<dyn Debug + Send + Sync>,
}
