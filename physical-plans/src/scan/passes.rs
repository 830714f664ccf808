//! Reads a row group that is large for the memory limit in several passes, each over a run of its rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::disk_manager::DiskManager;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use nearside_columns::SLICE_ROWS;
use nearside_operators::{joined, yield_if_due};

use super::RowGroup;
use super::fetching::KeptBetweenPasses;
use super::needs::Footprint;
use super::pushing::PushdownReader;
use super::reading::RowGroupReader;
use crate::batches::Batches;
use crate::fetch::Share;

pub(super) type Rows = BoxStream<'static, Result<RecordBatch>>;

/// `batches`, which keep `memory` until they are dropped.
pub(super) fn counted(batches: Batches, memory: Option<Share>) -> Rows {
    let batches = stream::iter(batches).inspect(move |_| {
        let _counted = &memory;
    });
    batches.boxed()
}

/// The rows of `group`, from about `memory_bytes` at a time. Its chunks are not cached.
pub(super) fn in_passes(
    scan: Arc<PushdownReader>,
    group: RowGroup,
    footprint: Footprint,
    memory_bytes: u64,
    disk: Option<Arc<DiskManager>>,
) -> Rows {
    let for_stored = footprint.stored.min(memory_bytes / 2);
    let disk = disk.filter(|disk| footprint.stored > for_stored && disk.tmp_files_enabled());
    let slices = group.rows().div_ceil(SLICE_ROWS);
    let slice_bytes = footprint.decoded.div_ceil(slices.max(1) as u64).max(1);
    let step = ((memory_bytes - for_stored) / slice_bytes).max(1);
    let stored_bytes = disk.as_ref().map_or(footprint.stored, |_| for_stored);
    let memory = &scan.prepared.context.memory.reading;
    let memory = memory.take(stored_bytes.saturating_add(step * slice_bytes));
    let kept = Arc::new(KeptBetweenPasses {
        held: Default::default(),
        disk,
        memory_bytes: for_stored,
    });

    let pass = move |first: usize| {
        let _counted = &memory;
        let (scan, group, kept) = (scan.clone(), group.clone(), kept.clone());
        async move {
            yield_if_due().await;
            let wait = scan.prepared.counters.store_wait.clone();
            let _blocked = wait.blocked();
            let slices = first..first + step as usize;
            let task = SpawnedTask::spawn(async move { read(&scan, &group, &kept, slices).await });
            Result::<_>::Ok(stream::iter(joined(task).await?))
        }
    };
    let passes = stream::iter((0..slices).step_by(step as usize));
    passes.then(pass).try_flatten().boxed()
}

async fn read(
    scan: &PushdownReader,
    group: &RowGroup,
    kept: &KeptBetweenPasses,
    slices: Range<usize>,
) -> Result<Batches> {
    if scan.prepared.rules_out(group) {
        return Ok(Box::new(std::iter::empty()));
    }
    let mut reading = RowGroupReader::start(&scan.prepared, group)?;
    reading.limit_to(slices, kept);
    reading.filter().await?;
    reading.load_output().await?;
    reading.output().await
}
