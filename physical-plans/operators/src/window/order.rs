//! Puts rows in the order of their partition's number, and then of their sort keys.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::SortColumn;
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;

const ROW_BITS: u32 = u32::BITS;

/// The sort keys of some rows, in a form that is quick to compare.
pub(super) enum SortKeys {
    /// All of a row's keys, above its number in the low 32 bits.
    Packed(Vec<u128>),
    Rows(Rows),
}

impl SortKeys {
    pub(super) fn new(columns: &[SortColumn], rows: usize) -> Result<Self> {
        if let Some(keys) = packed(columns, rows) {
            return Ok(Self::Packed(keys));
        }
        let field = |column: &SortColumn| {
            let data_type = column.values.data_type().clone();
            SortField::new_with_options(data_type, column.options.unwrap_or_default())
        };
        let converter = RowConverter::new(columns.iter().map(field).collect())?;
        let values: Vec<ArrayRef> = columns.iter().map(|it| it.values.clone()).collect();
        Ok(Self::Rows(converter.convert_columns(&values)?))
    }

    #[inline]
    pub(super) fn compare(&self, left: u32, right: u32) -> Ordering {
        let (left, right) = (left as usize, right as usize);
        match self {
            Self::Packed(keys) => (keys[left] >> ROW_BITS).cmp(&(keys[right] >> ROW_BITS)),
            Self::Rows(keys) => keys.row(left).cmp(&keys.row(right)),
        }
    }

    /// The rows by their group and then by their keys, and the bounds of the groups. Ties keep their order.
    pub(super) fn order(&self, groups: &[u32], count: usize) -> (Vec<u32>, Vec<u32>) {
        match self {
            Self::Packed(keys) => {
                let (mut keys, bounds) = by_group(keys.iter().copied(), groups, count);
                for ends in bounds.windows(2) {
                    keys[ends[0] as usize..ends[1] as usize].sort_unstable();
                }
                (keys.iter().map(|&key| key as u32).collect(), bounds)
            }
            Self::Rows(keys) => {
                let (mut rows, bounds) = by_group(0..groups.len() as u32, groups, count);
                for ends in bounds.windows(2) {
                    rows[ends[0] as usize..ends[1] as usize]
                        .sort_by_key(|&row| keys.row(row as usize));
                }
                (rows, bounds)
            }
        }
    }
}

/// A stable counting sort. Group `g` lies between the bounds `g` and `g + 1`.
pub(super) fn by_group<T: Copy + Default>(
    items: impl Iterator<Item = T>,
    groups: &[u32],
    count: usize,
) -> (Vec<T>, Vec<u32>) {
    let mut bounds = vec![0_u32; count + 1];
    for &group in groups {
        bounds[group as usize + 1] += 1;
    }
    // Each end starts at its group's beginning, and moves on as the group fills.
    let mut before = 0;
    for end in &mut bounds[1..] {
        before += std::mem::replace(end, before);
    }
    let mut sorted = vec![T::default(); groups.len()];
    for (item, &group) in items.zip(groups) {
        let end = &mut bounds[group as usize + 1];
        sorted[*end as usize] = item;
        *end += 1;
    }
    (sorted, bounds)
}

/// Gives each column as many bits as its range needs. `None` if they are too many.
fn packed(columns: &[SortColumn], rows: usize) -> Option<Vec<u128>> {
    let mut keys: Vec<u128> = (0..rows as u128).collect();
    let mut shift = ROW_BITS;
    for column in columns.iter().rev() {
        let options = column.options.unwrap_or_default();
        let flip = -i128::from(options.descending);
        let values = map_ordinals(column.values.as_ref(), |value| value ^ flip)?;
        let (least, most) = (values.iter()).fold((i128::MAX, i128::MIN), |(least, most), &it| {
            (least.min(it), most.max(it))
        });
        let bits = u128::BITS - most.abs_diff(least).leading_zeros();
        let nulls = column.values.nulls().filter(|it| it.null_count() > 0);
        let end = shift + bits + u32::from(nulls.is_some());
        if end >= u128::BITS {
            return None;
        }
        let codes = values.iter().map(|it| it.abs_diff(least) << shift);
        match nulls {
            None => (keys.iter_mut().zip(codes)).for_each(|(key, code)| *key |= code),
            Some(nulls) => {
                let last = 1_u128 << (shift + bits);
                let (of_null, of_value) = match options.nulls_first {
                    true => (0, last),
                    false => (last, 0),
                };
                for ((key, code), is_valid) in keys.iter_mut().zip(codes).zip(nulls.iter()) {
                    *key |= if is_valid { of_value | code } else { of_null };
                }
            }
        }
        shift = end;
    }
    Some(keys)
}

/// A number for each row. Of two rows, that with the smaller number sorts first; equal numbers tell nothing.
pub(super) fn prefixes(column: &SortColumn) -> Vec<u64> {
    let (array, options) = (column.values.as_ref(), column.options.unwrap_or_default());
    let flip = if options.descending { u64::MAX } else { 0 };
    let of_number = |value: i128| {
        let value = value.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        (value ^ i64::MIN) as u64 ^ flip
    };
    let of_text = |text: Option<&str>| {
        let (text, mut start) = (text.unwrap_or_default().as_bytes(), [0_u8; 8]);
        let length = text.len().min(start.len());
        start[..length].copy_from_slice(&text[..length]);
        u64::from_be_bytes(start) ^ flip
    };
    let of_strings =
        || -> Option<Vec<u64>> { Some(array.as_string_view_opt()?.iter().map(of_text).collect()) };
    let Some(mut prefixes) = map_ordinals(array, of_number).or_else(of_strings) else {
        return vec![0; array.len()];
    };
    if let Some(nulls) = array.nulls() {
        for row in (!nulls.inner()).set_indices() {
            prefixes[row] = if options.nulls_first { 0 } else { u64::MAX };
        }
    }
    prefixes
}

/// `map` of an integer for each row that sorts as its value does, if the type has such integers.
fn map_ordinals<T>(array: &dyn Array, map: impl Fn(i128) -> T) -> Option<Vec<T>> {
    use DataType::*;
    fn each<N: ArrowNativeType, T>(array: &dyn Array, map: impl Fn(N) -> T) -> Vec<T> {
        let data = array.to_data();
        let values = &data.buffer::<N>(0)[..array.len()];
        values.iter().map(|&value| map(value)).collect()
    }
    Some(match array.data_type() {
        Int8 => each(array, |it: i8| map(it.into())),
        Int16 => each(array, |it: i16| map(it.into())),
        Int32 | Date32 | Time32(_) | Decimal32(..) => each(array, |it: i32| map(it.into())),
        Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) | Decimal64(..) => {
            each(array, |it: i64| map(it.into()))
        }
        UInt8 => each(array, |it: u8| map(it.into())),
        UInt16 => each(array, |it: u16| map(it.into())),
        UInt32 => each(array, |it: u32| map(it.into())),
        UInt64 => each(array, |it: u64| map(it.into())),
        Decimal128(..) => each::<i128, T>(array, map),
        // The bits of a float sort as it does, once those of a negative one are inverted.
        Float32 => each(array, |it: i32| map((it ^ ((it >> 31) & i32::MAX)).into())),
        Float64 => each(array, |it: i64| map((it ^ ((it >> 63) & i64::MAX)).into())),
        _ => return None,
    })
}
