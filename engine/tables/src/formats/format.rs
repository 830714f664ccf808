//! DataFusion's formats, with our readers and writers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Fields, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::config::ParquetOptions;
use datafusion::common::file_options::csv_writer::CsvWriterOptions;
use datafusion::common::{
    Result, Statistics, config_err, internal_datafusion_err, not_impl_err, plan_datafusion_err,
};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::physical_plan::{FileScanConfig, FileSinkConfig, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use nearside_physical_plans::{ColumnMapping, FlatOptions, ScanContext, Snapshot};
use nearside_qat_io::Engine;
use nearside_text::Layout;
use object_store::{ObjectMeta, ObjectStore};

use super::file::StoredFile;
use super::opened;
use super::serializers::{CsvSerializer, JsonSerializer};
use super::text::TextFormat;
use crate::kind::FileKind;
use crate::objects::WantedFiles;
use crate::writes::{Encoding, FileSink, Target, WriteMode};
use crate::{Lake, Location};

const SURVEYS_AT_ONCE: usize = 16;

#[derive(Debug)]
pub(crate) struct LakeFormat {
    pub(crate) kind: FileKind,
    /// With the options as they were given.
    pub(super) declared: Arc<dyn FileFormat>,
    pub(super) text: Option<Arc<TextFormat>>,
    /// Why the options are only for reading.
    pub(super) unwritable: Option<String>,
    pub(super) flat: FlatOptions,
    /// Set for `COPY`.
    pub(super) mode: Option<WriteMode>,
    /// If not, the table's columns were declared.
    pub(super) is_inferred: AtomicBool,
    /// For the buffers of ORC and Avro. Those of Arrow become its batches, and text has none of any size.
    pub(super) pool: Option<Arc<dyn MemoryPool>>,
    /// For ORC's zlib streams, if it has a device.
    pub(super) engine: Option<Arc<dyn Engine>>,
}

impl LakeFormat {
    /// All but the file and the table's columns that decides what is parsed. A session's settings
    /// get there through the options and the columns' types, and each scan adds its time zone.
    pub(crate) fn settings(&self) -> String {
        let text = self.text.as_ref().map(|text| text.settings());
        let is_inferred = self.is_inferred.load(Relaxed);
        format!("{:?} {is_inferred} {text:?}", self.kind)
    }

    /// Every column of any of `objects`, in a type that holds all its values. If they are those of
    /// a snapshot, the cache may know their columns.
    pub(crate) async fn infer(
        &self,
        store: &Arc<dyn ObjectStore>,
        objects: &[ObjectMeta],
        listed: Option<(&ScanContext, &Snapshot)>,
    ) -> Result<SchemaRef> {
        let columns = self.survey(store, objects, listed).await?;
        match self.text.is_some() {
            true => Layout::common_schema(&columns).map_err(|it| plan_datafusion_err!("{it}")),
            false => opened::common_schema(self.kind, objects, &columns),
        }
    }

    /// The columns of each of `objects`.
    pub(crate) async fn survey(
        &self,
        store: &Arc<dyn ObjectStore>,
        objects: &[ObjectMeta],
        listed: Option<(&ScanContext, &Snapshot)>,
    ) -> Result<Vec<Fields>> {
        self.is_inferred.store(true, Relaxed);
        if let Some(text) = &self.text {
            text.infer_from(objects.len());
        }
        let settings = &self.settings();
        let stored = |meta: &ObjectMeta| StoredFile {
            store: store.clone(),
            meta: meta.clone(),
            pool: None,
            engine: None,
        };
        let files: Vec<StoredFile> = objects.iter().map(stored).collect();
        let surveys = stream::iter(files).map(|file| async move {
            let find = match &self.text {
                Some(text) => text.file_columns(&file).boxed(),
                None => opened::file_columns(self.kind, &file).boxed(),
            };
            match listed {
                Some((scans, all)) => scans.file_columns(all, &file.meta, settings, find).await,
                None => find.await,
            }
        });
        let surveys = surveys.buffered(SURVEYS_AT_ONCE).boxed();
        surveys.try_collect().await
    }

    /// How its files are written.
    pub(crate) fn encoding(&self, session: &dyn Session) -> Result<Encoding> {
        if let Some(reason) = &self.unwritable {
            return config_err!("{reason}");
        }
        if let Some(parquet) = self.declared.downcast_ref::<ParquetFormat>() {
            check_sizes(&parquet.options().global)?;
            return Ok(Encoding::Parquet(Box::new(parquet.options().clone())));
        }
        if let Some(csv) = self.declared.downcast_ref::<CsvFormat>() {
            let (options, catalog) = (csv.options(), &session.config_options().catalog);
            if options.delimiter == options.quote {
                return config_err!("the delimiter and the quote must differ");
            }
            let dialect = CsvWriterOptions::try_from(options)?.writer_options;
            let has_header = options.has_header.unwrap_or(catalog.has_header);
            let serializer = CsvSerializer(dialect.with_header(has_header));
            let (compression, level) = (options.compression.into(), options.compression_level);
            return Ok(Encoding::Text(Arc::new(serializer), compression, level));
        }
        if let Some(json) = self.declared.downcast_ref::<JsonFormat>() {
            let (options, serializer) = (json.options(), JsonSerializer);
            let (compression, level) = (options.compression.into(), options.compression_level);
            return Ok(Encoding::Text(Arc::new(serializer), compression, level));
        }
        match self.kind {
            FileKind::Flat => Ok(Encoding::Flat(self.flat)),
            FileKind::Arrow => Ok(Encoding::Arrow),
            _ => {
                let name = self.get_ext().to_uppercase();
                not_impl_err!("writing {name}; write Parquet, flat, Arrow, CSV or JSON")
            }
        }
    }
}

/// With a 0 the writer would panic, or never end.
fn check_sizes(options: &ParquetOptions) -> Result<()> {
    let sizes = [
        ("max_row_group_size", Some(options.max_row_group_size)),
        ("write_batch_size", Some(options.write_batch_size)),
        (
            "data_page_row_count_limit",
            Some(options.data_page_row_count_limit),
        ),
        (
            "column_index_truncate_length",
            options.column_index_truncate_length,
        ),
        (
            "statistics_truncate_length",
            options.statistics_truncate_length,
        ),
    ];
    match sizes.into_iter().find(|(_, size)| *size == Some(0)) {
        Some((name, _)) => config_err!("{name} must be above 0"),
        None => Ok(()),
    }
}

#[async_trait]
impl FileFormat for LakeFormat {
    fn get_ext(&self) -> String {
        self.kind.extension().to_owned()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        match self.kind {
            FileKind::Flat | FileKind::Avro | FileKind::Orc => Ok(self.get_ext()),
            _ => self.declared.get_ext_with_compression(compression),
        }
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        self.declared.compression_type()
    }

    async fn infer_schema(
        &self,
        session: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        objects: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        if self.kind.is_scanned() {
            return self.declared.infer_schema(session, store, objects).await;
        }
        self.infer(store, objects, None).await
    }

    async fn infer_stats(
        &self,
        session: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<Statistics> {
        self.declared
            .infer_stats(session, store, schema, object)
            .await
    }

    async fn create_physical_plan(
        &self,
        session: &dyn Session,
        config: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match self.kind.is_scanned() {
            true => self.declared.create_physical_plan(session, config).await,
            false => Ok(DataSourceExec::from_data_source(config)),
        }
    }

    /// For `COPY`, and for `INSERT` into one of DataFusion's own tables.
    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        session: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (Some(url), InsertOp::Append) = (config.table_paths.first(), config.insert_op) else {
            return not_impl_err!("overwriting one of DataFusion's own tables");
        };
        let (schema, mut partitions) = (config.output_schema.clone(), vec![]);
        for (name, _) in &config.table_partition_cols {
            let position = schema.index_of(name)?;
            partitions.push((position, schema.field(position).clone()));
        }
        let lake = session.config().get_extension::<Lake>();
        let target = Target {
            lake: lake.ok_or_else(|| internal_datafusion_err!("the session has no lake"))?,
            location: Location {
                store: config.object_store_url.clone(),
                path: url.prefix().clone(),
                glob: None,
            },
            mapping: ColumnMapping::default().in_session(session.config_options()),
            is_file: partitions.is_empty() && config.file_output_mode.single_file_output(url),
            mode: self.mode.unwrap_or(WriteMode::Append),
            kind: self.kind,
            table: (self.mode.is_none()).then_some(WantedFiles::Declared(self.kind)),
            partitions,
        };
        let files = (self.encoding(session)?, config.file_extension.clone());
        let keeps_partitions = config.keep_partition_by_columns;
        FileSink::plan(target, files, (input, schema), keeps_partitions, order)
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        let is_declared = !self.is_inferred.load(Relaxed);
        match self.kind.is_scanned() {
            true => self.declared.file_source(schema),
            false => opened::source(
                self.kind,
                self.text.clone(),
                schema,
                is_declared,
                self.pool.clone(),
                self.engine.clone(),
            ),
        }
    }
}
