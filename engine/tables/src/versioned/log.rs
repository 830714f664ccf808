//! What a table format has to tell about a table.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::common::Result;
use nearside_physical_plans::{AsOf, FileFilter, SnapshotFile, Store, TableColumns};

use super::append::Append;

/// A row of a table's history.
#[derive(Debug)]
pub(crate) struct Commit {
    /// What [`AsOf::Version`] takes.
    pub(crate) version: i64,
    /// What [`AsOf::Time`] goes by.
    pub(crate) time: DateTime<Utc>,
    pub(crate) parent: Option<i64>,
    /// In the writer's word, such as `MERGE` or `append`.
    pub(crate) operation: Option<String>,
    /// The rest of what the writer recorded, as a JSON object.
    pub(crate) details: Option<String>,
}

/// One table. Making one does no I/O, and what it has parsed outlives it in its
/// [`LogStorage`](super::LogStorage).
#[async_trait]
pub(crate) trait TableLog: Debug + Send + Sync {
    /// What messages and the cache's status call it.
    fn location(&self) -> &str;

    /// Without `as_of` the newest, for which it asks the store or the catalog each time.
    async fn version(&self, as_of: Option<&AsOf>) -> Result<Arc<dyn TableVersion>>;

    /// The oldest first.
    async fn history(&self) -> Result<Vec<Commit>>;

    /// Begins an append to the newest version, and writes nothing yet.
    async fn append(&self) -> Result<Arc<dyn Append>>;
}

/// A table as one commit left it.
#[async_trait]
pub(crate) trait TableVersion: Debug + Send + Sync {
    /// Columns of text and bytes are views, as the scan yields them. Nested fields are nullable
    /// but for a map's key, and no field has metadata.
    fn columns(&self) -> &Arc<TableColumns>;

    /// Where its log is.
    fn store(&self) -> Result<Arc<Store>>;

    /// The files that `filter` may match.
    async fn files(&self, filter: &FileFilter) -> Result<LiveFiles>;
}

/// Some of a version's files.
#[derive(Debug)]
pub(crate) struct LiveFiles {
    /// Those that share their statistics stand together.
    pub(crate) files: Vec<SnapshotFile>,
    /// About how many rows the files have that were left out.
    pub(crate) skipped_rows: u64,
}
