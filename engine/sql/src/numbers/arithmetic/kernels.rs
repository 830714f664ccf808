//! Arithmetic that gives the exact value, a rounded quotient or an error.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, Decimal128Array,
    PrimitiveArray, downcast_integer,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, i256};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{Result, exec_err};

use super::operation::Operation::{self, *};
use crate::numbers::decimal::{self, Rounding, scale_of};
use crate::numbers::function::{out_of_range, pairwise};

pub(super) fn apply(operation: Operation, args: &[ArrayRef], to: &DataType) -> Result<ArrayRef> {
    let (left, right) = (args[0].as_ref(), args[1].as_ref());
    macro_rules! integers {
        ($t:ty) => {
            Ok(Arc::new(integers::<$t>(operation, left, right)?))
        };
    }
    downcast_integer! {
        to => (integers),
        _ if to.is_floating() => floats(operation, left, right, to),
        _ => match narrow_decimals(operation, left, right, to) {
            Some(result) => Ok(Arc::new(result)),
            None => decimals(operation, left, right, to),
        },
    }
}

#[cold]
fn overflow(operation: Operation, to: &DataType) -> ArrowError {
    let symbol = operation.names().1;
    out_of_range(format!(
        "overflow: the result of {symbol} does not fit {to}"
    ))
}

fn integers<T>(
    operation: Operation,
    left: &dyn Array,
    right: &dyn Array,
) -> Result<PrimitiveArray<T>, ArrowError>
where
    T: ArrowPrimitiveType<Native: Into<i128> + TryFrom<i128>>,
{
    let (left, right) = (left.as_primitive::<T>(), right.as_primitive::<T>());
    let overflow = || overflow(operation, &T::DATA_TYPE);
    match operation {
        Add => pairwise(left, right, |a, b| a.add_checked(b).map_err(|_| overflow())),
        Subtract => pairwise(left, right, |a, b| a.sub_checked(b).map_err(|_| overflow())),
        Multiply => pairwise(left, right, |a, b| a.mul_checked(b).map_err(|_| overflow())),
        _ => pairwise(left, right, |a, b| {
            let (a, b): (i128, i128) = (a.into(), b.into());
            let exact = match operation {
                ShiftLeft | ShiftRight if b < 0 => {
                    return Err(out_of_range("cannot shift by a negative number of bits"));
                }
                ShiftLeft => a.checked_mul(1 << b.min(64)),
                ShiftRight => Some(a >> b.min(64)),
                _ if b == 0 => return Err(ArrowError::DivideByZero),
                Remainder => Some(a % b),
                _ => Some(a / b),
            };
            (exact.and_then(|exact| exact.try_into().ok())).ok_or_else(overflow)
        }),
    }
}

/// Two reals are exact as doubles, and rounding their result twice changes nothing.
fn floats(
    operation: Operation,
    left: &dyn Array,
    right: &dyn Array,
    to: &DataType,
) -> Result<ArrayRef> {
    let (left, right) = (
        cast(left, &DataType::Float64)?,
        cast(right, &DataType::Float64)?,
    );
    let (left, right) = (
        left.as_primitive::<Float64Type>(),
        right.as_primitive::<Float64Type>(),
    );
    let check = |a: f64, b: f64| match b == 0.0 && !a.is_nan() {
        true => Err(ArrowError::DivideByZero),
        false => Ok(()),
    };
    let result: PrimitiveArray<Float64Type> = match operation {
        Divide => pairwise(left, right, |a, b| check(a, b).map(|()| a / b))?,
        Quotient => pairwise(left, right, |a, b| check(a, b).map(|()| (a / b).trunc()))?,
        Remainder => pairwise(left, right, |a, b| check(a, b).map(|()| a % b))?,
        _ => return exec_err!("{} does not take floats", operation.names().0),
    };
    Ok(cast(&result, to)?)
}

fn decimals(
    operation: Operation,
    left: &dyn Array,
    right: &dyn Array,
    to: &DataType,
) -> Result<ArrayRef> {
    let (a_scale, b_scale) = (scale_of(left.data_type()), scale_of(right.data_type()));
    let (common, scale) = (a_scale.max(b_scale), scale_of(to));
    let shift = |value, places| decimal::shift(value, places, Rounding::HalfAwayFromZero);
    let exact = |a: i256, b: i256| {
        let aligned = || shift(a, common - a_scale).zip(shift(b, common - b_scale));
        let rescaled = |value: Option<i256>| shift(value?, scale - common);
        match operation {
            Multiply => shift(a.checked_mul(b)?, scale - a_scale - b_scale),
            Divide => {
                let places = scale - a_scale + b_scale;
                let (a, b) = (shift(a, places.max(0))?, shift(b, (-places).max(0))?);
                decimal::divide(a, b, Rounding::HalfAwayFromZero)
            }
            Quotient => aligned().and_then(|(a, b)| decimal::divide(a, b, Rounding::TowardZero)),
            Remainder => rescaled(aligned().and_then(|(a, b)| a.checked_rem(b))),
            Subtract => rescaled(aligned().and_then(|(a, b)| a.checked_sub(b))),
            _ => rescaled(aligned().and_then(|(a, b)| a.checked_add(b))),
        }
    };
    let divides = matches!(operation, Divide | Quotient | Remainder);
    let values = pairwise(
        &decimal::widen(left)?,
        &decimal::widen(right)?,
        |a, b| match divides && b == i256::ZERO {
            true => Err(ArrowError::DivideByZero),
            false => exact(a, b).ok_or_else(|| overflow(operation, to)),
        },
    )?;
    decimal::narrow_all(&values, to, operation.names().1)
}

/// `+`, `-` and `*` of values that all fit 64 bits, and so cannot pass 38 digits.
fn narrow_decimals(
    operation: Operation,
    left: &dyn Array,
    right: &dyn Array,
    to: &DataType,
) -> Option<Decimal128Array> {
    matches!(to, DataType::Decimal128(..)).then_some(())?;
    let left = left.as_primitive_opt::<Decimal128Type>()?;
    let right = right.as_primitive_opt::<Decimal128Type>()?;
    let nulls = match (left.len(), right.len()) {
        (a, b) if a == b => NullBuffer::union(left.nulls(), right.nulls()),
        (_, 1) if right.is_valid(0) => left.nulls().cloned(),
        (1, _) if left.is_valid(0) => right.nulls().cloned(),
        _ => return None,
    };
    let places = |side: &Decimal128Array| u32::try_from(scale_of(to) - i32::from(side.scale()));
    let factor = |side| 10_i64.checked_pow(places(side).ok()?);
    let product = |a: i64, b: i64| i128::from(a) * i128::from(b);
    let values = match operation {
        Multiply => combine(left.values(), right.values(), product),
        Add | Subtract => {
            let sign = if operation == Add { 1 } else { -1 };
            let (x, y) = (factor(left)?, sign * factor(right)?);
            combine(left.values(), right.values(), |a, b| {
                product(a, x) + product(b, y)
            })
        }
        _ => None,
    };
    Some(Decimal128Array::new(values?.into(), nulls).with_data_type(to.clone()))
}

/// `None` if a value does not fit 64 bits.
fn combine(left: &[i128], right: &[i128], op: impl Fn(i64, i64) -> i128) -> Option<Vec<i128>> {
    fn each(
        pairs: impl ExactSizeIterator<Item = (i128, i128)>,
        op: impl Fn(i64, i64) -> i128,
    ) -> Option<Vec<i128>> {
        let excess = |value: i128| (value >> 64) as i64 ^ (value as i64 >> 63);
        let mut results = Vec::with_capacity(pairs.len());
        let (mut lost, mut written) = (0, 0);
        for (result, (a, b)) in results.spare_capacity_mut().iter_mut().zip(pairs) {
            lost |= excess(a) | excess(b);
            result.write(op(a as i64, b as i64));
            written += 1;
        }
        // SAFETY: the loop initialized the first `written` elements.
        unsafe { results.set_len(written) };
        (lost == 0).then_some(results)
    }
    match (left, right) {
        (_, &[b]) => each(left.iter().map(|&a| (a, b)), op),
        (&[a], _) => each(right.iter().map(|&b| (a, b)), op),
        _ => each(left.iter().zip(right).map(|(&a, &b)| (a, b)), op),
    }
}
