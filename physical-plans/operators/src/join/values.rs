//! Values of any type in a form that is equal, and ordered, as the values are.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type, UInt64Type};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;
use nearside_columns::keys_of;

use crate::yield_if_due;

/// The most digits that 64 bits always hold.
const NARROW_DIGITS: u8 = 18;

/// Whether values of this type have [`integers`].
pub(super) fn is_integer(data_type: &DataType) -> bool {
    match data_type {
        DataType::Boolean | DataType::Float32 | DataType::Float64 => true,
        DataType::Decimal128(digits, _) => *digits <= NARROW_DIGITS,
        other => nearside_columns::is_integer(other),
    }
}

/// `None` for a type whose values do not fit. The integer of a NULL is arbitrary.
pub(super) fn integers(array: &ArrayRef) -> Option<Vec<i64>> {
    // Among negative floats, greater bits are a lesser value.
    let of_float = |is_zero: bool, bits: i64| match is_zero {
        true => 0,
        false => bits ^ ((bits >> 63) & i64::MAX),
    };
    Some(match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        DataType::UInt64 => {
            let values = array.as_primitive::<UInt64Type>().values().iter();
            values.map(|&value| (value as i64) ^ i64::MIN).collect()
        }
        DataType::Float32 => {
            let values = array.as_primitive::<Float32Type>().values().iter();
            let integer = |&value: &f32| of_float(value == 0.0, i64::from(value.to_bits() as i32));
            values.map(integer).collect()
        }
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>().values().iter();
            let integer = |&value: &f64| of_float(value == 0.0, value.to_bits() as i64);
            values.map(integer).collect()
        }
        other if is_integer(other) => keys_of(array.as_ref())?,
        _ => return None,
    })
}

/// Arrow's row format, whose bytes depend only on the type and the value.
pub(super) fn row_format(array: &ArrayRef) -> Result<Rows> {
    let converter = RowConverter::new(vec![SortField::new(array.data_type().clone())])?;
    Ok(converter.convert_columns(&[normalize_float_zero(array)])?)
}

/// The rows that are NULL.
pub(super) fn null_rows(array: &dyn Array) -> Vec<usize> {
    let nulls = array.logical_nulls();
    nulls.map_or_else(Vec::new, |nulls| (!nulls.inner()).set_indices().collect())
}

/// Sorts, and yields on the way: a long list is first split at its median.
pub(super) async fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    const PIECE: usize = 1 << 16;
    if items.is_sorted_by_key(&key) {
        return;
    }
    let mut pieces = vec![items];
    while let Some(piece) = pieces.pop() {
        if piece.len() <= PIECE {
            piece.sort_unstable_by_key(&key);
        } else {
            let (lower, _, upper) = piece.select_nth_unstable_by_key(piece.len() / 2, &key);
            pieces.extend([upper, lower]);
        }
        yield_if_due().await;
    }
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn a_long_list_is_sorted_in_pieces() {
        let mut items: Vec<u32> = (0..70_000).rev().collect();
        super::sort_by_key(&mut items, |&item| item).await;
        assert!(items.into_iter().eq(0..70_000));
    }
}
