//! How values are written as text.

use arrow::array::timezone::Tz;
use arrow::array::{Array, AsArray};
use arrow::datatypes::{Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType};
use chrono::NaiveDateTime;

use super::dates::DateStyle;
use super::numbers::NumberStyle;

/// Where the times without an offset are, in a column of instants.
#[derive(Clone, Copy, Debug)]
pub struct LocalZone {
    /// The zone.
    pub zone: Tz,
    /// Finds a time's instant in it, and so settles those that the clocks skip or show twice.
    pub to_utc: fn(Tz, NaiveDateTime) -> Option<NaiveDateTime>,
}

/// How one column writes its numbers and dates.
#[derive(Clone, Debug)]
pub(crate) struct ValueFormat {
    pub(crate) numbers: NumberStyle,
    /// What may stand beside each number, such as `$` or `%`. Empty if nothing does.
    pub(crate) unit: String,
    pub(crate) dates: DateStyle,
    /// Without it, a time is in the zone of the column's type.
    pub(crate) zone: Option<LocalZone>,
}

impl ValueFormat {
    pub(crate) fn plain(dates: DateStyle) -> Self {
        Self {
            numbers: NumberStyle::POINT,
            unit: String::new(),
            dates,
            zone: None,
        }
    }
}

type RowText<'a> = Box<dyn Fn(usize) -> String + 'a>;

/// The text of each row, if `array` holds decimals. A file can have more digits than its type
/// declares, and Arrow would cut off the last ones.
pub(crate) fn decimal_digits(array: &dyn Array) -> Option<RowText<'_>> {
    fn of<T: DecimalType>(array: &dyn Array) -> Option<RowText<'_>> {
        let array = array.as_primitive_opt::<T>()?;
        Some(Box::new(|row| {
            T::format_decimal(array.value(row), u8::MAX, array.scale())
        }))
    }
    of::<Decimal128Type>(array)
        .or_else(|| of::<Decimal256Type>(array))
        .or_else(|| of::<Decimal64Type>(array))
        .or_else(|| of::<Decimal32Type>(array))
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case("true");
    (is_true || text.eq_ignore_ascii_case("false")).then_some(is_true)
}

/// `str::trim`, but quick where there is nothing to trim.
#[inline]
pub(crate) fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => text.trim(),
    }
}
