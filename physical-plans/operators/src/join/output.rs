//! Makes batches of a good size of a join's rows, and stops at its limit.

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TryEmitter;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::run::Run;
use crate::row_bytes;

pub(super) type Output = TryEmitter<RecordBatch, DataFusionError>;
pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(super) async fn coalesced(run: Run, mut input: Batches, mut output: Output) -> Result<()> {
    let most = run.batch_rows(0);
    let mut batches = BatchCoalescer::new(run.join.schema.clone(), most)
        .with_biggest_coalesce_batch_size(Some(most / 2));
    let (mut wanted, mut bytes) = (run.join.fetch.unwrap_or(usize::MAX), 0);
    while wanted > 0
        && let Some(mut batch) = input.try_next().await?
    {
        let timer = run.computing.timer();
        if batch.num_rows() > wanted {
            batch = batch.slice(0, wanted);
        }
        wanted -= batch.num_rows();
        if batch.num_rows() <= most / 2 {
            bytes += row_bytes(&batch);
        }
        batches.push_batch(batch)?;
        if bytes >= run.batch_bytes() {
            batches.finish_buffered_batch()?;
        }
        drop(timer);
        while let Some(batch) = batches.next_completed_batch() {
            bytes = 0;
            output.emit(batch).await;
        }
    }
    drop(input);
    batches.finish_buffered_batch()?;
    while let Some(batch) = batches.next_completed_batch() {
        output.emit(batch).await;
    }
    Ok(())
}
