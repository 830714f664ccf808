//! A table of Parquet files.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::fragment::{is_portable, plan_filters};
use super::{NearData, PartitionValues, PlannedScan, ScanContext};
use crate::{DataFile, Store, can_fail};

/// One file of a table.
#[derive(Debug)]
pub struct TableFile {
    /// Its footer.
    pub data: Arc<DataFile>,
    /// The columns that its folders give it.
    pub partition: PartitionValues,
    /// The storage node that holds it.
    pub node: Option<Arc<dyn NearData>>,
}

/// A table's files, each at the version that one query reads.
#[derive(Debug)]
pub struct Snapshot {
    /// The store that they are in.
    pub store: Arc<Store>,
    /// In the order of their paths.
    pub files: Vec<Arc<TableFile>>,
}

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
    definition: Option<String>,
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

    fn might_raise(&self, filter: &Expr) -> bool {
        let filters = [unnormalize_col(filter.clone())];
        let planned = plan_filters(&filters, &self.schema, &Arc::default());
        !planned.is_ok_and(|planned| planned.iter().all(|expr| !can_fail(expr, &self.schema)))
    }
}

#[async_trait]
impl TableProvider for ParquetTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.definition.as_deref()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        // A filter that stays above the scan may be the guard of a later one that can fail.
        let mut one_stays = false;
        let verdicts = filters.iter().map(|filter| {
            if is_portable(filter) && !(one_stays && self.might_raise(filter)) {
                return TableProviderFilterPushDown::Exact;
            }
            one_stays = true;
            TableProviderFilterPushDown::Unsupported
        });
        Ok(verdicts.collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let snapshot = self.files.snapshot_for(session, &[filters]).await?;
        let scan = PlannedScan::new(self, snapshot, projection, filters, session)?;
        Ok(scan.execution_plan(session, limit))
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.files
            .insert(session, self.schema(), input, operation)
            .await
    }
}
