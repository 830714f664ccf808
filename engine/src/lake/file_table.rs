//! A table of CSV, JSON, Arrow, Avro or ORC files, found as a Parquet table's are.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{CreateExternalTable, Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::folder_filter::{FolderFilter, is_on_folders};
use super::insert::Target;
use super::merge::partition_columns;
use super::objects::{Listed, Search};
use super::partitions::partition_value;
use super::{Lake, Location};
use crate::formats::Kind;

#[derive(Debug)]
pub(super) struct FileTable {
    files: Files,
    format: Arc<dyn FileFormat>,
    schema: TableSchema,
    definition: Option<String>,
}

#[derive(Debug)]
struct Files {
    lake: Arc<Lake>,
    location: Location,
    kind: Kind,
    /// Whether SQL named the kind, so that the files may have any ending.
    is_declared: bool,
}

fn kind_of(name: &str) -> Option<Kind> {
    Kind::of(name)
        .map(|(kind, _)| kind)
        .filter(|kind| !kind.is_scanned())
}

impl Files {
    /// In the order of their paths.
    async fn list(&self, filter: Option<&FolderFilter>) -> Result<Vec<Listed>> {
        let (store, location) = (
            self.lake.stores.store(&self.location.store)?,
            &self.location,
        );
        let is_wanted = |name: &str| match Kind::of(name) {
            Some((kind, _)) if self.is_declared => kind == self.kind || location.glob.is_some(),
            Some((kind, _)) => !kind.is_scanned(),
            None => self.is_declared && !name.ends_with(".crc") && !name.ends_with(".md"),
        };
        let search = Search {
            store: &store,
            location,
            is_wanted: &is_wanted,
        };
        let mut files = match filter {
            Some(filter) if location.glob.is_none() => search.matching(filter).await?,
            _ => search.all().await?,
        };
        files.sort_by(|a, b| a.0.location.cmp(&b.0.location));
        Ok(files)
    }

    fn check_kind(&self, files: &[Listed]) -> Result<()> {
        let mut kinds = files
            .iter()
            .filter_map(|(file, _)| kind_of(file.location.as_ref()));
        match kinds.find(|other| *other != self.kind && !self.is_declared) {
            Some(other) => plan_err!(
                "{} has both .{} and .{} files; name one kind with a pattern",
                self.location,
                self.kind.extension(),
                other.extension()
            ),
            None => Ok(()),
        }
    }

    async fn stored_columns(
        &self,
        session: &dyn Session,
        format: &dyn FileFormat,
        files: &[Listed],
    ) -> Result<SchemaRef> {
        let objects: Vec<_> = files.iter().map(|(file, _)| file.clone()).collect();
        let store = self.lake.stores.store(&self.location.store)?;
        format
            .infer_schema(session, store.objects(), &objects)
            .await
    }
}

impl FileTable {
    pub(super) async fn infer(lake: &Arc<Lake>, location: Location) -> Result<Option<Self>> {
        let mut files = Files {
            lake: lake.clone(),
            location,
            kind: Kind::Csv,
            is_declared: false,
        };
        let found = files.list(None).await?;
        let Some(kind) = found
            .first()
            .and_then(|(file, _)| kind_of(file.location.as_ref()))
        else {
            return Ok(None);
        };
        files.kind = kind;
        files.check_kind(&found)?;
        let session = lake.session.get().and_then(Weak::upgrade);
        let session = session
            .ok_or_else(|| internal_datafusion_err!("the session has ended"))?
            .read()
            .clone();
        let format = kind.format(&session, &Default::default(), lake.scans.engine())?;
        let stored = files
            .stored_columns(&session, format.as_ref(), &found)
            .await?;
        let partitions =
            partition_columns(found.iter().map(|(_, folders)| folders), stored.fields());
        let schema = TableSchema::builder(stored)
            .with_table_partition_cols(partitions)
            .build();
        Ok(Some(Self {
            files,
            format,
            schema,
            definition: None,
        }))
    }

    /// Columns that are not declared have the string types that DataFusion's own table gives them.
    pub(super) async fn defined(
        lake: &Arc<Lake>,
        location: Location,
        kind: Kind,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Self> {
        let files = Files {
            lake: lake.clone(),
            location,
            kind,
            is_declared: true,
        };
        let format = kind.format(session, &command.options, lake.scans.engine())?;
        let (declared, mut names) = (
            command.schema.as_arrow(),
            command.table_partition_cols.clone(),
        );
        let (mut stored, partitions): (Vec<FieldRef>, Vec<FieldRef>);
        if declared.fields().is_empty() {
            let found = files.list(None).await?;
            if found.is_empty() {
                return plan_err!(
                    "{} does not exist, or has no files to take the columns from",
                    files.location
                );
            }
            let inferred = files
                .stored_columns(session, format.as_ref(), &found)
                .await?;
            if names.is_empty() {
                let columns =
                    partition_columns(found.iter().map(|(_, folders)| folders), inferred.fields());
                names = columns.iter().map(|field| field.name().clone()).collect();
            }
            let without_views = |field: &FieldRef| match field.data_type() {
                DataType::Utf8View if kind.is_text() => {
                    Arc::new(field.as_ref().clone().with_data_type(DataType::Utf8))
                }
                _ => field.clone(),
            };
            stored = inferred.fields().iter().map(without_views).collect();
            let text = |name| {
                Arc::new(Field::new_dictionary(
                    name,
                    DataType::UInt16,
                    DataType::Utf8,
                    true,
                ))
            };
            partitions = names.iter().map(text).collect();
        } else {
            stored = declared.fields().to_vec();
            let column = |name: &String| Ok(Arc::new(declared.field_with_name(name)?.clone()));
            partitions = names.iter().map(column).collect::<Result<_>>()?;
        }
        stored.retain(|field| !names.contains(field.name()));
        let schema = TableSchema::builder(Arc::new(Schema::new(stored)))
            .with_table_partition_cols(partitions)
            .build();
        Ok(Self {
            files,
            format,
            schema,
            definition: command.definition.clone(),
        })
    }

    async fn list(&self, filter: Option<&FolderFilter>) -> Result<Vec<Listed>> {
        let files = self.files.list(filter).await?;
        self.files.check_kind(&files)?;
        Ok(files)
    }

    fn partitioned(&self, (meta, folders): Listed) -> Result<PartitionedFile> {
        let mut file = PartitionedFile::new_from_meta(meta);
        let values = self
            .schema
            .table_partition_cols()
            .iter()
            .map(|field| partition_value(&folders, field));
        file.partition_values = values.collect::<Result<_>>()?;
        Ok(file)
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.table_schema().clone()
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
        let verdict =
            |filter: &&Expr| match is_on_folders(self.schema.table_partition_cols(), filter) {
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
        let filter = FolderFilter::new(session, self.schema.table_partition_cols(), &[filters]);
        let files = self
            .list(filter.as_ref())
            .await?
            .into_iter()
            .map(|file| self.partitioned(file));
        let mut groups = FileGroup::new(files.collect::<Result<_>>()?)
            .split_files(session.config().target_partitions());
        groups.resize_with(groups.len().max(1), FileGroup::default);
        let config = FileScanConfigBuilder::new(
            self.files.location.store.clone(),
            self.format.file_source(self.schema.clone()),
        )
        .with_file_groups(groups)
        .with_projection_indices(projection.cloned())?
        .with_limit(limit);
        self.format
            .create_physical_plan(session, config.build())
            .await
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let files = self.list(None).await?;
        let partitions: Vec<_> = self
            .schema
            .table_partition_cols()
            .iter()
            .map(|field| field.name().clone())
            .collect();
        let target = Target {
            location: &self.files.location,
            files: &files,
            partition_columns: &partitions,
            format: self.format.clone(),
        };
        target
            .insert(session, self.schema(), input, operation)
            .await
    }
}
