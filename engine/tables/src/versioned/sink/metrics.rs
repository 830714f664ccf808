//! Counts and bounds of the values that pass into a file. Those in its footer may be cut short.

use std::slice;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::filter;
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::Result;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;

use crate::versioned::append::ColumnMetrics;

/// Gathers the metrics of one column.
pub(super) struct Tally {
    metrics: ColumnMetrics,
    extremes: Option<(MinAccumulator, MaxAccumulator)>,
}

impl Tally {
    pub(super) fn new(data_type: &DataType) -> Result<Self> {
        let metrics = ColumnMetrics {
            nans: data_type.is_floating().then_some(0),
            ..ColumnMetrics::default()
        };
        let extremes = match data_type.is_nested() || data_type.is_null() {
            true => None,
            false => Some((
                MinAccumulator::try_new(data_type)?,
                MaxAccumulator::try_new(data_type)?,
            )),
        };
        Ok(Self { metrics, extremes })
    }

    pub(super) fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let nulls = values.logical_null_count();
        self.metrics.nulls += nulls as u64;
        let mut values = values.clone();
        if let (Some(nans), Some(is_number)) = (&mut self.metrics.nans, is_number(&values)) {
            let found = values.len() - nulls - is_number.true_count();
            *nans += found as u64;
            if found > 0 {
                values = filter(&values, &is_number)?;
            }
        }
        if let Some((least, greatest)) = &mut self.extremes {
            least.update_batch(slice::from_ref(&values))?;
            greatest.update_batch(slice::from_ref(&values))?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<ColumnMetrics> {
        if let Some((least, greatest)) = &mut self.extremes {
            let bounds = (least.evaluate()?, greatest.evaluate()?);
            self.metrics.bounds = Some(bounds).filter(|(least, _)| !least.is_null());
        }
        Ok(self.metrics)
    }
}

/// `None` unless they are floats.
fn is_number(values: &ArrayRef) -> Option<BooleanArray> {
    if let Some(floats) = values.as_primitive_opt::<Float32Type>() {
        return Some(BooleanArray::from_unary(floats, |it| !it.is_nan()));
    }
    let doubles = values.as_primitive_opt::<Float64Type>()?;
    Some(BooleanArray::from_unary(doubles, |it| !it.is_nan()))
}
