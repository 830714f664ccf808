//! SQL over Parquet in an object store, filtered near the data and cached.
//!
//! Nearside is an extension of [Apache DataFusion](datafusion). A [`Builder`]
//! gives a `SessionContext` whose Parquet tables are read by Nearside's scan and
//! planned by its rules. There is no load step, and the SQL does not change.
//!
//! ```
//! use nearside::Nearside;
//! use nearside::datafusion::assert_batches_eq;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let (lake, cache) = (folder.path().display().to_string(), folder.path().join(".cache"));
//! # let copy = format!("COPY (SELECT * FROM range(10)) TO '{lake}/numbers.parquet'");
//! # nearside::datafusion::prelude::SessionContext::new().sql(&copy).await?.collect().await?;
//! let nearside = Nearside::builder()
//!     .with_data(lake) // or "s3://bucket/lake/"
//!     .with_cache_dir(cache)
//!     .build()
//!     .await?;
//! let frame = nearside.sql("SELECT sum(value) AS total FROM numbers WHERE value > 6").await?;
//! assert_batches_eq!(
//!     ["+-------+", "| total |", "+-------+", "| 24    |", "+-------+"],
//!     &frame.collect().await?
//! );
//! # Ok(())
//! # }
//! ```
//!
//! [`Builder::build_on`] adds Nearside to a `SessionStateBuilder` of your own.

mod access;
mod attached;
mod builder;
mod caching;
mod catalog;
#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
mod cluster;
#[cfg(feature = "cluster")]
mod cluster_settings;
mod context;
mod diagnosis;
mod error;
mod file_functions;
mod memory;
mod planner;
mod programs;
mod session;
mod statement;
mod statistics;
mod storage_node;
mod system_table;
mod time_travel;

pub use access::Access;
pub use builder::Builder;
#[cfg(feature = "cluster")]
pub use cluster::Worker;
pub use context::Context;
pub use datafusion;
pub use diagnosis::Finding;
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "cluster")]
pub use nearside_flight_shuffle::Transport;
pub use nearside_optimizer_rules::Pushdown;
pub use nearside_qat_io::Codec;
pub use nearside_rpc::Security;
pub use nearside_sandbox::{ProgramLimits, compile_programs_apart};
pub use programs::Task;
pub use session::Nearside;
pub use statement::{ParameterUse, Statement, constant_row, without_secrets};
pub use statistics::Statistics;
pub use storage_node::StorageNode;

/// Inspecting and clearing a cache pool.
pub mod cache {
    pub use nearside_pmem_cache::{Label, LabelStatus, Medium, PoolStatus, Status, Verification};

    pub use crate::caching::Cache;
}
