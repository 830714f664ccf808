//! A column's statistics, with those that cannot be trusted left out.

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use nearside_columns::Narrow;

/// A longer string is no bound, so that an index stays small.
const MAX_BOUND_BYTES: usize = 256;

/// The least value, greatest value and NULL count of each file, row group or page. NULL where unknown.
///
/// For floats the bounds leave out NaN.
#[derive(Debug, Clone)]
pub struct Bounds {
    pub(crate) lows: ArrayRef,
    pub(crate) highs: ArrayRef,
    pub(crate) null_counts: UInt64Array,
    integers: Option<(Narrow, Narrow)>,
}

impl Bounds {
    /// `None` if they are of no use.
    pub fn new(lows: ArrayRef, highs: ArrayRef, null_counts: UInt64Array) -> Option<Self> {
        let (lows, highs) = match lows.data_type().is_floating() {
            true => float_bounds(&lows, &highs)?,
            false => (lows, highs),
        };
        Some(Self {
            integers: Narrow::from_array(lows.as_ref()).zip(Narrow::from_array(highs.as_ref())),
            lows,
            highs,
            null_counts,
        })
    }

    pub(crate) fn integers(&self, index: usize) -> Option<(i64, i64)> {
        let (lows, highs) = self.integers.as_ref()?;
        let is_known = |bounds: &ArrayRef| index < bounds.len() && bounds.is_valid(index);
        (is_known(&self.lows) && is_known(&self.highs))
            .then(|| (lows.value(index), highs.value(index)))
    }

    /// The bounds in a table's type, if the conversion keeps every value.
    pub(crate) fn cast(&self, to: &DataType) -> Option<Self> {
        match self.lows.data_type() {
            from if from == to => Some(self.clone()),
            from if crate::keeps_key_values(from, to) => Self::new(
                cast(&self.lows, to).ok()?,
                cast(&self.highs, to).ok()?,
                self.null_counts.clone(),
            ),
            _ => None,
        }
    }
}

/// The least and the greatest value in `arrays`, each NULL if unknown. `None` for a type without bounds.
pub(crate) fn extremes(data_type: &DataType, arrays: &[ArrayRef]) -> Option<[ScalarValue; 2]> {
    let is_ordered = data_type.is_numeric()
        || data_type.is_string()
        || matches!(
            data_type,
            DataType::Boolean | DataType::Date32 | DataType::Timestamp(..)
        );
    is_ordered.then_some(())?;
    let bound = |mut extreme: Box<dyn Accumulator>| {
        for array in arrays {
            extreme.update_batch(std::slice::from_ref(array)).ok()?;
        }
        let value = extreme.evaluate().ok();
        value.filter(|value| value.size() <= MAX_BOUND_BYTES)
    };
    let low = bound(Box::new(MinAccumulator::try_new(data_type).ok()?));
    let high = bound(Box::new(MaxAccumulator::try_new(data_type).ok()?));
    let unknown = ScalarValue::try_from(data_type).ok()?;
    Some([low, high].map(|bound| bound.unwrap_or_else(|| unknown.clone())))
}

/// A NaN may have spoilt the other bound too, and either zero stands for both.
fn float_bounds(lows: &ArrayRef, highs: &ArrayRef) -> Option<(ArrayRef, ArrayRef)> {
    let doubles = |bounds: &ArrayRef| cast(bounds, &DataType::Float64).ok();
    let (low_doubles, high_doubles) = (doubles(lows)?, doubles(highs)?);
    let pairs = (low_doubles.as_primitive::<Float64Type>().iter())
        .zip(high_doubles.as_primitive::<Float64Type>());
    let (new_lows, new_highs): (Vec<Option<f64>>, Vec<Option<f64>>) = pairs
        .map(|pair| match pair {
            (Some(low), Some(high)) if low <= high => (
                Some(if low == 0.0 { -0.0 } else { low }),
                Some(if high == 0.0 { 0.0 } else { high }),
            ),
            _ => (None, None),
        })
        .unzip();
    let narrowed = |bounds: Vec<Option<f64>>| cast(&Float64Array::from(bounds), lows.data_type());
    narrowed(new_lows).ok().zip(narrowed(new_highs).ok())
}
