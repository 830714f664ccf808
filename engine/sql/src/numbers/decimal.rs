//! The types of exact numbers, and their arithmetic in 256 bits.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal256Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Int64Type, UInt64Type, i256,
};
use datafusion::common::{Result, exec_err};

pub(super) const NARROW_DIGITS: i32 = 38;
pub(super) const WIDE_DIGITS: i32 = 76;
/// The least scale of a quotient or an average.
pub(super) const QUOTIENT_SCALE: i32 = 16;
/// Up to this scale 128 bits leave room for every bigint before the point.
const MAX_NARROW_SCALE: i32 = 18;

/// How many digits an integer or a decimal has before and after the point.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Digits {
    pub(super) whole: i32,
    pub(super) scale: i32,
}

impl Digits {
    pub(super) fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let (precision, scale) = match *data_type {
            Int8 | UInt8 => (3, 0),
            Int16 | UInt16 => (5, 0),
            Int32 | UInt32 => (10, 0),
            Int64 => (19, 0),
            UInt64 => (20, 0),
            Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => (p, s),
            _ => return None,
        };
        Some(Self::new(
            i32::from(precision) - i32::from(scale),
            scale.into(),
        ))
    }

    pub(super) fn new(whole: i32, scale: i32) -> Self {
        Self { whole, scale }
    }

    pub(super) fn precision(self) -> i32 {
        self.whole + self.scale
    }

    pub(super) fn is_wide(self) -> bool {
        self.precision() > NARROW_DIGITS
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self::new(self.whole.max(other.whole), self.scale.max(other.scale))
    }

    /// The narrowest decimal type that holds all such values, as far as 76 digits can.
    pub(super) fn data_type(self) -> DataType {
        let scale = self.scale.clamp(0, WIDE_DIGITS);
        let precision = (self.whole.max(0) + scale).clamp(1, WIDE_DIGITS);
        match precision > NARROW_DIGITS {
            true => DataType::Decimal256(precision as u8, scale as i8),
            false => DataType::Decimal128(precision as u8, scale as i8),
        }
    }

    /// The type of a computed value. Declared digits add up far faster than real ones, so it
    /// keeps to 128 bits while they leave room, and each value is checked.
    pub(super) fn result_type(self, has_wide_operand: bool) -> DataType {
        let (most, scale) = match has_wide_operand || self.scale > MAX_NARROW_SCALE {
            true => {
                let room = (WIDE_DIGITS - self.whole).max(NARROW_DIGITS);
                (WIDE_DIGITS, self.scale.min(room))
            }
            false => (NARROW_DIGITS, self.scale),
        };
        Self::new(self.whole.min(most - scale), scale).data_type()
    }
}

/// 0 for an integer.
pub(super) fn scale_of(data_type: &DataType) -> i32 {
    Digits::of(data_type).map_or(0, |digits| digits.scale)
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    HalfAwayFromZero,
    TowardZero,
    Up,
    Down,
}

pub(super) fn power_of_ten(exponent: i32) -> Option<i256> {
    static POWERS: LazyLock<Vec<i256>> = LazyLock::new(|| {
        std::iter::successors(Some(i256::ONE), |power| power.checked_mul(i256::from(10))).collect()
    });
    POWERS.get(usize::try_from(exponent).ok()?).copied()
}

/// `None` if `divisor` is zero.
pub(super) fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i256> {
    let quotient = match (dividend.to_i128(), divisor.to_i128()) {
        (Some(a), Some(b)) => i256::from_i128(a.checked_div(b)?),
        _ => dividend.checked_div(divisor)?,
    };
    let rest = (dividend.wrapping_sub(quotient.wrapping_mul(divisor))).wrapping_abs();
    let is_negative = dividend.is_negative() != divisor.is_negative();
    let moves_outward = rest != i256::ZERO
        && match rounding {
            Rounding::HalfAwayFromZero => rest >= divisor.wrapping_abs().wrapping_sub(rest),
            Rounding::TowardZero => false,
            Rounding::Up => !is_negative,
            Rounding::Down => is_negative,
        };
    match (moves_outward, is_negative) {
        (false, _) => Some(quotient),
        (true, false) => quotient.checked_add(i256::ONE),
        (true, true) => quotient.checked_sub(i256::ONE),
    }
}

/// `value` times ten to the power of `places`. `None` if that overflows.
pub(super) fn shift(value: i256, places: i32, rounding: Rounding) -> Option<i256> {
    match places {
        _ if places == 0 || value == i256::ZERO => Some(value),
        1.. => value.checked_mul(power_of_ten(places)?),
        _ => divide(value, power_of_ten(-places).unwrap_or(i256::MAX), rounding),
    }
}

/// The unscaled values of integers or decimals.
pub(super) fn widen(array: &dyn Array) -> Result<Decimal256Array> {
    Ok(match array.data_type() {
        DataType::Decimal256(..) => array.as_primitive::<Decimal256Type>().clone(),
        DataType::Decimal128(..) => (array.as_primitive::<Decimal128Type>()).unary(i256::from_i128),
        other => {
            let narrow = DataType::Decimal128(NARROW_DIGITS as u8, scale_of(other) as i8);
            widen(&cast(array, &narrow)?)?
        }
    })
}

/// Unscaled `values` as integers or decimals of type `to`. One that does not fit becomes NULL.
pub(super) fn narrow(values: &Decimal256Array, to: &DataType) -> Result<ArrayRef> {
    let precision = Digits::of(to).map_or(0, Digits::precision);
    let limit = power_of_ten(precision).unwrap_or(i256::MAX);
    let fits = |value: i256| (value < limit && value > limit.wrapping_neg()).then_some(value);
    let array: ArrayRef = match to {
        DataType::Decimal256(..) => {
            Arc::new((values.unary_opt::<_, Decimal256Type>(fits)).with_data_type(to.clone()))
        }
        DataType::UInt64 => {
            Arc::new(values.unary_opt::<_, UInt64Type>(|value| value.to_i128()?.try_into().ok()))
        }
        _ if to.is_integer() => {
            Arc::new(values.unary_opt::<_, Int64Type>(|value| value.to_i128()?.try_into().ok()))
        }
        _ => {
            let values = values.unary_opt::<_, Decimal128Type>(|value| fits(value)?.to_i128());
            Arc::new(values.with_precision_and_scale(precision as u8, scale_of(to) as i8)?)
        }
    };
    Ok(cast(&array, to)?)
}

/// As [`narrow`], but a value that does not fit is an error, which names `what` gave it.
pub(super) fn narrow_all(values: &Decimal256Array, to: &DataType, what: &str) -> Result<ArrayRef> {
    let array = narrow(values, to)?;
    match array.null_count() == values.null_count() {
        true => Ok(array),
        false => exec_err!("overflow: the result of {what} does not fit {to}"),
    }
}

/// The unscaled value and the scale of a number such as `-1.5e3`. Digits beyond the 76th are cut.
pub(super) fn parse(text: &str) -> Option<(i256, i32)> {
    let text = text.trim_ascii();
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    (!whole.is_empty() || !fraction.is_empty()).then_some(())?;
    let mut scale = i32::from(i16::try_from(fraction.len()).ok()?) - i32::from(exponent);
    let (mut value, full) = (i256::ZERO, power_of_ten(WIDE_DIGITS - 1)?);
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = i256::from(digit.to_digit(10)? as i32);
        match value < full {
            true => value = value.wrapping_mul(i256::from(10)).wrapping_add(digit),
            false => scale = scale.checked_sub(1)?,
        }
    }
    let is_negative = mantissa.starts_with('-');
    Some((if is_negative { -value } else { value }, scale))
}

/// The digits that an unscaled `value` needs.
pub(super) fn digits_of(value: i256, scale: i32) -> Digits {
    let reaches = |&digits: &i32| power_of_ten(digits).is_some_and(|p| value.wrapping_abs() >= p);
    let count = (0..).take_while(reaches).count() as i32;
    Digits::new((count - scale).max(0), scale.max(0))
}

/// The float nearest to an unscaled `value`.
pub(super) fn to_double(value: i256, scale: i32) -> f64 {
    match value.to_i128() {
        // Both are exact as floats, so the quotient is rounded once.
        Some(small) if small.unsigned_abs() < 1 << 53 && (0..=18).contains(&scale) => {
            small as i64 as f64 / 10_i64.pow(scale as u32) as f64
        }
        _ => (format!("{value}e{}", -scale).parse()).unwrap_or(f64::NAN),
    }
}
