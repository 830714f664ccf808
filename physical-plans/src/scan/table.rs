//! A table of Parquet files.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::physical_plan::ExecutionPlan;

use super::ScanContext;
use super::snapshot::Snapshot;
use crate::can_fail;
use crate::fragment::plan_filters;

/// Finds a table's files.
#[async_trait]
pub trait TableFiles: Debug + Send + Sync {
    /// Where the table is. Tables with the same location have the same files.
    fn location(&self) -> &str;

    /// The files as they are for the query that `session` is planning.
    async fn snapshot(&self, session: &dyn Session) -> Result<Arc<Snapshot>>;

    /// The same, but it may leave out files that none of `scans` can match. Each is one scan's filters.
    async fn snapshot_for(
        &self,
        session: &dyn Session,
        _scans: &[&[Expr]],
    ) -> Result<Arc<Snapshot>> {
        self.snapshot(session).await
    }

    /// A plan that adds the rows of `input` to the table.
    async fn insert(
        &self,
        session: &dyn Session,
        schema: SchemaRef,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>>;
}

/// A table that Nearside's scan reads.
#[derive(Debug, Clone)]
pub struct ParquetTable {
    pub(super) schema: SchemaRef,
    pub(super) files: Arc<dyn TableFiles>,
    pub(super) context: Arc<ScanContext>,
    pub(super) definition: Option<String>,
}

impl ParquetTable {
    /// Files are matched to `schema` by column name, and cast to its types.
    pub fn new(schema: SchemaRef, files: Arc<dyn TableFiles>, context: Arc<ScanContext>) -> Self {
        Self {
            schema,
            files,
            context,
            definition: None,
        }
    }

    /// The statement that `SHOW CREATE TABLE` prints.
    pub fn with_definition(mut self, definition: Option<String>) -> Self {
        self.definition = definition;
        self
    }

    /// What finds its files.
    pub fn files(&self) -> &Arc<dyn TableFiles> {
        &self.files
    }

    pub(super) fn might_raise(&self, filter: &Expr) -> bool {
        let filters = [unnormalize_col(filter.clone())];
        let planned = plan_filters(&filters, &self.schema, &Arc::default());
        !planned.is_ok_and(|planned| planned.iter().all(|expr| !can_fail(expr, &self.schema)))
    }
}
