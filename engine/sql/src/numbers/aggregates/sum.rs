//! `sum` and `avg`.

use std::marker::PhantomData;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, PrimitiveArray, UInt64Array,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float64Type, Int32Type, Int64Type, UInt64Type, i256,
};
use datafusion::common::Result;

use super::addend::{Addend, Total};
use super::fold::{Accumulators, Fold};
use crate::numbers::decimal::{self, Digits, NARROW_DIGITS, QUOTIENT_SCALE, Rounding, WIDE_DIGITS};
use crate::numbers::function::{Types, out_of_range, pairwise};
use crate::numbers::nested::plain;

/// The type in which a number is read.
fn input_type(args: &[DataType]) -> Option<DataType> {
    use DataType::*;
    let [only] = args else { return None };
    match plain(only) {
        Null | Int8 | Int16 | Int32 | UInt8 | UInt16 => Some(Int32),
        Int64 | UInt32 => Some(Int64),
        Float16 | Float32 | Float64 => Some(Float64),
        other => Digits::of(other).map(Digits::data_type),
    }
}

/// A sum of sums has their type, which DataFusion's rewrite of `DISTINCT` relies on.
pub(super) fn sum_types(args: &[DataType]) -> Types {
    let input = input_type(args)?;
    let result = match Digits::of(&input) {
        None => DataType::Float64,
        _ if input == DataType::Int32 => DataType::Int64,
        Some(digits) => {
            let most = if digits.is_wide() {
                WIDE_DIGITS
            } else {
                NARROW_DIGITS
            };
            Digits::new(most - digits.scale, digits.scale).data_type()
        }
    };
    Some((vec![input], result))
}

pub(super) fn integer_sum_types(args: &[DataType]) -> Types {
    let input = input_type(args).filter(DataType::is_integer)?;
    Some((vec![input], DataType::Int64))
}

pub(super) fn average_types(args: &[DataType]) -> Types {
    let input = input_type(args)?;
    let result = match Digits::of(&input).filter(|_| input.is_decimal()) {
        Some(digits) => Digits::new(digits.whole, digits.scale.max(QUOTIENT_SCALE))
            .result_type(digits.is_wide()),
        None => DataType::Float64,
    };
    Some((vec![input], result))
}

macro_rules! by_input {
    ($fold:ident, $input:expr, $result:expr) => {
        match $input {
            DataType::Int32 => $fold::<Int32Type, Decimal128Type>($input, $result),
            DataType::Int64 => $fold::<Int64Type, Decimal128Type>($input, $result),
            DataType::Decimal128(..) => $fold::<Decimal128Type, Decimal128Type>($input, $result),
            DataType::Decimal256(..) => $fold::<Decimal256Type, Decimal256Type>($input, $result),
            _ => $fold::<Float64Type, Float64Type>($input, $result),
        }
    };
}

pub(super) fn sum(input: &DataType, result: &DataType) -> Arc<dyn Accumulators> {
    fn of<A: Addend<T>, T: Total>(input: &DataType, result: &DataType) -> Arc<dyn Accumulators> {
        Arc::new(Sum::<A, T>::new(input, result))
    }
    match (input, result) {
        (DataType::Int32, DataType::Int64) => of::<Int32Type, Int64Type>(input, result),
        (_, DataType::Int64) => of::<Int64Type, Int64Type>(input, result),
        _ => by_input!(of, input, result),
    }
}

pub(super) fn average(input: &DataType, result: &DataType) -> Arc<dyn Accumulators> {
    fn of<A: Addend<T>, T: Total>(input: &DataType, result: &DataType) -> Arc<dyn Accumulators> {
        Arc::new(Average(Sum::<A, T>::new(input, result)))
    }
    by_input!(of, input, result)
}

#[derive(Debug)]
struct Sum<A, T> {
    input: DataType,
    result: DataType,
    types: PhantomData<(A, T)>,
}

impl<A, T> Sum<A, T> {
    fn new(input: &DataType, result: &DataType) -> Self {
        Self {
            input: input.clone(),
            result: result.clone(),
            types: PhantomData,
        }
    }
}

impl<A, T> Clone for Sum<A, T> {
    fn clone(&self) -> Self {
        Self::new(&self.input, &self.result)
    }
}

impl<A: Addend<T>, T: Total> Fold for Sum<A, T> {
    type State = T::Native;

    const IS_ADDITION: bool = true;

    fn empty(&self) -> T::Native {
        T::default_value()
    }

    #[inline]
    fn merge(&self, sum: &mut T::Native, other: T::Native) -> bool {
        T::add(sum, other)
    }

    fn rows(&self, args: &[ArrayRef]) -> impl Iterator<Item = T::Native> {
        (args[0].as_primitive::<A>().values().iter()).map(|&value| A::widen(value))
    }

    fn total(&self, args: &[ArrayRef]) -> Option<T::Native> {
        A::sum(args[0].as_primitive())
    }

    fn write(&self, sums: Vec<T::Native>, nulls: Option<NullBuffer>) -> Vec<ArrayRef> {
        vec![Arc::new(PrimitiveArray::<T>::new(sums.into(), nulls))]
    }

    fn read(&self, columns: &[ArrayRef]) -> impl Iterator<Item = T::Native> {
        columns[0].as_primitive::<T>().values().iter().copied()
    }

    fn finish(&self, sums: Vec<T::Native>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let sums = PrimitiveArray::<T>::new(sums.into(), nulls).with_data_type(self.result.clone());
        // Values of 20 digits would take 10^18 rows to reach 38.
        if Digits::of(&self.input).is_none_or(|digits| digits.precision() <= 20) {
            return Ok(Arc::new(sums));
        }
        let limit = 10_u128.pow(NARROW_DIGITS as u32);
        let fits = |sum: &i128| sum.unsigned_abs() < limit;
        let sums: ArrayRef = Arc::new(sums);
        match sums.as_primitive_opt::<Decimal128Type>() {
            Some(narrow) if narrow.values().iter().all(fits) => Ok(sums),
            _ => decimal::narrow_all(&decimal::widen(&sums)?, &self.result, "sum"),
        }
    }
}

#[derive(Debug)]
struct Average<A, T>(Sum<A, T>);

impl<A, T> Clone for Average<A, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Addend<T>, T: Total> Fold for Average<A, T> {
    /// The sum and the count.
    type State = (T::Native, u64);

    const IS_ADDITION: bool = true;

    fn empty(&self) -> Self::State {
        (self.0.empty(), 0)
    }

    #[inline]
    fn merge(&self, state: &mut Self::State, other: Self::State) -> bool {
        state.1 += other.1;
        T::add(&mut state.0, other.0)
    }

    fn rows(&self, args: &[ArrayRef]) -> impl Iterator<Item = Self::State> {
        self.0.rows(args).map(|value| (value, 1))
    }

    fn total(&self, args: &[ArrayRef]) -> Option<Self::State> {
        let count = args[0].len() - args[0].null_count();
        Some((self.0.total(args)?, count as u64))
    }

    fn write(&self, states: Vec<Self::State>, nulls: Option<NullBuffer>) -> Vec<ArrayRef> {
        let (sums, counts): (_, Vec<u64>) = states.into_iter().unzip();
        let mut columns = self.0.write(sums, nulls.clone());
        columns.push(Arc::new(UInt64Array::new(counts.into(), nulls)));
        columns
    }

    fn read(&self, columns: &[ArrayRef]) -> impl Iterator<Item = Self::State> {
        let counts = columns[1].as_primitive::<UInt64Type>().values();
        self.0.read(columns).zip(counts.iter().copied())
    }

    fn finish(&self, states: Vec<Self::State>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let columns = self.write(states, nulls);
        quotients(
            &columns[0],
            columns[1].as_primitive(),
            &self.0.input,
            &self.0.result,
        )
    }
}

fn quotients(
    sums: &ArrayRef,
    counts: &UInt64Array,
    input: &DataType,
    result: &DataType,
) -> Result<ArrayRef> {
    let doubles: Float64Array = match input {
        DataType::Float64 => pairwise(sums.as_primitive::<Float64Type>(), counts, |sum, count| {
            Ok(sum / count as f64)
        })?,
        DataType::Int32 | DataType::Int64 => pairwise(
            sums.as_primitive::<Decimal128Type>(),
            counts,
            |sum, count| {
                Ok(match sum.unsigned_abs() < 1 << 53 {
                    // From 128 bits the conversion is a call, and from 64 an instruction.
                    true => sum as i64 as f64 / count as f64,
                    false => {
                        let count = i128::from(count.max(1));
                        (sum / count) as f64 + (sum % count) as f64 / count as f64
                    }
                })
            },
        )?,
        _ => {
            let places = decimal::scale_of(result) - decimal::scale_of(input);
            let rounding = Rounding::HalfAwayFromZero;
            let averages = pairwise(&decimal::widen(sums)?, counts, |sum, count| {
                decimal::shift(sum, places, rounding)
                    .and_then(|sum| decimal::divide(sum, i256::from_i128(count.into()), rounding))
                    .ok_or_else(|| {
                        out_of_range("overflow: the result of avg does not fit its type")
                    })
            })?;
            return decimal::narrow_all(&averages, result, "avg");
        }
    };
    Ok(Arc::new(doubles))
}
