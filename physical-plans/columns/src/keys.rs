//! Maps a join key to the one integer that stands for it in a key filter.
//!
//! Equal values get equal integers whatever their width or string layout.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, UInt64Type};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Lane, Narrow, is_integer, with_lanes};

/// Whether a join key of this type can have a key filter.
pub fn is_key_type(data_type: &DataType) -> bool {
    is_integer(data_type) || data_type.is_string() || data_type == &DataType::BinaryView
}

/// A string's key.
#[inline]
pub fn key_of_bytes(bytes: &[u8]) -> i64 {
    xxh3_64(bytes) as i64
}

/// One key for each row; that of a NULL row is arbitrary.
pub fn keys_of(array: &dyn Array) -> Option<Vec<i64>> {
    fn hashed<T: AsRef<[u8]>>(values: impl Iterator<Item = Option<T>>) -> Vec<i64> {
        values
            .map(|value| value.map_or(0, |value| key_of_bytes(value.as_ref())))
            .collect()
    }
    Some(match array.data_type() {
        DataType::Utf8 => hashed(array.as_string::<i32>().iter()),
        DataType::LargeUtf8 => hashed(array.as_string::<i64>().iter()),
        DataType::Utf8View => hashed(array.as_string_view().iter()),
        DataType::BinaryView => hashed(array.as_binary_view().iter()),
        // Values past 63 bits keep their low bits, which at worst lets a stranger pass.
        DataType::UInt64 => {
            let values = array.as_primitive::<UInt64Type>().values();
            values.iter().map(|&value| value as i64).collect()
        }
        DataType::Decimal128(..) => {
            let values = array.as_primitive::<Decimal128Type>().values();
            values.iter().map(|&value| value as i64).collect()
        }
        _ => {
            let values = Narrow::from_array(array)?;
            with_lanes!(&values.lanes, lanes => lanes.iter().map(|lane| lane.widen()).collect())
        }
    })
}
