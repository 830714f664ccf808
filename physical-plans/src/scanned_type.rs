//! The type in which the scan yields a stored column.

use arrow::datatypes::DataType;

/// The scan keeps dictionaries in its own encoding and hands out views, as DataFusion prefers.
pub fn scanned_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => scanned_type(values),
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        other => other.clone(),
    }
}
