//! DataFusion's formats, with our readers, gzip done by the engine and writes that commit as a whole.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{Result, Statistics, config_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::physical_plan::{FileScanConfig, FileSinkConfig, FileSource};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::ExecutionPlan;
use nearside_physical_plans::FlatOptions;
use nearside_qat_io::Engine;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};

use super::columnar_sink::ColumnarSink;
use super::committed::Committed;
use super::file::StoredFile;
use super::opened::{self, OpenedFormat};
use super::text::TextFormat;
use crate::kind::FileKind;

#[derive(Debug)]
pub(super) struct LakeFormat {
    pub(super) kind: FileKind,
    /// With the options as they were given.
    pub(super) declared: Arc<dyn FileFormat>,
    /// The same without compression, for text that the store deflates.
    pub(super) plain: Arc<dyn FileFormat>,
    pub(super) text: Option<Arc<TextFormat>>,
    /// Why the options are only for reading.
    pub(super) unwritable: Option<String>,
    pub(super) flat: FlatOptions,
    pub(super) engine: Arc<dyn Engine>,
}

fn is_gzip(path: &Path) -> bool {
    path.as_ref().ends_with(".gz")
}

#[async_trait]
impl FileFormat for LakeFormat {
    fn get_ext(&self) -> String {
        self.kind.extension().to_owned()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        match self.kind {
            FileKind::Flat => Ok(self.get_ext()),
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
        let Some(text) = &self.text else {
            return match self.kind {
                FileKind::Arrow => {
                    OpenedFormat(self.kind)
                        .infer_schema(session, store, objects)
                        .await
                }
                _ => self.declared.infer_schema(session, store, objects).await,
            };
        };
        let file = |meta: &ObjectMeta| StoredFile {
            store: store.clone(),
            meta: meta.clone(),
        };
        text.infer(objects.iter().map(file).collect()).await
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

    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        session: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(reason) = &self.unwritable {
            return config_err!("{reason}");
        }
        let is_one_file = |url| {
            config.table_partition_cols.is_empty()
                && config.file_output_mode.single_file_output(url)
        };
        let gzip = self.kind.is_text()
            && match config.table_paths.first() {
                Some(url) if is_one_file(url) => is_gzip(url.prefix()),
                _ => config.file_extension.ends_with(".gz"),
            };
        let flat = (self.kind == FileKind::Flat).then_some(self.flat);
        let plan = match ColumnarSink::of(self.declared.as_ref(), flat, &self.engine, &config)? {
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
            gzip.then(|| self.engine.clone()),
        ))
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        match self.kind.is_scanned() {
            true => self.declared.file_source(schema),
            false => opened::source(self.kind, self.text.clone(), schema),
        }
    }
}
