//! DataFusion's formats, with gzip done by the engine and writes that commit as a whole.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileSinkConfig, FileSource,
};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use nearside_physical_plans::FlatOptions;
use nearside_qat_io::{Engine, gunzipping};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};

use super::Kind;
use super::columnar_sink::ColumnarSink;
use super::committed::Committed;
use crate::lake::Stores;

#[derive(Debug)]
pub(super) struct Format {
    pub(super) kind: Kind,
    /// With the options as they were given.
    pub(super) declared: Arc<dyn FileFormat>,
    /// The same without compression, for text that the store inflates or deflates.
    pub(super) plain: Arc<dyn FileFormat>,
    pub(super) flat: FlatOptions,
    pub(super) engine: Arc<dyn Engine>,
}

fn is_gzip(path: &Path) -> bool {
    path.as_ref().ends_with(".gz")
}

impl Format {
    /// Whether the engine handles these files: some are `.gz`, and the others are plain.
    fn is_for_engine<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> bool {
        let gzip: Vec<bool> = paths.map(is_gzip).collect();
        let is_declared_plain = self
            .compression_type()
            .is_none_or(|codec| !codec.is_compressed());
        self.kind.is_text() && gzip.contains(&true) && (is_declared_plain || !gzip.contains(&false))
    }
}

#[async_trait]
impl FileFormat for Format {
    fn get_ext(&self) -> String {
        self.kind.extension().to_owned()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        match self.kind {
            Kind::Flat => Ok(self.get_ext()),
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
        if !self.is_for_engine(objects.iter().map(|object| &object.location)) {
            return self.declared.infer_schema(session, store, objects).await;
        }
        let store = gunzipping(store.clone(), self.engine.clone());
        self.plain.infer_schema(session, &store, objects).await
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
        mut config: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let files = config.file_groups.iter().flat_map(FileGroup::iter);
        if !self.is_for_engine(files.map(|file| &file.object_meta.location)) {
            return self.declared.create_physical_plan(session, config).await;
        }
        config.object_store_url = Stores::gunzipping_url(&config.object_store_url)?;
        // Stating it keeps DataFusion from cutting the files into ranges.
        let whole_files = Partitioning::UnknownPartitioning(config.file_groups.len());
        config.output_partitioning.get_or_insert(whole_files);
        self.plain.create_physical_plan(session, config).await
    }

    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        session: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let is_one_file = |url| {
            config.table_partition_cols.is_empty()
                && config.file_output_mode.single_file_output(url)
        };
        let gzip = self.kind.is_text()
            && match config.table_paths.first() {
                Some(url) if is_one_file(url) => is_gzip(url.prefix()),
                _ => config.file_extension.ends_with(".gz"),
            };
        let plan = match ColumnarSink::of(self, &config)? {
            Some(sink) => Arc::new(DataSinkExec::new(input, Arc::new(sink), order)),
            None => {
                let format = if gzip { &self.plain } else { &self.declared };
                format
                    .create_writer_physical_plan(input, session, config.clone(), order)
                    .await?
            }
        };
        Ok(Committed::around(
            plan,
            config,
            self.kind,
            gzip.then(|| self.engine.clone()),
        ))
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        self.declared.file_source(schema)
    }
}
