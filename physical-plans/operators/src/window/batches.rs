//! Columns of batches, and batches that keep no more memory alive than their rows need.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, GenericByteViewArray, RecordBatch, UInt32Array};
use arrow::compute::{SortColumn, take_arrays};
use arrow::datatypes::ByteViewType;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use futures::{StreamExt, TryStreamExt, stream};

use crate::leaf::BatchStream;
use crate::{batch_of, yield_if_due};

/// Not a repartition's, which has left only some of its hashes in each partition.
const SEED: u64 = 0x243f_6a88_85a3_08d3;
pub(super) const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

pub(super) fn columns(
    exprs: &[Arc<dyn PhysicalExpr>],
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    (exprs.iter())
        .map(|expr| expr.evaluate(batch)?.into_array(batch.num_rows()))
        .collect()
}

pub(super) fn sort_columns(
    exprs: &[PhysicalSortExpr],
    batch: &RecordBatch,
) -> Result<Vec<SortColumn>> {
    (exprs.iter())
        .map(|expr| expr.evaluate_to_sort_column(batch))
        .collect()
}

/// Hashes each column by itself, as DataFusion skips a NULL and so confuses `(1, NULL)` with `(NULL, 1)`.
pub(super) fn hashes(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut all = vec![0_u64; rows];
    for key in keys {
        let mut own = vec![0_u64; rows];
        create_hashes([key], &RandomState::with_seed(SEED), &mut own)?;
        for (hash, own) in all.iter_mut().zip(own) {
            *hash = (hash.rotate_left(29) ^ own).wrapping_mul(MIXER);
        }
    }
    Ok(all)
}

/// A copy of `rows`.
pub(super) fn gathered(batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
    let rows = UInt32Array::from(rows);
    let columns = take_arrays(batch.columns(), &rows, None)?;
    compacted(&batch_of(batch.schema(), columns, rows.len())?)
}

/// Copies strings out of buffers that are mostly other rows'.
pub(super) fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    fn is_sparse<T: ByteViewType>(array: &GenericByteViewArray<T>) -> bool {
        let held: usize = array.data_buffers().iter().map(|it| it.capacity()).sum();
        held > 0 && held > 2 * array.total_buffer_bytes_used()
    }
    let compact = |array: &ArrayRef| -> ArrayRef {
        match (array.as_string_view_opt(), array.as_binary_view_opt()) {
            (Some(strings), _) if is_sparse(strings) => Arc::new(strings.gc()),
            (_, Some(binary)) if is_sparse(binary) => Arc::new(binary.gc()),
            _ => array.clone(),
        }
    };
    let columns = batch.columns().iter().map(compact).collect();
    batch_of(batch.schema(), columns, batch.num_rows())
}

/// The same rows in batches that are neither empty nor far over `size`. It yields before each.
pub(super) fn sliced(input: BatchStream, size: usize) -> BatchStream {
    let slices = input.map_ok(move |batch| {
        let rows = batch.num_rows();
        let size = if rows / 2 <= size { rows.max(1) } else { size };
        let slice = move |start: usize| Result::<_>::Ok(batch.slice(start, size.min(rows - start)));
        stream::iter((0..rows).step_by(size).map(slice))
    });
    async fn yielding<T>(item: T) -> T {
        yield_if_due().await;
        item
    }
    slices.then(yielding).try_flatten().then(yielding).boxed()
}
