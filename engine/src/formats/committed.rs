//! Makes the files of one statement appear when all are complete, and none if it fails.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, exec_err};
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::StreamExt;
use nearside_qat_io::{Engine, WriteScope, gunzipping};
use object_store::ObjectStore;

use super::Kind;
use crate::lake::NULL_FOLDER_VALUE;

#[derive(Debug)]
pub(super) struct Committed {
    /// Has the sink that makes the files.
    writer: DataSinkExec,
    config: FileSinkConfig,
    kind: Kind,
    /// Set if the files are to be deflated on their way.
    gzip: Option<Arc<dyn Engine>>,
}

/// Whether a failure of `plan` leaves no file.
pub(crate) fn is_committed_whole(plan: &DataSinkExec) -> bool {
    plan.sink().is::<Committed>()
}

impl Committed {
    pub(super) fn around(
        plan: Arc<dyn ExecutionPlan>,
        config: FileSinkConfig,
        kind: Kind,
        gzip: Option<Arc<dyn Engine>>,
    ) -> Arc<dyn ExecutionPlan> {
        let Some(writer) = plan.downcast_ref::<DataSinkExec>().cloned() else {
            return plan;
        };
        let (input, order) = (writer.input().clone(), writer.sort_order().clone());
        Arc::new(DataSinkExec::new(
            input,
            Arc::new(Self {
                writer,
                config,
                kind,
                gzip,
            }),
            order,
        ))
    }

    /// DataFusion would file the rows of a NULL under 0 or the empty string.
    fn with_named_nulls(&self, rows: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let names: Vec<String> = self
            .config
            .table_partition_cols
            .iter()
            .map(|(name, _)| name.clone())
            .collect();
        let may_name = self.kind.is_scanned() && !self.config.keep_partition_by_columns;
        let schema = rows.schema();
        let named = rows.map(move |batch| {
            let batch = batch?;
            let (mut fields, mut columns) = (batch.schema().fields().to_vec(), batch.columns().to_vec());
            for name in &names {
                let position = batch.schema().index_of(name)?;
                if columns[position].logical_null_count() == 0 {
                    continue;
                } else if !may_name {
                    return exec_err!("the partition column {name} holds NULL, which only Parquet and flat tables can have as a folder");
                }
                let texts = cast(&columns[position], &DataType::Utf8)?;
                let texts = texts.as_string::<i32>().iter().map(|text| text.unwrap_or(NULL_FOLDER_VALUE));
                columns[position] = Arc::new(StringArray::from_iter_values(texts)) as ArrayRef;
                fields[position] = Arc::new(Field::new(name, DataType::Utf8, true));
            }
            let schema = Schema::new_with_metadata(fields, batch.schema().metadata().clone());
            Ok(RecordBatch::try_new(Arc::new(schema), columns)?)
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, named))
    }

    /// What a sink needs of `context`, with `store` as the only store.
    fn writing_to(&self, store: Arc<dyn ObjectStore>, context: &TaskContext) -> Arc<TaskContext> {
        let stores = DefaultObjectStoreRegistry::new();
        stores.register_store(self.config.object_store_url.as_ref(), store);
        let mut runtime = RuntimeEnv::clone(&context.runtime_env());
        runtime.object_store_registry = Arc::new(stores);
        let config = context.session_config().clone();
        Arc::new(
            TaskContext::default()
                .with_session_config(config)
                .with_runtime(Arc::new(runtime)),
        )
    }
}

impl DisplayAs for Committed {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.writer.sink().fmt_as(format, f)
    }
}

#[async_trait]
impl DataSink for Committed {
    fn metrics(&self) -> Option<MetricsSet> {
        self.writer.sink().metrics()
    }

    fn schema(&self) -> &SchemaRef {
        self.writer.sink().schema()
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let scope = WriteScope::new(
            context
                .runtime_env()
                .object_store(&self.config.object_store_url)?,
        );
        let store = match &self.gzip {
            Some(engine) => gunzipping(scope.store(), engine.clone()),
            None => scope.store(),
        };
        let rows = match self.config.table_partition_cols.is_empty() {
            true => rows,
            false => self.with_named_nulls(rows),
        };
        let written = self
            .writer
            .sink()
            .write_all(rows, &self.writing_to(store, context))
            .await;
        match written {
            Ok(_) => drop(scope.commit().await?),
            Err(_) => scope.abort().await,
        }
        written
    }
}
