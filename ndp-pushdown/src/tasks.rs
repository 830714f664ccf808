//! The engine's side of tasks that run at a storage node.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use nearside_columns::{ChunkBatch, Validation};
use nearside_sandbox::{Chain, Stage};
use object_store::path::Path;
use tonic::{Code, Status};

use crate::PrefixNode;
use crate::protocol::{END_OF_BATCH, NodeOperation, TaskChain, TaskSpec, store_error};

impl PrefixNode {
    /// Runs `chain` on the objects under `path` of the engine's store. Dropping the batches stops it.
    pub async fn run_tasks(
        &self,
        chain: &Chain,
        path: &Path,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (client, path) = (&self.client, self.path_there(path)?);
        let tasks = TaskChain {
            chain: chain.stages().iter().map(task_of).collect::<Result<_>>()?,
        };
        let start = || async {
            let mut reply = client
                .request(&path, NodeOperation::Tasks(tasks.clone()))
                .fuse();
            Ok(stream::iter(reply.try_next().await?.map(Ok)).chain(reply))
        };
        let modules = chain.stages().iter().map(Stage::module).map(Arc::clone);
        let url = client.url_of(&path);
        let reply = client
            .with_modules(&modules.collect::<Vec<_>>(), start)
            .await;
        let reply = reply.map_err(|status| failure(&status, &url))?;

        let (schema, mut frames) = (chain.schema().clone(), vec![]);
        let columns: Vec<usize> = (0..schema.fields().len()).collect();
        let batches = reply.map(move |message| {
            let message = message.map_err(|status| failure(&status, &url))?;
            frames.push(message.data_body);
            let whole = (message.app_metadata == END_OF_BATCH).then(|| std::mem::take(&mut frames));
            let decode = |frames: Vec<_>| {
                ChunkBatch::from_frames(&frames)?.decode(&schema, &columns, Validation::FULL)
            };
            Result::<_>::Ok(stream::iter(
                whole.map(decode).transpose()?.into_iter().flatten(),
            ))
        });
        Ok(batches.try_flatten().err_into().boxed())
    }
}

fn task_of(stage: &Stage) -> Result<TaskSpec> {
    let value = |column: &ArrayRef| Ok((&ScalarValue::try_from_array(column, 0)?).try_into()?);
    Ok(TaskSpec {
        module: stage.module().digest().to_vec().into(),
        name: stage.name().to_owned(),
        arguments: stage.arguments().iter().map(value).collect::<Result<_>>()?,
        copies: stage.copies() as u32,
    })
}

fn failure(status: &Status, url: &str) -> DataFusionError {
    match status.code() {
        Code::InvalidArgument => exec_datafusion_err!("at {url}, {}", status.message()),
        _ => store_error(status, url.to_owned()).into(),
    }
}
