//! A persistent, crash-safe cache of byte values on a mapped pool, shared by
//! the processes of one user.
//!
//! On persistent memory the pool is mapped and flushed through libpmem.
//! Elsewhere it is an ordinary mapped file with the same format, which
//! `docs/pool-format.md` describes. A hit returns the pool's own memory.
//! A [`Spool`] is scratch space on the same media.
//!
//! ```
//! use bytes::Bytes;
//! use nearside_pmem_cache::{Cache, Key, Label, Options};
//!
//! # let folder = tempfile::tempdir()?;
//! let cache = Cache::open(Options::new(folder.path()).with_size(64 << 20))?;
//! let key = Key::of(&[b"orders.parquet", b"etag-1", b"o_orderkey"]);
//! let label = Label::new("orders", "o_orderkey");
//!
//! assert_eq!(cache.get(key, &label), None);
//! cache.offer(key, &label, vec![Bytes::from("a decoded chunk")]);
//! cache.flush();
//! assert_eq!(cache.get(key, &label), Some(vec![Bytes::from("a decoded chunk")]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cache;
mod deferred;
mod device;
mod entry;
mod error;
mod folder;
mod held;
mod index;
mod key;
mod ledger;
mod medium;
mod numa;
mod policy;
mod pool;
#[cfg(test)]
mod power_cut;
mod queue;
mod report;
mod space;
mod spool;
mod store;
mod usage;
mod writer;

pub use cache::{Cache, Options};
pub use error::{Error, Result};
pub use held::Held;
pub use key::{Key, Label};
pub use medium::{Medium, Probe, probe};
pub use numa::{NumaNode, OnNode, numa_nodes};
pub use report::{LabelStatus, PoolStatus, Status, Verification};
pub use spool::Spool;
