//! The bucket transform, for appends and for pruning. The library's takes no view arrays.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit};
use datafusion::common::{Result, ScalarValue};

/// Integers as they are, dates in days, and times in microseconds, rounded down.
pub(super) fn integers(source: &ArrayRef) -> Result<Int64Array> {
    let values = cast(source, &DataType::Int64)?;
    let values = values.as_primitive::<Int64Type>();
    Ok(match source.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => values.unary(|it| it.div_euclid(1000)),
        _ => values.clone(),
    })
}

/// `count` is 1 or more.
pub(super) fn buckets(source: &ArrayRef, count: u32) -> Result<Int32Array> {
    let bucket = |mut bytes: &[u8]| -> Result<i32> {
        let hash = murmur3::murmur3_32(&mut bytes, 0)?;
        Ok(((hash & 0x7fff_ffff) % count) as i32)
    };
    let of_bytes = |bytes: Option<&[u8]>| bytes.map(bucket).transpose();
    match source.data_type() {
        DataType::Utf8View => {
            let texts = source.as_string_view().iter();
            texts.map(|it| of_bytes(it.map(str::as_bytes))).collect()
        }
        DataType::BinaryView => source.as_binary_view().iter().map(of_bytes).collect(),
        DataType::FixedSizeBinary(_) => {
            source.as_fixed_size_binary().iter().map(of_bytes).collect()
        }
        DataType::Decimal128(..) => source.as_primitive::<Decimal128Type>().try_unary(|it| {
            // The fewest bytes that hold it in two's complement.
            let sign_bits = it.leading_zeros().max(it.leading_ones()) as usize;
            bucket(&it.to_be_bytes()[(sign_bits - 1) / 8..])
        }),
        _ => integers(source)?.try_unary(|it| bucket(&it.to_le_bytes())),
    }
}

/// Which of `count` buckets has the rows in which a column of the type `of` equals `value`.
pub(super) fn bucket(value: &ScalarValue, of: &DataType, count: u32) -> Option<i64> {
    let is_text = *of == DataType::Utf8View && value.try_as_str().is_some();
    if count == 0 || !(is_text || value.data_type() == *of) {
        return None;
    }
    let value = cast(&value.to_array().ok()?, of).ok()?;
    let buckets = buckets(&value, count).ok()?;
    buckets.is_valid(0).then(|| i64::from(buckets.value(0)))
}
