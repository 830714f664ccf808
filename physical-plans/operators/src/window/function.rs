//! The window functions, and their evaluation for all partitions of a batch at once.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, UInt64Array};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_window::cume_dist::cume_dist_udwf;
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf, nth_value_udwf};
use datafusion::functions_window::ntile::ntile_udwf;
use datafusion::functions_window::rank::{dense_rank_udwf, percent_rank_udwf, rank_udwf};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::WindowUDF;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_plan::windows::WindowUDFExpr;

use super::aggregate::Aggregate;
use super::partitions::{Partitions, UNBOUNDED};
use super::states::{NO_ROW, counts_before, pick};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

#[derive(Debug)]
pub(super) enum Function {
    Ranking(Ranking),
    PercentRank,
    CumeDist,
    Ntile(u64),
    /// The value that is `steps` rows ahead.
    Shift {
        steps: i64,
        default: ScalarValue,
    },
    /// `lead` or `lag` with any arguments. `direction` is 1 or -1.
    ShiftByRow {
        direction: i64,
        ignores_nulls: bool,
    },
    /// `nth_value` with any arguments.
    NthByRow {
        ignores_nulls: bool,
    },
    /// A negative `n` counts from the frame's end.
    Nth {
        n: i64,
        ignores_nulls: bool,
    },
    Aggregate(Box<Aggregate>),
}

impl Function {
    /// `None` if only DataFusion can evaluate `expr`.
    pub(super) fn of(expr: &dyn WindowExpr, input: &SchemaRef) -> Option<Self> {
        let Some(call) = call_of(expr) else {
            return Aggregate::of(expr, input).map(|it| Self::Aggregate(Box::new(it)));
        };
        let (is_reversed, ignores_nulls) = flags(call)?;
        let ahead = if is_reversed { -1 } else { 1 };
        let is = |function: fn() -> Arc<WindowUDF>| *call.fun() == function();
        let literal = |at: usize| Some(call.args().get(at)?.downcast_ref::<Literal>()?.value());
        let positive = |at: usize| match literal(at)?.cast_to(&DataType::Int64).ok()? {
            ScalarValue::Int64(Some(n @ 1..)) => Some(n.min(UNBOUNDED)),
            _ => None,
        };
        let nth = |n: i64| Self::Nth { n, ignores_nulls };
        let by_row = |direction: i64| Self::ShiftByRow {
            direction,
            ignores_nulls,
        };
        let is_named = |name: &str| call.fun().name() == name;
        let shift = |direction: i64| {
            let (given, result) = (call.args().len(), expr.field().ok()?);
            let steps = direction * if given > 1 { positive(1)? } else { 1 };
            let default = match given > 2 {
                true => literal(2)?.cast_to(result.data_type()).ok()?,
                false => ScalarValue::Null,
            };
            Some(match ignores_nulls {
                true => by_row(direction),
                false => Self::Shift { steps, default },
            })
        };
        Some(match () {
            () if is(lag_udwf) => shift(-ahead)?,
            () if is(lead_udwf) => shift(ahead)?,
            () if is(first_value_udwf) => nth(1),
            () if is(last_value_udwf) => nth(-1),
            () if is(nth_value_udwf) => nth(ahead * positive(1)?),
            () if is_reversed => return None,
            () if is_named("nearside_lag") => by_row(-1),
            () if is_named("nearside_lead") => by_row(1),
            () if is_named("nearside_nth_value") => Self::NthByRow { ignores_nulls },
            () if is(row_number_udwf) => Self::Ranking(Ranking::RowNumber),
            () if is(rank_udwf) => Self::Ranking(Ranking::Rank),
            () if is(dense_rank_udwf) => Self::Ranking(Ranking::DenseRank),
            () if is(percent_rank_udwf) => Self::PercentRank,
            () if is(cume_dist_udwf) => Self::CumeDist,
            () if is(ntile_udwf) => Self::Ntile(positive(0)? as u64),
            () => return None,
        })
    }

    /// `None` if it has to be evaluated one partition or one row at a time.
    pub(super) fn evaluate(
        &self,
        expr: &dyn WindowExpr,
        partitions: &Partitions<'_>,
    ) -> Result<Option<ArrayRef>> {
        let integers = |values: Vec<u64>| -> ArrayRef { Arc::new(UInt64Array::from(values)) };
        let floats = |values: Vec<f64>| -> ArrayRef { Arc::new(Float64Array::from(values)) };
        let size = |peers: &[u32]| f64::from(peers[peers.len() - 1] - peers[0]);
        let values = || -> Result<ArrayRef> {
            let value = expr.expressions()[0].evaluate(partitions.batch)?;
            value.into_array(partitions.rows())
        };
        Ok(Some(match self {
            Self::Ranking(Ranking::RowNumber) => integers(by_place(partitions, |row, _| row + 1)),
            Self::Ranking(Ranking::Rank) => {
                integers(partitions.by_peers(|peers, own| u64::from(peers[own] - peers[0]) + 1)?)
            }
            Self::Ranking(Ranking::DenseRank) => {
                integers(partitions.by_peers(|_, own| own as u64 + 1)?)
            }
            Self::PercentRank => floats(partitions.by_peers(|peers, own| {
                f64::from(peers[own] - peers[0]) / (size(peers) - 1.0).max(1.0)
            })?),
            Self::CumeDist => floats(
                partitions
                    .by_peers(|peers, own| f64::from(peers[own + 1] - peers[0]) / size(peers))?,
            ),
            Self::Ntile(tiles) => {
                integers(by_place(partitions, |row, rows| tile(row, rows, *tiles)))
            }
            Self::ShiftByRow { .. } | Self::NthByRow { .. } => return Ok(None),
            Self::Shift { steps, default } => shifted(&values()?, *steps, default, partitions)?,
            Self::Nth { n, ignores_nulls } => {
                let values = values()?;
                let counted = values.logical_nulls().filter(|_| *ignores_nulls);
                let before = counts_before(counted.as_ref(), values.len());
                let rows: Vec<u32> = match &counted {
                    Some(counted) => counted.valid_indices().map(|row| row as u32).collect(),
                    None => (0..values.len() as u32).collect(),
                };
                let frames = partitions.frames(expr.get_window_frame())?;
                let found = frames.iter().map(|frame| {
                    let (start, end) =
                        (i64::from(before[frame.start]), i64::from(before[frame.end]));
                    let place = if *n > 0 { start + n - 1 } else { end + n };
                    match (start..end).contains(&place) {
                        true => rows[place as usize],
                        false => NO_ROW,
                    }
                });
                pick(&values, found.collect())?
            }
            Self::Aggregate(aggregate) => return aggregate.evaluate(expr, partitions),
        }))
    }
}

fn call_of(expr: &dyn WindowExpr) -> Option<&WindowUDFExpr> {
    let standard = expr.as_any().downcast_ref::<StandardWindowExpr>()?;
    standard.get_standard_func_expr().as_any().downcast_ref()
}

/// All that the call was given. `WindowExpr::expressions` leaves out some constants.
pub(super) fn arguments(expr: &dyn WindowExpr) -> Vec<Arc<dyn PhysicalExpr>> {
    call_of(expr).map_or_else(|| expr.expressions(), |call| call.args().to_vec())
}

/// `ntile` of a partition's `row`.
#[inline]
pub(super) fn tile(row: u64, rows: u64, tiles: u64) -> u64 {
    let (small, larger) = (rows / tiles, rows % tiles);
    match row.checked_sub(larger * (small + 1)) {
        None => row / (small + 1) + 1,
        Some(rest) => larger + rest / small + 1,
    }
}

/// Whether the call is reversed, and whether it ignores NULLs. DataFusion has no accessors for them.
fn flags(call: &WindowUDFExpr) -> Option<(bool, bool)> {
    let text = format!("{call:?}");
    let (_, flags) = text.strip_suffix(" }")?.rsplit_once("is_reversed: ")?;
    let (is_reversed, ignores_nulls) = flags.split_once(", ignore_nulls: ")?;
    Some((is_reversed.parse().ok()?, ignores_nulls.parse().ok()?))
}

/// `value` of each row's place in its partition, and of that partition's size.
fn by_place(partitions: &Partitions<'_>, value: impl Fn(u64, u64) -> u64) -> Vec<u64> {
    let mut values = Vec::with_capacity(partitions.rows());
    for rows in partitions.iter() {
        let size = rows.len() as u64;
        values.extend((0..size).map(|row| value(row, size)));
    }
    values
}

fn shifted(
    values: &ArrayRef,
    steps: i64,
    default: &ScalarValue,
    partitions: &Partitions<'_>,
) -> Result<ArrayRef> {
    let mut sources = Vec::with_capacity(partitions.rows());
    for rows in partitions.iter() {
        let (start, end) = (rows.start as i64, rows.end as i64);
        let source = |row: i64| match (start..end).contains(&row) {
            true => row as u32,
            false => NO_ROW,
        };
        sources.extend((start + steps..end + steps).map(source));
    }
    if default.is_null() {
        return pick(values, sources);
    }
    let place = |&row: &u32| match row {
        NO_ROW => (1, 0),
        _ => (0, row as usize),
    };
    let places: Vec<(usize, usize)> = sources.iter().map(place).collect();
    let default = default.to_array()?;
    Ok(interleave(&[values.as_ref(), default.as_ref()], &places)?)
}
