//! The seam between the scan and a storage node.

use std::fmt::Debug;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::Result;

use crate::{DataFile, EncodedFragment, NodeRequest};

/// Runs fragments beside the data. An error sends the scan back to the store.
#[async_trait]
pub trait NearData: Debug + Send + Sync {
    /// All that a [`Responder`](super::Responder) answers for the row group, or an error: never a part.
    /// `ResourcesExhausted` hands back this row group only. `overlay` is for
    /// [`TableFile::received`](super::TableFile::received).
    async fn ask(
        &self,
        fragment: &EncodedFragment,
        file: &DataFile,
        partition: &[(String, Option<String>)],
        overlay: Bytes,
        row_group: usize,
        request: NodeRequest,
    ) -> Result<Vec<Bytes>>;

    /// The bytes a second at which data has come from it, once enough has.
    fn link_rate(&self) -> Option<f64>;

    /// How a worker finds the same node.
    fn place(&self) -> NodePlace;
}

/// A storage node, and the part of a store that it holds.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct NodePlace {
    /// `HOST:PORT`
    #[prost(string, tag = "1")]
    pub address: String,
    /// The path in the store that is the node's root.
    #[prost(string, tag = "2")]
    pub prefix: String,
}

/// When a scan sends a row group to its storage node.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Push {
    /// Not at all.
    Never,
    /// Even if it is cached.
    Always,
    /// If it is not cached or about to be, and the answer should cost less than its columns.
    IfCheaper {
        /// The share of rows expected to pass the filters. `None` if they are no reason to push.
        ratio: Option<f64>,
    },
}

/// The session's settings that a running scan follows.
#[derive(Debug, Clone, Copy)]
pub struct ScanOptions {
    /// An answer may be at most this share of the bytes that it replaces.
    pub max_reply_share: f64,
    /// Bytes a second, in place of the measured speed.
    pub link_rate: Option<f64>,
    /// Row groups that each partition fetches ahead.
    pub prefetch_row_groups: usize,
    /// Search pages for a filter's constants before decoding them.
    pub byte_matcher: bool,
    /// Without it a node only prunes and matches bytes.
    pub exact_node_filter: bool,
    /// A node may answer with positions.
    pub match_hints: bool,
    /// A node always compresses its answers, with its gzip engine.
    pub gzip_links: bool,
}

impl Default for ScanOptions {
    fn default() -> Self {
        Self {
            max_reply_share: 0.7,
            link_rate: None,
            // Enough requests in flight to hide an object store's latency.
            prefetch_row_groups: 8,
            byte_matcher: true,
            exact_node_filter: true,
            match_hints: true,
            gzip_links: false,
        }
    }
}
