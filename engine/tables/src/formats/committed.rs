//! Makes the files of one statement appear when all are complete, and none if it fails.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::StreamExt;
use nearside_qat_io::{Engine, gunzipping};
use nearside_stores::WriteScope;
use object_store::ObjectStore;

use super::null_folders::NullFolders;

#[derive(Debug)]
pub(super) struct Committed {
    /// Has the sink that makes the files.
    writer: DataSinkExec,
    config: FileSinkConfig,
    /// Set if the files are to be deflated on their way.
    gzip: Option<Arc<dyn Engine>>,
}

/// Whether a failure of `plan` leaves no file.
pub fn is_committed_whole(plan: &DataSinkExec) -> bool {
    plan.sink().is::<Committed>()
}

impl Committed {
    pub(super) fn around(
        plan: Arc<dyn ExecutionPlan>,
        config: FileSinkConfig,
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
                gzip,
            }),
            order,
        ))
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
        let (store, schema) = (NullFolders::over(store, &self.config), rows.schema());
        let folders = store.clone();
        let rows = rows.map(move |batch| folders.with_stand_ins(batch?));
        let rows = Box::pin(RecordBatchStreamAdapter::new(schema, rows));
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
