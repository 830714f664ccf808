//! The seam between the scan and a storage node.

use std::fmt::Debug;

use async_trait::async_trait;
use datafusion::common::Result;

use super::{EncodedFragment, RowGroup, Summary};
use crate::ChunkBatch;

/// Runs fragments beside the data. An error sends the scan back to the store.
#[async_trait]
pub trait NearData: Debug + Send + Sync {
    /// Every row that the fragment yields for `group`, or an error: never a part.
    async fn run(&self, fragment: &EncodedFragment, group: &RowGroup) -> Result<ChunkBatch>;

    /// Only a description of those rows.
    async fn summarize(&self, fragment: &EncodedFragment, group: &RowGroup) -> Result<Summary>;
}

/// When a scan sends a row group to its storage node.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Push {
    /// Not at all.
    Never,
    /// Even if it is cached.
    Always,
    /// If it is not cached or about to be, and the reply should be small enough.
    IfSmaller {
        /// Reply bytes for each stored byte, before key filters.
        reply_share: f64,
        /// The share, after key filters, up to which pushing pays.
        most_share: f64,
    },
}
