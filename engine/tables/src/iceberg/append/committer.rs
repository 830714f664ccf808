//! What an append needs from a table's catalog.

use std::fmt::Debug;

use ::iceberg::spec::{Schema, UnboundPartitionSpec};
use ::iceberg::{TableRequirement, TableUpdate};
use async_trait::async_trait;
use datafusion::common::Result;

use crate::iceberg::source::LoadedTable;
use crate::versioned::CommitError;

/// One table of a catalog.
#[async_trait]
pub(crate) trait Committer: Debug + Send + Sync {
    /// The table as the catalog has it now, never an earlier answer.
    async fn load(&self) -> Result<LoadedTable>;

    /// Makes all of `updates`, or none and says `false` if a requirement does not hold.
    async fn update(
        &self,
        requirements: Vec<TableRequirement>,
        updates: Vec<TableUpdate>,
    ) -> Result<bool, CommitError>;

    /// The metadata of a table that does not exist yet. An update with `assert-create` creates it.
    async fn stage(&self, schema: Schema, spec: UnboundPartitionSpec) -> Result<LoadedTable>;
}
