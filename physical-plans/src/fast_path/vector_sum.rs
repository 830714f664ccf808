//! `sum` of a whole column at the speed of memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Field, FieldRef, Int32Type, Int64Type,
};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use multiversion::multiversion;

/// Gives what DataFusion's `sum` gives, with the same state, and wraps as that does.
/// It takes `Int32` as it is, where that has it cast first.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct VectorSum {
    result: DataType,
    signature: Signature,
}

impl VectorSum {
    /// `None` unless it can add up `input` to `result`.
    pub fn of(input: &DataType, result: &DataType) -> Option<Arc<AggregateUDF>> {
        use DataType::{Decimal128, Int32, Int64};
        let sum = Self {
            result: result.clone(),
            signature: Signature::any(1, Volatility::Immutable),
        };
        matches!(
            (input, result),
            (Int32 | Int64, Int64) | (Decimal128(..), Decimal128(..))
        )
        .then(|| Arc::new(sum.into()))
    }
}

impl AggregateUDFImpl for VectorSum {
    fn name(&self) -> &str {
        "sum"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![
            Field::new(
                format_state_name(args.name, "sum"),
                self.result.clone(),
                true,
            )
            .into(),
        ])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total {
            result: self.result.clone(),
            sum: None,
        }))
    }
}

#[derive(Debug)]
struct Total {
    result: DataType,
    /// An integer result is its low half.
    sum: Option<i128>,
}

impl Total {
    /// Adding whatever lies under the NULLs and taking it off again keeps the main loop free of masks.
    fn add<T: ArrowPrimitiveType<Native: Into<i128>>>(
        &mut self,
        array: &PrimitiveArray<T>,
        add_all: fn(&[T::Native]) -> i128,
    ) {
        if array.null_count() == array.len() {
            return;
        }
        let mut sum = self.sum.unwrap_or(0).wrapping_add(add_all(array.values()));
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            for row in (!nulls.inner()).set_indices() {
                sum = sum.wrapping_sub(array.values()[row].into());
            }
        }
        self.sum = Some(sum);
    }
}

#[multiversion(targets("x86_64+avx2+avx512f", "x86_64+avx2"))]
fn add_integers<T: Copy + Into<i64>>(values: &[T]) -> i128 {
    values
        .iter()
        .fold(0i64, |sum, &value| sum.wrapping_add(value.into()))
        .into()
}

/// Walks four parts at once: one sequence of loads leaves the core waiting for memory.
fn add_decimals(values: &[i128]) -> i128 {
    const PARTS: usize = 4;
    let length = values.len() / PARTS;
    let parts: [_; PARTS] = std::array::from_fn(|part| &values[part * length..][..length]);
    let mut sums = [0i128; PARTS];
    for row in 0..length {
        for (sum, part) in sums.iter_mut().zip(parts) {
            *sum = sum.wrapping_add(part[row]);
        }
    }
    sums.iter()
        .chain(&values[PARTS * length..])
        .fold(0, |sum, &value| sum.wrapping_add(value))
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let array = &values[0];
        match array.data_type() {
            DataType::Int32 => self.add(array.as_primitive::<Int32Type>(), add_integers),
            DataType::Int64 => self.add(array.as_primitive::<Int64Type>(), add_integers),
            DataType::Decimal128(..) => {
                self.add(array.as_primitive::<Decimal128Type>(), add_decimals)
            }
            other => return internal_err!("a vector sum was given {other}"),
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(match self.result {
            DataType::Decimal128(precision, scale) => {
                ScalarValue::Decimal128(self.sum, precision, scale)
            }
            _ => ScalarValue::Int64(self.sum.map(|sum| sum as i64)),
        })
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_decimal_is_added_once_at_any_length_and_the_sum_wraps() {
        for length in 0..20 {
            let bits: Vec<i128> = (0..length).map(|bit| 1 << bit).collect();
            assert_eq!(add_decimals(&bits), (1 << length) - 1);
        }
        assert_eq!(add_decimals(&[i128::MAX; 9]), i128::MAX.wrapping_mul(9));
    }
}
