//! Frees a batch from the larger buffers that it was cut from.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, UInt64Array, make_array,
};
use arrow::compute::take;
use arrow::datatypes::{ByteViewType, DataType};
use datafusion::common::Result;

use crate::batch_of;

/// The same rows, whose strings, dictionaries and nested values are only those that they use.
/// A slice of a column of fixed width is left as it is.
pub fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(compacted_column);
    batch_of(
        batch.schema(),
        columns.collect::<Result<_>>()?,
        batch.num_rows(),
    )
}

/// [`compacted`] for one column.
pub fn compacted_column(column: &ArrayRef) -> Result<ArrayRef> {
    let own = match column.data_type() {
        DataType::Utf8View => return Ok(own_views(column.as_string_view())),
        DataType::BinaryView => return Ok(own_views(column.as_binary_view())),
        DataType::Dictionary(..) => {
            arrow_select::dictionary::garbage_collect_any_dictionary(column.as_any_dictionary())?
        }
        nested if nested.is_nested() => {
            let rows = UInt64Array::from_iter_values(0..column.len() as u64);
            take(column, &rows, None)?
        }
        _ => return Ok(column.clone()),
    };
    let data = own.to_data();
    let children = data.child_data().iter().map(|child| {
        let child = compacted_column(&make_array(child.clone()))?;
        Ok(child.to_data())
    });
    let children = children.collect::<Result<Vec<_>>>()?;
    // SAFETY: each child has the type, the length and the values of the one that it replaces.
    let data = unsafe { data.into_builder().child_data(children).build_unchecked() };
    Ok(make_array(data))
}

/// Views that share their bytes, as those of a dictionary do, may be smaller as they are.
fn own_views<T: ByteViewType>(views: &GenericByteViewArray<T>) -> ArrayRef {
    let held: usize = views
        .data_buffers()
        .iter()
        .map(|it| it.capacity().max(it.len()))
        .sum();
    match views.total_buffer_bytes_used() < held {
        true => Arc::new(views.gc()),
        false => Arc::new(views.clone()),
    }
}
