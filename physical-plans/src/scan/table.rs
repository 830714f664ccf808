//! The one provider of tables whose rows lie in files.

use std::any::Any;
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{CreateExternalTable, Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::provider::pushable;
use super::snapshot::{OpenSnapshot, Snapshot, SnapshotFile};
use super::{Footers, PlannedScan, ScanContext};
use crate::StructField;
use crate::struct_field::StructFields;

/// Finds a table's files. Each kind of table has its own.
#[async_trait]
pub trait TableFiles: Any + Debug + Send + Sync {
    /// Where the table is. Scanned tables with the same location and [`Self::as_of`] have the same files.
    fn location(&self) -> &str;

    /// Names the earlier state of the table that it is, if it is one.
    fn as_of(&self) -> Option<String> {
        None
    }

    /// The files as they are for the query that `session` is planning. It may leave out those
    /// that none of `scans` can match, unless there is no scan. Each is one scan's filters.
    async fn snapshot(&self, session: &dyn Session, scans: &[&[Expr]]) -> Result<Arc<Snapshot>>;

    /// A plan that adds the rows of `input` to the table.
    async fn insert(
        &self,
        session: &dyn Session,
        schema: SchemaRef,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>>;
}

/// What turns a table's files into rows.
#[derive(Debug, Clone)]
enum FileReader {
    /// Our scan, with the cache and the storage node.
    Scan(Arc<ScanContext>),
    /// For a format that the scan does not read.
    Format(Arc<dyn FileFormat>, TableSchema),
}

/// A table that gives each query a [`Snapshot`] of its files.
#[derive(Debug, Clone)]
pub struct LakeTable {
    schema: SchemaRef,
    /// They are the last columns of `schema`.
    struct_fields: StructFields,
    files: Arc<dyn TableFiles>,
    reader: FileReader,
    definition: Option<String>,
    column_defaults: HashMap<String, Expr>,
}

impl LakeTable {
    /// Of Parquet or flat files. They are matched to `schema` by column name, and take its types.
    pub fn scanned(
        schema: SchemaRef,
        files: Arc<dyn TableFiles>,
        context: Arc<ScanContext>,
    ) -> Self {
        Self {
            schema,
            struct_fields: StructFields::new(),
            files,
            reader: FileReader::Scan(context),
            definition: None,
            column_defaults: HashMap::new(),
        }
    }

    /// Of files that `format` reads.
    pub fn read_by(
        format: Arc<dyn FileFormat>,
        schema: TableSchema,
        files: Arc<dyn TableFiles>,
    ) -> Self {
        Self {
            schema: schema.table_schema().clone(),
            struct_fields: StructFields::new(),
            files,
            reader: FileReader::Format(format, schema),
            definition: None,
            column_defaults: HashMap::new(),
        }
    }

    /// Takes the columns' defaults from `command`, and the text that `SHOW CREATE TABLE` prints.
    pub fn defined_by(mut self, command: &CreateExternalTable) -> Self {
        self.definition = command.definition.clone();
        self.column_defaults = command.column_defaults.clone();
        self
    }

    /// Takes those from `other`.
    pub fn defined_as(mut self, other: &Self) -> Self {
        self.definition = other.definition.clone();
        self.column_defaults = other.column_defaults.clone();
        self
    }

    /// The same table, which our scan reads, with a column for each of `fields` after its own.
    /// Each has a name that no other column has.
    pub fn with_struct_fields(mut self, fields: Vec<(String, StructField)>) -> Self {
        let mut columns = self.schema.fields().to_vec();
        columns.extend((fields.iter()).map(|(name, field)| Arc::new(field.column(name))));
        let metadata = self.schema.metadata().clone();
        self.schema = Arc::new(Schema::new_with_metadata(columns, metadata));
        self.struct_fields.extend(fields);
        self
    }

    /// Its columns, without those that stand for fields.
    pub fn own_columns(&self) -> &[FieldRef] {
        let columns = self.schema.fields();
        &columns[..columns.len() - self.struct_fields.len()]
    }

    /// What finds its files.
    pub fn files(&self) -> &dyn TableFiles {
        self.files.as_ref()
    }

    /// Where it is.
    pub fn location(&self) -> &str {
        self.files.location()
    }

    /// Whether our scan reads it.
    pub fn is_scanned(&self) -> bool {
        matches!(self.reader, FileReader::Scan(_))
    }

    /// The files that `scans` may match. See [`TableFiles::snapshot`].
    pub async fn open(
        &self,
        session: &dyn Session,
        scans: &[&[Expr]],
    ) -> Result<Arc<OpenSnapshot>> {
        let FileReader::Scan(context) = &self.reader else {
            return plan_err!("{} has no Parquet or flat files", self.location());
        };
        let scans: Vec<Vec<Expr>> = scans.iter().map(|it| self.on_own_columns(it)).collect();
        let scans: Vec<&[Expr]> = scans.iter().map(Vec::as_slice).collect();
        let snapshot = self.files.snapshot(session, &scans).await?;
        snapshot.open(context).await
    }

    /// Folders and logs know nothing of the columns that stand for fields.
    fn on_own_columns(&self, filters: &[Expr]) -> Vec<Expr> {
        let is_own = |name: &String| self.own_columns().iter().any(|it| it.name() == name);
        let is_known = |filter: &&Expr| filter.column_refs().iter().all(|it| is_own(&it.name));
        filters.iter().filter(is_known).cloned().collect()
    }

    /// A scan of `files`, which are its own. See [`PlannedScan::new`].
    pub async fn plan_scan(
        &self,
        files: Arc<OpenSnapshot>,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        footers: Footers,
        session: &dyn Session,
    ) -> Result<PlannedScan> {
        let table = (&self.schema, &self.struct_fields);
        PlannedScan::of_table(table, files, projection, filters, footers, session).await
    }
}

/// Whether the values of the partition columns `columns` decide `filter`.
pub fn is_on_partitions(columns: &[FieldRef], filter: &Expr) -> bool {
    let named = filter.column_refs();
    let is_one = |name: &String| columns.iter().any(|field| field.name() == name);
    !named.is_empty() && !filter.is_volatile() && named.iter().all(|column| is_one(&column.name))
}

/// Each file has its [`PartitionValues`](super::PartitionValues) as an extension.
fn file_groups(snapshot: &Snapshot, count: usize) -> Vec<FileGroup> {
    let partitioned = |file: &SnapshotFile| {
        PartitionedFile::new_from_meta(file.meta.clone()).with_extension(file.partition.clone())
    };
    let files = snapshot.files.iter().map(partitioned);
    let mut groups = FileGroup::new(files.collect()).split_files(count);
    groups.resize_with(groups.len().max(1), FileGroup::default);
    groups
}

#[async_trait]
impl TableProvider for LakeTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.definition.as_deref()
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.column_defaults.get(column)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let FileReader::Format(_, schema) = &self.reader else {
            return Ok(pushable(filters, &self.schema));
        };
        let verdict = |filter: &&Expr| match is_on_partitions(schema.table_partition_cols(), filter)
        {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(verdict).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let snapshot = self.files.snapshot(session, &[filters]).await?;
        match &self.reader {
            FileReader::Scan(context) => {
                let files = snapshot.open(context).await?;
                let scan = self.plan_scan(files, projection, filters, Footers::Now, session);
                Ok(scan.await?.execution_plan(session, limit))
            }
            FileReader::Format(format, schema) => {
                let groups = file_groups(&snapshot, session.config().target_partitions());
                let (store, source) = (
                    snapshot.store.url.clone(),
                    format.file_source(schema.clone()),
                );
                let config = FileScanConfigBuilder::new(store, source)
                    .with_file_groups(groups)
                    .with_projection_indices(projection.cloned())?
                    .with_limit(limit);
                format.create_physical_plan(session, config.build()).await
            }
        }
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
