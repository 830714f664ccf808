//! What partition values and a file's metrics tell about the values of a column.

use std::sync::Arc;

use ::iceberg::spec::Transform;
use chrono::NaiveDate;
use datafusion::arrow::array::UInt64Array;
use datafusion::arrow::datatypes::{DataType, Date32Type};
use datafusion::common::ScalarValue;
use nearside_physical_plans::Bounds;

use super::schema::{deserialized, integer, per_day};

/// What a file or a manifest has of a column's values after `transform`, in Iceberg's binary form.
pub(super) struct Extent<'a> {
    pub(super) transform: Transform,
    pub(super) low: Option<&'a [u8]>,
    pub(super) high: Option<&'a [u8]>,
    pub(super) nulls: Option<u64>,
}

/// The bounds of a column of the type `of`, with one for each of `extents`.
pub(super) fn bounds<'a>(
    extents: impl Iterator<Item = Option<Extent<'a>>>,
    of: &DataType,
) -> Option<Arc<Bounds>> {
    if of.is_nested() || of.is_null() {
        return None;
    }
    let unknown = ScalarValue::try_from(of).ok()?;
    let (mut lows, mut highs, mut nulls) = (vec![], vec![], vec![]);
    for extent in extents {
        let range = extent.as_ref().and_then(|extent| extent.source_range(of));
        let (low, high) = range.unwrap_or_else(|| (unknown.clone(), unknown.clone()));
        lows.push(low);
        highs.push(high);
        nulls.push(extent.and_then(|extent| extent.nulls));
    }
    let array = |values: Vec<ScalarValue>| ScalarValue::iter_to_array(values).ok();
    Bounds::new(array(lows)?, array(highs)?, UInt64Array::from(nulls)).map(Arc::new)
}

impl Extent<'_> {
    /// The least and the greatest value that the column can have.
    fn source_range(&self, of: &DataType) -> Option<(ScalarValue, ScalarValue)> {
        let (low, high) = (self.low?, self.high?);
        let (low, high) = match self.transform {
            // Java orders UUIDs as signed numbers.
            Transform::Identity if *of == DataType::FixedSizeBinary(16) && low != high => {
                return None;
            }
            Transform::Identity => (deserialized(low, of)?, deserialized(high, of)?),
            Transform::Truncate(width) if width > 0 => {
                let last = last_truncated(deserialized(high, of)?, width)?;
                (deserialized(low, of)?, last)
            }
            Transform::Year | Transform::Month | Transform::Day | Transform::Hour => {
                // Before 0.11, Java put a time before 1970 into the next period.
                let first = integer(low)?;
                let start = self.start_of(first.checked_sub(i64::from(first <= 0))?, of)?;
                let end = self.start_of(integer(high)?.checked_add(1)?, of)?;
                (time(start, of)?, time(end.checked_sub(1)?, of)?)
            }
            _ => return None,
        };
        (low <= high).then_some((low, high))
    }

    /// When the `period`th year, month, day or hour from 1970 begins, in the unit of `of`.
    fn start_of(&self, period: i64, of: &DataType) -> Option<i64> {
        let day = match of {
            DataType::Date32 => 1,
            DataType::Timestamp(unit, _) => per_day(*unit),
            _ => return None,
        };
        let month = |month: i64| {
            let year = i32::try_from(1970 + month.div_euclid(12)).ok()?;
            let first = NaiveDate::from_ymd_opt(year, month.rem_euclid(12) as u32 + 1, 1)?;
            i64::from(Date32Type::from_naive_date(first)).checked_mul(day)
        };
        match self.transform {
            Transform::Year => month(period.checked_mul(12)?),
            Transform::Month => month(period),
            Transform::Day => period.checked_mul(day),
            Transform::Hour if day > 1 => period.checked_mul(day / 24),
            _ => None,
        }
    }
}

fn time(value: i64, of: &DataType) -> Option<ScalarValue> {
    match of {
        DataType::Date32 => Some(ScalarValue::Date32(Some(value.try_into().ok()?))),
        _ => deserialized(&value.to_le_bytes(), of),
    }
}

/// A value that none exceeds which is truncated to `value` or less.
fn last_truncated(value: ScalarValue, width: u32) -> Option<ScalarValue> {
    // What is no multiple has wrapped around from the least values of its type.
    let last = |value: i128| {
        let width = i128::from(width);
        value.checked_add(width - 1).filter(|_| value % width == 0)
    };
    Some(match value {
        ScalarValue::Int32(value) => ScalarValue::Int32(last(value?.into())?.try_into().ok()),
        ScalarValue::Int64(value) => ScalarValue::Int64(last(value?.into())?.try_into().ok()),
        ScalarValue::Decimal128(value, precision, scale) => {
            ScalarValue::Decimal128(last(value?), precision, scale)
        }
        ScalarValue::Utf8View(Some(mut text)) if text.chars().count() >= width as usize => {
            let next = char::from_u32(u32::from(text.pop()?) + 1)?;
            text.push(next);
            ScalarValue::Utf8View(Some(text))
        }
        ScalarValue::BinaryView(Some(mut bytes)) if bytes.len() >= width as usize => {
            let next = bytes.pop()?.checked_add(1)?;
            bytes.push(next);
            ScalarValue::BinaryView(Some(bytes))
        }
        ScalarValue::Utf8View(_) | ScalarValue::BinaryView(_) => value,
        _ => return None,
    })
    .filter(|last| !last.is_null())
}
