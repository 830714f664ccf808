//! How each type of number is added up.

use std::fmt::Debug;

use datafusion::arrow::array::{Array, ArrowPrimitiveType, PrimitiveArray};
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{
    Decimal128Type, Decimal256Type, Float64Type, Int32Type, Int64Type, i256,
};
use multiversion::multiversion;

/// The type of a running sum.
pub(super) trait Total: ArrowPrimitiveType + Debug + Send + Sync {
    /// False if it overflowed.
    fn add(sum: &mut Self::Native, other: Self::Native) -> bool;
}

macro_rules! exact_total {
    ($($total:ty),*) => {$(
        impl Total for $total {
            #[inline]
            fn add(sum: &mut Self::Native, other: Self::Native) -> bool {
                let overflowed;
                (*sum, overflowed) = sum.overflowing_add(other);
                !overflowed
            }
        }
    )*};
}
exact_total!(Int64Type, Decimal128Type, Decimal256Type);

impl Total for Float64Type {
    #[inline]
    fn add(sum: &mut f64, other: f64) -> bool {
        *sum += other;
        true
    }
}

/// A type whose values are added up in a `T`.
pub(super) trait Addend<T: Total>: ArrowPrimitiveType + Sized + Debug + Send + Sync {
    fn widen(value: Self::Native) -> T::Native;

    /// The sum of a column at the speed of memory. `None` asks for it row by row.
    fn sum(array: &PrimitiveArray<Self>) -> Option<T::Native>;
}

macro_rules! exact_addend {
    ($($addend:ty => $total:ty: $add_all:ident),*) => {$(
        impl Addend<$total> for $addend {
            #[inline]
            fn widen(value: Self::Native) -> <$total as ArrowPrimitiveType>::Native {
                value.into()
            }

            fn sum(array: &PrimitiveArray<Self>) -> Option<<$total as ArrowPrimitiveType>::Native> {
                without_nulls(array, $add_all(array.values())?)?.try_into().ok()
            }
        }
    )*};
}
exact_addend!(
    Int32Type => Int64Type: add_integers,
    Int64Type => Int64Type: add_bigints,
    Int32Type => Decimal128Type: add_integers,
    Int64Type => Decimal128Type: add_bigints,
    Decimal128Type => Decimal128Type: add_decimals
);

impl Addend<Decimal256Type> for Decimal256Type {
    fn widen(value: i256) -> i256 {
        value
    }

    fn sum(array: &PrimitiveArray<Self>) -> Option<i256> {
        compute::sum_checked(array).ok()?
    }
}

impl Addend<Float64Type> for Float64Type {
    #[inline]
    fn widen(value: f64) -> f64 {
        value
    }

    fn sum(array: &PrimitiveArray<Self>) -> Option<f64> {
        compute::sum(array)
    }
}

/// Adding whatever lies under the NULLs and taking it off again keeps the main loop free of masks.
fn without_nulls<T>(array: &PrimitiveArray<T>, sum: i128) -> Option<i128>
where
    T: ArrowPrimitiveType<Native: Into<i128>>,
{
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => (!nulls.inner())
            .set_indices()
            .try_fold(sum, |sum, row| sum.checked_sub(array.values()[row].into())),
        None => Some(sum),
    }
}

#[multiversion(targets("x86_64+avx2+avx512f", "x86_64+avx2"))]
fn add_integers(values: &[i32]) -> Option<i128> {
    i32::try_from(values.len()).ok()?;
    Some(values.iter().map(|&v| i64::from(v)).sum::<i64>().into())
}

/// Adds the high and the low halves apart, since neither can overflow.
#[multiversion(targets("x86_64+avx2+avx512f", "x86_64+avx2"))]
fn add_bigints(values: &[i64]) -> Option<i128> {
    i32::try_from(values.len()).ok()?;
    let (mut high, mut low) = (0_i64, 0_i64);
    for &value in values {
        high += value >> 32;
        low += value & 0xffff_ffff;
    }
    Some((i128::from(high) << 32) + i128::from(low))
}

/// Walks four parts at once: one sequence of loads leaves the core waiting for memory.
fn add_decimals(values: &[i128]) -> Option<i128> {
    const PARTS: usize = 4;
    let length = values.len() / PARTS;
    let parts: [_; PARTS] = std::array::from_fn(|part| &values[part * length..][..length]);
    let mut sums = [0_i128; PARTS];
    for row in 0..length {
        for (sum, part) in sums.iter_mut().zip(parts) {
            *sum = sum.checked_add(part[row])?;
        }
    }
    (sums.iter().chain(&values[PARTS * length..])).try_fold(0_i128, |sum, &v| sum.checked_add(v))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_decimal_is_added_once_at_any_length_and_overflow_is_seen() {
        for length in 0..20 {
            let bits: Vec<i128> = (0..length).map(|bit| 1 << bit).collect();
            assert_eq!(add_decimals(&bits), Some((1 << length) - 1));
        }
        assert_eq!(add_decimals(&[i128::MAX; 9]), None);
    }
}
