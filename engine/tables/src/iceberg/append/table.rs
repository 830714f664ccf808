//! An append to one Iceberg table, from the state that it began with.

use std::sync::Arc;

use ::iceberg::spec::TableMetadata;
use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};

use super::columns::{check_defaults, stored_fields};
use super::commit;
use super::committer::Committer;
use super::manifest::Entry;
use super::metrics::Measures;
use super::new_table::{schema_of, spec_of};
use super::partitioning::Partitioner;
use super::snapshot::NewSnapshot;
use super::values::datum_of;
use crate::Location;
use crate::iceberg::source::LoadedTable;
use crate::versioned::{Append, CommitError, LogStorage, Partition, WrittenFile};

/// Begins an append to a table that exists.
pub(crate) async fn begin(table: Arc<dyn Committer>) -> Result<Arc<dyn Append>> {
    let began = table.load().await?;
    Ok(Arc::new(IcebergAppend::new(table, began, false)?))
}

/// Begins an append whose commit creates the table.
pub(crate) async fn begin_new(
    table: Arc<dyn Committer>,
    columns: &Schema,
    partition_by: &[String],
) -> Result<Arc<dyn Append>> {
    let schema = schema_of(columns.fields())?;
    let spec = spec_of(&schema, partition_by)?;
    // The catalog gives out ids of its own.
    let staged = table.stage(schema, spec).await?;
    Ok(Arc::new(IcebergAppend::new(table, staged, true)?))
}

#[derive(Debug)]
struct IcebergAppend {
    catalog: Arc<dyn Committer>,
    began: LoadedTable,
    is_new: bool,
    columns: SchemaRef,
    partitioners: Vec<Partitioner>,
    /// The folder for data as the table spells it, since other readers go by its scheme.
    data_path: String,
    data_folder: Location,
}

impl IcebergAppend {
    fn new(catalog: Arc<dyn Committer>, began: LoadedTable, is_new: bool) -> Result<Self> {
        let table: &TableMetadata = &began.metadata;
        commit::check_unencrypted(table)?;
        let schema = table.current_schema();
        let columns = Arc::new(Schema::new(stored_fields(schema.as_struct().fields())?));
        let fields = table.default_partition_spec().fields().iter();
        let partitioners = fields.map(|field| Partitioner::new(field, schema));
        let partitioners = partitioners.collect::<Result<_>>()?;
        let data_path = match table.properties().get("write.data.path") {
            Some(path) => path.trim_end_matches('/').to_owned(),
            None => format!("{}/data", table.location()),
        };
        Ok(Self {
            catalog,
            began,
            is_new,
            columns,
            partitioners,
            data_folder: Location::from_log(&data_path)?,
            data_path,
        })
    }

    fn snapshot(&self, files: &[WrittenFile]) -> Result<NewSnapshot> {
        let table = self.began.metadata.as_ref();
        let measures = Measures::new(table.current_schema(), table.properties());
        let mut entries = vec![];
        for file in files {
            let below = (self.data_folder.segments_below(&file.location.path))
                .ok_or_else(|| internal_datafusion_err!("{} is astray", file.location))?;
            let values = file.partition.iter().zip(&self.partitioners);
            let partition = values.map(|(value, field)| datum_of(value, &field.result));
            entries.push(Entry {
                path: format!("{}/{}", self.data_path, below.join("/")),
                partition: partition.collect::<Result<_>>()?,
                rows: file.rows,
                size: file.size,
                metrics: measures.of(file)?,
            });
        }
        NewSnapshot::new(table, &self.partitioners, &entries)
    }
}

#[async_trait]
impl Append for IcebergAppend {
    fn storage(&self) -> &LogStorage {
        &self.began.storage
    }

    fn columns(&self) -> SchemaRef {
        self.columns.clone()
    }

    fn stored_columns(&self) -> (SchemaRef, Vec<usize>) {
        (self.columns(), (0..self.columns.fields().len()).collect())
    }

    fn partition_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let schema = self.began.metadata.current_schema();
        check_defaults(schema.as_struct().fields(), batch.columns(), None)?;
        let fields = self.partitioners.iter();
        fields.map(|field| field.values(batch)).collect()
    }

    fn folder(&self, partition: &Partition) -> Result<Location> {
        let mut path = self.data_folder.path.to_string();
        for (field, value) in self.partitioners.iter().zip(partition) {
            path = format!("{path}/{}", field.folder(value)?);
        }
        Ok(self.data_folder.at(object_store::path::Path::parse(path)?))
    }

    async fn commit(&self, files: &[WrittenFile]) -> Result<(), CommitError> {
        let snapshot = (!files.is_empty()).then(|| self.snapshot(files));
        let catalog = self.catalog.as_ref();
        match snapshot.transpose().map_err(CommitError::Refused)? {
            snapshot if self.is_new => commit::create(catalog, &self.began, snapshot).await,
            Some(snapshot) => commit::append(catalog, &self.began.metadata, snapshot).await,
            None => Ok(()),
        }
    }
}
