//! Expected rows, distinct values and cost.

mod cost;
mod distinct;
mod plan;
mod selectivity;

pub(crate) use cost::{Cost, cost_of_join};
pub(crate) use distinct::distinct_values;
pub(crate) use plan::Estimate;
pub(crate) use selectivity::{ColumnValues, key_selectivity, reduction, selectivity, values_of};
