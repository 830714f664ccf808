//! What a catalog has to tell about one of its tables.

use std::fmt::Debug;
use std::sync::Arc;

use ::iceberg::spec::TableMetadata;
use async_trait::async_trait;
use datafusion::common::Result;

use crate::versioned::{Append, LogStorage};

/// A table's current metadata, and the way to its files.
#[derive(Debug, Clone)]
pub(crate) struct LoadedTable {
    pub(crate) metadata: Arc<TableMetadata>,
    pub(crate) storage: LogStorage,
    /// The catalog's own text, which has what `metadata` drops.
    pub(crate) json: Option<bytes::Bytes>,
}

impl LoadedTable {
    pub(crate) fn new(metadata: Arc<TableMetadata>, storage: LogStorage) -> Self {
        Self {
            metadata,
            storage,
            json: None,
        }
    }
}

/// A table in a catalog.
#[async_trait]
pub(crate) trait MetadataSource: Debug + Send + Sync {
    /// The current metadata.
    async fn load(&self) -> Result<LoadedTable>;

    /// The same as the catalog gave it, for queries. `TableMetadata` rejects tables that can be read.
    async fn json(&self) -> Result<(Vec<u8>, LogStorage)>;

    async fn append(&self) -> Result<Arc<dyn Append>>;
}
