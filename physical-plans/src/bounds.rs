//! A column's statistics, with those that cannot be trusted left out.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Float64Type};
use nearside_columns::Narrow;

/// The least value, greatest value and NULL count of each row group or page. NULL where unknown.
///
/// For floats the bounds leave out NaN.
#[derive(Debug, Clone)]
pub(crate) struct Bounds {
    pub(crate) lows: ArrayRef,
    pub(crate) highs: ArrayRef,
    pub(crate) null_counts: UInt64Array,
    integers: Option<(Narrow, Narrow)>,
}

impl Bounds {
    pub(crate) fn new(lows: ArrayRef, highs: ArrayRef, null_counts: UInt64Array) -> Option<Self> {
        let (lows, highs) = (without_nan(lows)?, without_nan(highs)?);
        Some(Self {
            integers: Narrow::from_array(lows.as_ref()).zip(Narrow::from_array(highs.as_ref())),
            lows,
            highs,
            null_counts,
        })
    }

    pub(crate) fn integers(&self, index: usize) -> Option<(i64, i64)> {
        let (lows, highs) = self.integers.as_ref()?;
        (self.lows.is_valid(index) && self.highs.is_valid(index))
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

/// Old writers could record NaN as a bound, which then says nothing.
fn without_nan(bounds: ArrayRef) -> Option<ArrayRef> {
    if !bounds.data_type().is_floating() {
        return Some(bounds);
    }
    let doubles = cast(&bounds, &DataType::Float64).ok()?;
    let is_nan = BooleanArray::from_unary(doubles.as_primitive::<Float64Type>(), f64::is_nan);
    nullif(&bounds, &is_nan).ok()
}
