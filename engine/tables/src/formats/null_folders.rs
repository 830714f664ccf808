//! Writes the rows of a NULL partition value to Hive's folder for them.
//!
//! DataFusion would file them under 0 or the empty string, and refuses Hive's name as a value.
//! So they get a stand-in, which the store replaces in the path.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, AsArray, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::exec_err;
use datafusion::datasource::physical_plan::FileSinkConfig;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use crate::partitions::NULL_FOLDER_VALUE;

#[derive(Debug)]
pub(super) struct NullFolders {
    store: Arc<dyn ObjectStore>,
    columns: Vec<String>,
    are_stored: bool,
    stand_in: String,
}

impl NullFolders {
    pub(super) fn over(store: Arc<dyn ObjectStore>, config: &FileSinkConfig) -> Arc<Self> {
        Arc::new(Self {
            store,
            columns: config
                .table_partition_cols
                .iter()
                .map(|(name, _)| name.clone())
                .collect(),
            are_stored: config.keep_partition_by_columns,
            stand_in: uuid::Uuid::new_v4().simple().to_string(),
        })
    }

    pub(super) fn with_stand_ins(
        &self,
        mut batch: RecordBatch,
    ) -> datafusion::common::Result<RecordBatch> {
        for name in &self.columns {
            let position = batch.schema().index_of(name)?;
            if batch.column(position).logical_null_count() == 0 {
                continue;
            } else if self.are_stored {
                return exec_err!(
                    "the partition column {name} holds NULL; write it without keep_partition_by_columns"
                );
            }
            let (schema, mut columns, _) = batch.into_parts();
            let texts = cast(&columns[position], &DataType::Utf8)?;
            let texts = texts
                .as_string::<i32>()
                .iter()
                .map(|text| text.unwrap_or(&self.stand_in));
            columns[position] = Arc::new(StringArray::from_iter_values(texts));
            let mut fields = schema.fields().to_vec();
            fields[position] = Arc::new(Field::new(name, DataType::Utf8, true));
            batch = RecordBatch::try_new(
                Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())),
                columns,
            )?;
        }
        Ok(batch)
    }

    fn renamed(&self, path: &Path) -> Result<Path> {
        Ok(Path::parse(
            path.as_ref().replace(&self.stand_in, NULL_FOLDER_VALUE),
        )?)
    }
}

impl fmt::Display for NullFolders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.store, f)
    }
}

#[async_trait]
impl ObjectStore for NullFolders {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.store
            .put_opts(&self.renamed(path)?, payload, options)
            .await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.store
            .put_multipart_opts(&self.renamed(path)?, options)
            .await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.store.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.store.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.store.copy_opts(from, to, options).await
    }
}
