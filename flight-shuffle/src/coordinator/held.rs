//! Holds a result back until it is complete. A row that has left cannot be taken back, and a
//! query that runs again may give its rows in another order, or give others.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::{StreamExt, TryStreamExt, stream};
use nearside_operators::{Memory, Spill, SpilledBatch, compacted, row_bytes};

use crate::Batches;

/// The rest goes to disk, and leaves the memory to the operators that make the rows.
const MAX_HEAP_BYTES: usize = 32 << 20;

enum Held {
    OnHeap(RecordBatch, usize),
    OnDisk(SpilledBatch),
}

/// Returns once `batches` have ended, exceed `limit` bytes, or find no room on disk. So an error
/// from this call means that no row has left.
pub(super) async fn hold(
    mut batches: Batches,
    limit: u64,
    context: &TaskContext,
) -> Result<Batches> {
    let memory = Memory::new("the workers' result", context);
    let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
    let (mut spill, mut held, mut total) = (Spill::new(context, metrics), vec![], 0);
    let rest = loop {
        let Some(batch) = batches.try_next().await? else {
            break stream::empty().boxed();
        };
        if batch.num_rows() == 0 {
            continue;
        }
        let bytes = row_bytes(&batch).max(1);
        total += bytes as u64;
        let place = if total > limit {
            None
        } else if memory.size() + bytes <= MAX_HEAP_BYTES && memory.try_grow(bytes) {
            Some(Held::OnHeap(compacted(&batch)?, bytes))
        } else {
            let spilled = spill.write(&batch).map(Held::OnDisk);
            let warn =
                |error: &DataFusionError| log::warn!("the result is no longer held back: {error}");
            spilled.inspect_err(warn).ok()
        };
        match place {
            Some(place) => held.push(place),
            None => break stream::iter([Ok(batch)]).chain(batches).boxed(),
        }
    };
    let release = move |held| match held {
        Held::OnHeap(batch, bytes) => {
            memory.resize(memory.size() - bytes);
            Ok(batch)
        }
        Held::OnDisk(spilled) => spilled.read(),
    };
    Ok(stream::iter(held).map(release).chain(rest).boxed())
}
