//! What a catalog has to tell about one of its tables.

use std::fmt::Debug;
use std::sync::Arc;

use ::iceberg::spec::TableMetadata;
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::Result;

use crate::versioned::{Append, LogStorage};

/// A table's current metadata as an append needs it, and the way to its files.
#[derive(Debug, Clone)]
pub(crate) struct LoadedTable {
    pub(crate) metadata: Arc<TableMetadata>,
    pub(crate) storage: LogStorage,
    /// The catalog's own text, which has what `metadata` drops.
    pub(crate) json: Bytes,
}

/// A table in a catalog.
#[async_trait]
pub(crate) trait MetadataSource: Debug + Send + Sync {
    /// The current metadata as the catalog gave it, for queries.
    async fn json(&self) -> Result<(Bytes, LogStorage)>;

    async fn append(&self) -> Result<Arc<dyn Append>>;
}
