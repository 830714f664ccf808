//! Leaves the bounds out of a chunk that has NaN. They would not cover it, and Spark would skip
//! the chunk for `x = 'NaN'` and `x > 5`.

use arrow::array::{ArrayRef, AsArray, make_array};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;

/// Sets the mark of each leaf of `array` that may have NaN, and moves `marks` past its leaves.
pub(super) fn mark<'a>(array: &ArrayRef, marks: &mut impl Iterator<Item = &'a mut bool>) {
    let has_nan = match array.data_type() {
        DataType::Float32 => {
            (array.as_primitive::<Float32Type>().iter().flatten()).any(f32::is_nan)
        }
        DataType::Float64 => {
            (array.as_primitive::<Float64Type>().iter().flatten()).any(f64::is_nan)
        }
        DataType::Dictionary(..) => return mark(array.as_any_dictionary().values(), marks),
        nested if nested.is_nested() => {
            let data = array.to_data();
            let children = data.child_data().iter().cloned().map(make_array);
            return children.for_each(|child| mark(&child, marks));
        }
        _ => false,
    };
    if let Some(mark) = marks.next() {
        *mark |= has_nan;
    }
}

pub(super) fn drop_bounds(chunk: &mut ColumnCloseResult) -> Result<()> {
    let statistics = match chunk.metadata.statistics() {
        Some(Statistics::Float(it)) => {
            Statistics::float(None, None, None, it.null_count_opt(), false)
        }
        Some(Statistics::Double(it)) => {
            Statistics::double(None, None, None, it.null_count_opt(), false)
        }
        _ => return Ok(()),
    };
    let metadata = chunk.metadata.clone().into_builder();
    chunk.metadata = metadata.set_statistics(statistics).build()?;
    chunk.column_index = None;
    Ok(())
}
