//! A scan of files that a format parses, as it is divided between workers and sent to them.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, exec_err, internal_datafusion_err};
use datafusion::datasource::physical_plan::{FileGroup, FileGroupPartitioner};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use datafusion_proto::protobuf;
use nearside_operators::Plan;
use prost::Message;

use super::format_reader::FormatReader;
use super::message::{ObjectMessage, PartitionMessage, ScanHost};
use super::snapshot::{Snapshot, SnapshotFile};
use crate::Store;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ParsedScanMessage {
    #[prost(bytes = "bytes", tag = "1")]
    format: Bytes,
    #[prost(string, tag = "2")]
    settings: String,
    #[prost(string, tag = "3")]
    store: String,
    #[prost(string, tag = "4")]
    table: String,
    #[prost(message, required, tag = "5")]
    schema: protobuf::Schema,
    /// The columns after so many come from folders.
    #[prost(uint32, tag = "6")]
    stored_columns: u32,
    #[prost(uint32, repeated, tag = "7")]
    projection: Vec<u32>,
    #[prost(uint64, optional, tag = "8")]
    limit: Option<u64>,
    #[prost(uint32, tag = "9")]
    partitions: u32,
    #[prost(message, repeated, tag = "10")]
    files: Vec<FilePart>,
}

/// The records, blocks or stripes of a file that start in a range of its bytes.
#[derive(Clone, PartialEq, Message)]
struct FilePart {
    #[prost(message, required, tag = "1")]
    object: ObjectMessage,
    #[prost(message, repeated, tag = "4")]
    partition: Vec<PartitionMessage>,
    #[prost(uint64, tag = "5")]
    start: u64,
    #[prost(uint64, tag = "6")]
    end: u64,
}

impl FilePart {
    fn whole(file: &SnapshotFile) -> Self {
        let folders = file.partition.iter().cloned();
        Self {
            object: ObjectMessage::of(&file.meta),
            partition: folders
                .map(|(name, value)| PartitionMessage { name, value })
                .collect(),
            start: 0,
            end: file.meta.size,
        }
    }

    fn file(&self) -> Result<SnapshotFile> {
        let folders = self.partition.iter().cloned();
        Ok(SnapshotFile {
            meta: self.object.meta()?,
            partition: folders.map(|folder| (folder.name, folder.value)).collect(),
            node: None,
            logged: None,
        })
    }
}

/// Parses CSV, JSON, Arrow, ORC or Avro in a plan for workers.
#[derive(Debug)]
pub struct ParsedScan {
    pub(crate) message: ParsedScanMessage,
    /// In the coordinator. A worker makes its own from the message.
    reader: Option<(FormatReader, Arc<Store>)>,
    properties: Arc<PlanProperties>,
    opened: OnceLock<Result<Plan, Arc<DataFusionError>>>,
}

impl ParsedScan {
    pub(super) fn new(
        reader: &FormatReader,
        snapshot: &Snapshot,
        projection: &[usize],
        limit: Option<usize>,
        partitions: usize,
    ) -> Result<Self> {
        let message = ParsedScanMessage {
            format: reader.description.clone(),
            settings: reader.format_settings.clone(),
            store: snapshot.store.url.to_string(),
            table: snapshot.location.clone(),
            schema: reader.schema.table_schema().as_ref().try_into()?,
            stored_columns: reader.schema.file_schema().fields().len() as u32,
            projection: projection.iter().map(|&column| column as u32).collect(),
            limit: limit.map(|rows| rows as u64),
            partitions: partitions as u32,
            files: snapshot.files.iter().map(FilePart::whole).collect(),
        };
        let output = reader.schema.table_schema().project(projection)?;
        let reader = Some((reader.clone(), snapshot.store.clone()));
        Ok(Self::of(message, Arc::new(output), reader))
    }

    pub(crate) fn received(message: ParsedScanMessage) -> Result<Self> {
        let schema = Schema::try_from(&message.schema)?;
        let is_inside = |part: &FilePart| part.start <= part.end && part.end <= part.object.size;
        if message.partitions == 0
            || message.stored_columns as usize > schema.fields().len()
            || !message.files.iter().all(is_inside)
        {
            return exec_err!("a scan is malformed");
        }
        let output = schema.project(&message.projection())?;
        Ok(Self::of(message, Arc::new(output), None))
    }

    fn of(
        message: ParsedScanMessage,
        output: SchemaRef,
        reader: Option<(FormatReader, Arc<Store>)>,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(output),
            Partitioning::UnknownPartitioning(message.partitions as usize),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            message,
            reader,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            opened: OnceLock::new(),
        }
    }

    /// The path and the size of each file.
    pub fn files(&self) -> impl Iterator<Item = (&str, u64)> {
        let files = self.message.files.iter();
        files.map(|file| (file.object.path.as_str(), file.object.size))
    }

    /// The same scan of some bytes of some [files](Self::files), which are given by position.
    pub fn share(&self, parts: &[(usize, Range<u64>)]) -> Self {
        let part = |(file, bytes): &(usize, Range<u64>)| FilePart {
            start: bytes.start,
            end: bytes.end,
            ..self.message.files[*file].clone()
        };
        let mut message = self.message.clone();
        message.files = parts.iter().map(part).collect();
        Self::of(message, self.schema(), self.reader.clone())
    }

    /// One of `count` scans that together read what this one does.
    #[must_use]
    pub fn piece(&self, index: usize, count: usize) -> Self {
        let parts = self.message.files.iter().enumerate().map(|(file, part)| {
            let step = (part.end - part.start).div_ceil(count as u64);
            let start = |index: usize| part.end.min(part.start + step * index as u64);
            (file, start(index)..start(index + 1))
        });
        // The first has the empty files, which may be errors.
        let parts = parts.filter(|(_, bytes)| index == 0 || !bytes.is_empty());
        self.share(&parts.collect::<Vec<_>>())
    }

    /// Whether it may leave out any of its files' rows.
    pub fn has_limit(&self) -> bool {
        self.message.limit.is_some()
    }

    fn open(&self, context: &TaskContext) -> Result<Plan> {
        let (message, options) = (&self.message, context.session_config().options());
        let (reader, store) = match &self.reader {
            Some(own) => own.clone(),
            None => message.reader(context)?,
        };
        let snapshot = Snapshot::new(message.table.clone(), store, vec![]);
        let projection = message.projection();
        let columns = reader.columns(Some(&projection), &[])?;
        let mut files = vec![];
        for part in &message.files {
            // The cache cuts a file at other rows than the parser of the next part does.
            files.push(match (part.start, part.end) == (0, part.object.size) {
                true => reader.with_caching(&snapshot, &part.file()?, &columns),
                false => reader
                    .partitioned(&part.file()?)
                    .with_range(part.start as i64, part.end as i64),
            });
        }

        let count = message.partitions as usize;
        let mut groups = FileGroup::new(files).split_files(count);
        if options.optimizer.repartition_file_scans {
            let even = FileGroupPartitioner::new()
                .with_target_partitions(count)
                .with_repartition_file_min_size(options.optimizer.repartition_file_min_size);
            groups = even.repartition_file_groups(&groups).unwrap_or(groups);
        }
        groups.resize_with(count, FileGroup::default);
        let limit = message.limit.map(|rows| rows as usize);
        let config = reader.scan_of(&snapshot, groups, Some(projection), limit)?;
        // Stating it stops partitions from taking each other's files.
        let config = config.with_output_partitioning(Some(self.properties.partitioning.clone()));
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

impl ParsedScanMessage {
    fn projection(&self) -> Vec<usize> {
        self.projection.iter().map(|&it| it as usize).collect()
    }

    fn reader(&self, context: &TaskContext) -> Result<(FormatReader, Arc<Store>)> {
        let config = context.session_config();
        let host = config.get_extension::<Arc<dyn ScanHost>>();
        let host = host.ok_or_else(|| internal_datafusion_err!("only a worker runs this scan"))?;
        let table = Schema::try_from(&self.schema)?;
        let (stored, folders) = table.fields().split_at(self.stored_columns as usize);
        let stored = Schema::new_with_metadata(stored.to_vec(), table.metadata().clone());
        let schema = TableSchema::builder(Arc::new(stored))
            .with_table_partition_cols(folders.to_vec())
            .build();
        let format = host.format(&self.format, context.memory_pool())?;
        let described = (format, self.format.clone());
        let reader = FormatReader::new(described, &self.settings, schema, host.context());
        let store = host.store(&ObjectStoreUrl::parse(&self.store)?)?;
        Ok((reader.in_session(config.options()), store))
    }
}

impl DisplayAs for ParsedScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (table, files) = (&self.message.table, &self.message.files);
        let bytes: u64 = files.iter().map(|part| part.end - part.start).sum();
        let (name, files) = (self.name(), files.len());
        write!(f, "{name}: table={table}, files={files}, bytes={bytes}")
    }
}

impl ExecutionPlan for ParsedScan {
    fn name(&self) -> &str {
        "WorkerParseExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.opened.get()?.as_ref().ok()?.metrics()
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let opened = self
            .opened
            .get_or_init(|| self.open(&context).map_err(Arc::new));
        let plan = opened.clone().map_err(DataFusionError::Shared)?;
        plan.execute(partition, context)
    }
}
