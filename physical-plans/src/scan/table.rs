//! The one provider of tables whose rows lie in files.

use std::any::Any;
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{CreateExternalTable, Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::format_reader::FormatReader;
use super::parsed_scan::ParsedScan;
use super::provider::pushable;
use super::snapshot::{OpenSnapshot, Snapshot};
use super::{Footers, PlannedScan, ScanContext};
use crate::fragment::{plan_filters, unqualified};
use crate::struct_field::StructFields;
use crate::{StructField, TaskCount};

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
    /// For a format that the scan does not decode, with the files if they have been listed.
    Format(Arc<FormatReader>, Option<Arc<Snapshot>>),
    /// Our scan, on the cached columns that one scan of such a format needs.
    Parsed(Arc<OpenSnapshot>),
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

    /// Of files that `format` parses. `settings` has all but the file and `schema` that decides
    /// their rows. The format's opener should heed each file's [`FileCaching`](super::FileCaching).
    /// The format comes with its description for [`ScanHost::format`](super::ScanHost::format).
    pub fn read_by(
        format: (Arc<dyn FileFormat>, Bytes),
        settings: &str,
        schema: TableSchema,
        files: Arc<dyn TableFiles>,
        context: Arc<ScanContext>,
    ) -> Self {
        let reader = FormatReader::new(format, settings, schema, context);
        Self {
            schema: reader.schema.table_schema().clone(),
            struct_fields: StructFields::new(),
            files,
            reader: FileReader::Format(Arc::new(reader), None),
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
        matches!(self.reader, FileReader::Scan(_) | FileReader::Parsed(_))
    }

    /// Scanned tables with the same location and the same state have the same files and row groups.
    pub fn state(&self) -> Option<String> {
        match &self.reader {
            FileReader::Parsed(files) => Some(format!("parsed at {:p}", Arc::as_ptr(files))),
            _ => self.files.as_of(),
        }
    }

    /// Whether its files are parsed, and there is a cache for their columns.
    pub fn caches_parsed_files(&self) -> bool {
        matches!(&self.reader, FileReader::Format(reader, _) if reader.has_cache())
    }

    /// The table for one scan of parsed files, at the versions that they have now.
    pub async fn listed(&self, session: &dyn Session, filters: &[Expr]) -> Result<Self> {
        let mut table = self.clone();
        if let FileReader::Format(_, listed @ None) = &mut table.reader {
            *listed = Some(self.files.snapshot(session, &[filters]).await?);
        }
        Ok(table)
    }

    /// The files that it parses, if they have been [listed](Self::listed).
    pub fn listed_files(&self) -> Option<&Arc<Snapshot>> {
        match &self.reader {
            FileReader::Format(_, listed) => listed.as_ref(),
            _ => None,
        }
    }

    /// The table for one scan of parsed files, which it lists.
    /// It [is scanned](Self::is_scanned) if the cache has all that the scan needs.
    pub async fn for_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Self> {
        let mut table = self.listed(session, filters).await?;
        if let FileReader::Format(format, Some(snapshot)) = &table.reader {
            let columns = format.columns(projection, filters)?;
            let format = format.in_session(session.config_options());
            if let Some(files) = format.open(snapshot, &columns)? {
                table.reader = FileReader::Parsed(Arc::new(files));
            }
        }
        Ok(table)
    }

    /// Reads some columns, or all, into the cache. Returns the share of the table that is then there.
    pub async fn preload(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
    ) -> Result<f64> {
        if let FileReader::Format(format, _) = &self.reader {
            let snapshot = self.files.snapshot(session, &[]).await?;
            let columns = format.columns(projection, &[])?;
            let format = format.in_session(session.config_options());
            return format.preload(session, &snapshot, &columns).await;
        }
        let files = self.open(session, &[]).await?;
        let scan = PlannedScan::new(&self.schema, files, projection, &[], Footers::Now, session);
        let parallel = 2 * session.config().target_partitions();
        scan.await?.preload(parallel).await
    }

    /// The files that `scans` may match. See [`TableFiles::snapshot`].
    pub async fn open(
        &self,
        session: &dyn Session,
        scans: &[&[Expr]],
    ) -> Result<Arc<OpenSnapshot>> {
        let context = match &self.reader {
            FileReader::Scan(context) => context,
            FileReader::Parsed(files) => return Ok(files.clone()),
            FileReader::Format(..) => {
                return plan_err!("{} has no Parquet or flat files", self.location());
            }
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

/// Whether `filter` can be evaluated outside a plan, unlike a subquery or an asynchronous function.
fn stands_alone(filter: &Expr, schema: &SchemaRef) -> bool {
    let waits = filter.exists(|expr| {
        Ok(matches!(expr, Expr::ScalarFunction(call) if call.func.as_async().is_some()))
    });
    let filters = unqualified(std::slice::from_ref(filter));
    matches!(waits, Ok(false)) && plan_filters(&filters, schema, &Arc::default()).is_ok()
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
        let mut verdicts = pushable(filters, &self.schema);
        if let FileReader::Format(format, _) = &self.reader {
            let partitions = format.schema.table_partition_cols();
            let staying = (verdicts.iter_mut().zip(filters))
                .filter(|(verdict, _)| **verdict == TableProviderFilterPushDown::Unsupported);
            // These skip folders too, up to the first that may be the guard of the later ones.
            for (verdict, filter) in staying {
                if !is_on_partitions(partitions, filter) || !stands_alone(filter, &self.schema) {
                    break;
                }
                *verdict = TableProviderFilterPushDown::Inexact;
            }
        }
        Ok(verdicts)
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let FileReader::Format(format, listed) = &self.reader else {
            let files = self.open(session, &[filters]).await?;
            let scan = self.plan_scan(files, projection, filters, Footers::Now, session);
            return Ok(scan.await?.execution_plan(session, limit));
        };
        let snapshot = match listed {
            Some(snapshot) => snapshot.clone(),
            None => self.files.snapshot(session, &[filters]).await?,
        };
        let options = session.config_options();
        let format = format.in_session(options);
        let columns = format.columns(projection, filters)?;
        let (read, limit) = match filters.is_empty() {
            true => (projection.unwrap_or(&columns), limit),
            false => (&columns, None),
        };
        let rows: Arc<dyn ExecutionPlan> = if options.extensions.get::<TaskCount>().is_some() {
            let ways = options.execution.target_partitions;
            Arc::new(ParsedScan::new(&format, &snapshot, read, limit, ways)?)
        } else {
            let files = format.files(&snapshot, &columns);
            let planning = format.plan_of(session, &snapshot, files, Some(read.clone()), limit);
            planning.await?
        };
        match filters.is_empty() {
            true => Ok(rows),
            false => FormatReader::filtered(session, (rows, &columns), projection, filters),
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
