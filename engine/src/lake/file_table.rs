//! A table of CSV, JSON, Arrow, Avro or ORC files, found as a Parquet table's are.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::insert::Target;
use super::listing::{Listed, objects_at};
use super::merge::partition_columns;
use super::{Lake, Location};
use crate::formats::Kind;

#[derive(Debug)]
pub(super) struct FileTable {
    lake: Arc<Lake>,
    location: Location,
    kind: Kind,
    format: Arc<dyn FileFormat>,
    schema: TableSchema,
}

fn kind_of(name: &str) -> Option<Kind> {
    Kind::of(name)
        .map(|(kind, _)| kind)
        .filter(|kind| !kind.is_scanned())
}

/// In the order of their paths, and all of one kind. `None` if there are none.
async fn list(lake: &Lake, location: &Location) -> Result<Option<(Kind, Vec<Listed>)>> {
    let store = lake.stores.store(&location.store)?;
    let mut files = objects_at(&store, location, |name| kind_of(name).is_some()).await?;
    files.sort_by(|a, b| a.0.location.cmp(&b.0.location));
    let mut kinds = files
        .iter()
        .filter_map(|(file, _)| kind_of(file.location.as_ref()));
    let Some(kind) = kinds.next() else {
        return Ok(None);
    };
    match kinds.find(|other| *other != kind) {
        Some(other) => plan_err!(
            "{location} has both .{} and .{} files; name one kind with a pattern",
            kind.extension(),
            other.extension()
        ),
        None => Ok(Some((kind, files))),
    }
}

impl FileTable {
    pub(super) async fn infer(lake: &Arc<Lake>, location: Location) -> Result<Option<Self>> {
        let Some((kind, files)) = list(lake, &location).await? else {
            return Ok(None);
        };
        let session = lake.session.get().and_then(Weak::upgrade);
        let session = session
            .ok_or_else(|| internal_datafusion_err!("the session has ended"))?
            .read()
            .clone();
        let format = kind.format(&session, &Default::default(), lake.scans.engine())?;
        let objects: Vec<_> = files.iter().map(|(file, _)| file.clone()).collect();
        let store = lake.stores.store(&location.store)?;
        let stored = format
            .infer_schema(&session, store.objects(), &objects)
            .await?;
        let partitions =
            partition_columns(files.iter().map(|(_, folders)| folders), stored.fields());
        let schema = TableSchema::builder(stored)
            .with_table_partition_cols(partitions)
            .build();
        Ok(Some(Self {
            lake: lake.clone(),
            location,
            kind,
            format,
            schema,
        }))
    }

    async fn files(&self) -> Result<Vec<Listed>> {
        match list(&self.lake, &self.location).await? {
            Some((kind, _)) if kind != self.kind => {
                plan_err!("the files at {} have changed their format", self.location)
            }
            found => Ok(found.map(|(_, files)| files).unwrap_or_default()),
        }
    }

    fn partitioned(&self, (meta, folders): Listed) -> Result<PartitionedFile> {
        let value = |field: &FieldRef| match folders.iter().find(|(name, _)| name == field.name()) {
            Some((_, Some(text))) => ScalarValue::try_from_string(text.clone(), field.data_type()),
            _ => ScalarValue::try_from(field.data_type()),
        };
        let mut file = PartitionedFile::new_from_meta(meta);
        file.partition_values = self
            .schema
            .table_partition_cols()
            .iter()
            .map(value)
            .collect::<Result<_>>()?;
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

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let files = self
            .files()
            .await?
            .into_iter()
            .map(|file| self.partitioned(file));
        let mut groups = FileGroup::new(files.collect::<Result<_>>()?)
            .split_files(session.config().target_partitions());
        groups.resize_with(groups.len().max(1), FileGroup::default);
        let config = FileScanConfigBuilder::new(
            self.location.store.clone(),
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
        let files = self.files().await?;
        let target = Target {
            location: &self.location,
            files: &files,
            partition_columns: &[],
            format: self.format.clone(),
        };
        target
            .insert(session, self.schema(), input, operation)
            .await
    }
}
