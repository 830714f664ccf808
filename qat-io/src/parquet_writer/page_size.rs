//! Keeps pages within what hardware can inflate.
//!
//! parquet ends a page only once it has passed its limit, by up to one more write.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, UInt64Type};
use parquet::errors::Result;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use crate::engine::MAX_HARDWARE_BYTES;

/// Leaves room for the levels, and for a last value of nearly three times as much.
const DATA_PAGE_BYTES: usize = MAX_HARDWARE_BYTES / 4;
/// Larger, because a column whose dictionary overflows loses that encoding.
const DICTIONARY_PAGE_BYTES: usize = MAX_HARDWARE_BYTES / 2;

/// Lowers the page limits that `asked` has for `column`.
pub(super) fn limit(
    builder: WriterPropertiesBuilder,
    asked: &WriterProperties,
    column: &ColumnPath,
) -> WriterPropertiesBuilder {
    let data = DATA_PAGE_BYTES.min(asked.column_data_page_size_limit(column));
    let dictionary = DICTIONARY_PAGE_BYTES.min(asked.column_dictionary_page_size_limit(column));
    builder
        .set_column_data_page_size_limit(column.clone(), data)
        .set_column_dictionary_page_size_limit(column.clone(), dictionary)
}

/// Cuts strings and binaries into writes of at most a page or one value. parquet
/// judges a write by its first values, so large ones after small ones would pile up.
pub(super) fn slices(array: &ArrayRef) -> Result<Vec<ArrayRef>> {
    use DataType::{Binary, BinaryView, LargeBinary, LargeUtf8, UInt64, Utf8, Utf8View};
    if !matches!(
        array.data_type(),
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView
    ) {
        return Ok(vec![Arc::clone(array)]);
    }
    let lengths = cast(&length(array)?, &UInt64)?;
    let (mut slices, mut start, mut bytes) = (Vec::new(), 0, 0);
    for (row, length) in lengths.as_primitive::<UInt64Type>().iter().enumerate() {
        let length = length.unwrap_or(0) as usize;
        if bytes + length > DATA_PAGE_BYTES && row > start {
            slices.push(array.slice(start, row - start));
            (start, bytes) = (row, 0);
        }
        bytes += length;
    }
    slices.push(array.slice(start, array.len() - start));
    Ok(slices)
}
