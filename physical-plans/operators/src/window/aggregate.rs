//! Aggregates over frames.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, Int64Array, PrimitiveArray,
    UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{SortColumn, SortOptions, take};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type, UInt64Type,
};
use datafusion::common::{Result, exec_err, not_impl_err};
use datafusion::logical_expr::{EmitTo, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr,
};

use super::order::SortKeys;
use super::partitions::{Frames, Partitions};

/// In place of a row's number.
pub(super) const NO_ROW: u32 = u32::MAX;

#[derive(Debug)]
pub(super) struct Aggregate {
    call: AggregateFunctionExpr,
    method: Method,
}

#[derive(Debug, Clone, Copy)]
enum Method {
    Count,
    Extreme {
        is_max: bool,
    },
    /// Each frame is its whole partition, and so one group of the function's accumulator.
    Grouped,
    /// Each column of the function's state is a sum. The function turns the sums into results.
    Additive,
}

impl Aggregate {
    /// `None` if `expr` has to be evaluated row by row.
    pub(super) fn of(expr: &dyn WindowExpr) -> Option<Self> {
        let call = match expr.as_any().downcast_ref::<PlainAggregateWindowExpr>() {
            Some(plain) => plain.get_aggregate_expr(),
            None => {
                (expr.as_any().downcast_ref::<SlidingAggregateWindowExpr>())?.get_aggregate_expr()
            }
        };
        // DataFusion does not give out a window's `FILTER`.
        format!("{expr:?}")
            .ends_with(" filter: None }")
            .then_some(())?;
        let (name, result) = (call.fun().name(), call.field());
        let result = result.data_type();
        let method = match name.strip_prefix("nearside_ordered_").unwrap_or(name) {
            name @ ("min" | "max") if result.is_primitive() || result.is_string() => {
                let is_max = name == "max";
                Method::Extreme { is_max }
            }
            _ if call.is_distinct() => return None,
            "count" => Method::Count,
            _ if !call.groups_accumulator_supported() => return None,
            _ if spans_partition(expr) => Method::Grouped,
            "sum" | "avg" | "nearside_integer_sum" if result.is_numeric() => Method::Additive,
            _ => return None,
        };
        Some(Self {
            call: call.clone(),
            method,
        })
    }

    pub(super) fn evaluate(
        &self,
        expr: &dyn WindowExpr,
        partitions: &Partitions<'_>,
    ) -> Result<ArrayRef> {
        let (args, rows) = (expr.evaluate_args(partitions.batch)?, partitions.rows());
        let frames = || partitions.frames(expr.get_window_frame());
        match self.method {
            Method::Count => {
                let before = counts_before(counted(&args).as_ref(), rows);
                let frames = frames()?;
                let counts = (frames.iter()).map(|it| i64::from(before[it.end] - before[it.start]));
                Ok(Arc::new(Int64Array::from_iter_values(counts)))
            }
            Method::Extreme { is_max } => extremes(&args[0], counted(&args), is_max, &frames()?),
            Method::Grouped => {
                let mut groups = Vec::with_capacity(rows);
                for (group, members) in partitions.iter().enumerate() {
                    groups.extend(repeat_n(group, members.len()));
                }
                let mut accumulator = self.call.create_groups_accumulator()?;
                accumulator.update_batch(&args, &groups, None, partitions.bounds.len() - 1)?;
                let results = accumulator.evaluate(EmitTo::All)?;
                pick(&results, groups.iter().map(|&it| it as u32).collect())
            }
            Method::Additive => {
                let (mut accumulator, frames) = (self.call.create_groups_accumulator()?, frames()?);
                let states = accumulator.convert_to_state(&args, None)?;
                let totals = states.iter().map(|state| totals(state, &frames));
                let totals = totals.collect::<Result<Vec<_>>>()?;
                accumulator.merge_batch(&totals, &(0..rows).collect::<Vec<_>>(), rows)?;
                accumulator.evaluate(EmitTo::All)
            }
        }
    }
}

fn spans_partition(expr: &dyn WindowExpr) -> bool {
    let frame = expr.get_window_frame();
    let all_are_peers = expr.order_by().is_empty() && frame.units != WindowFrameUnits::Rows;
    let is_outermost = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::CurrentRow => all_are_peers,
        _ => bound.is_unbounded(),
    };
    is_outermost(&frame.start_bound) && is_outermost(&frame.end_bound)
}

/// The values of `rows`, and NULL for each [`NO_ROW`].
pub(super) fn pick(values: &ArrayRef, mut rows: Vec<u32>) -> Result<ArrayRef> {
    let found = BooleanBuffer::collect_bool(rows.len(), |at| rows[at] != NO_ROW);
    for row in &mut rows {
        *row = if *row == NO_ROW { 0 } else { *row };
    }
    let nulls = Some(NullBuffer::new(found)).filter(|it| it.null_count() > 0);
    let rows = UInt32Array::new(rows.into(), nulls);
    Ok(take(values.as_ref(), &rows, None)?)
}

/// The rows that have no NULL, or `None` if all are such.
fn counted(args: &[ArrayRef]) -> Option<NullBuffer> {
    args.iter().fold(None, |all: Option<NullBuffer>, arg| {
        NullBuffer::union(all.as_ref(), arg.logical_nulls().as_ref())
    })
}

/// How many counted rows come before each row, and before the end.
pub(super) fn counts_before(counted: Option<&NullBuffer>, rows: usize) -> Vec<u32> {
    let Some(counted) = counted else {
        return (0..=rows as u32).collect();
    };
    let mut count = 0;
    let after = counted.iter().map(|counts| {
        count += u32::from(counts);
        count
    });
    std::iter::once(0).chain(after).collect()
}

/// Merges the states of each frame, in three merges a row however long the frames are.
///
/// The frame is a queue of two stacks, which frames that only move forward allow in place of a segment
/// tree. Nothing is subtracted, so a NaN or 1e300 that has left the frame leaves no trace.
fn slide<S: Copy>(
    mut states: Vec<S>,
    counted: Option<&NullBuffer>,
    empty: S,
    frames: &Frames,
    mut merge: impl FnMut(S, S) -> S,
) -> Vec<S> {
    if let Some(counted) = counted {
        for row in (!counted.inner()).set_indices() {
            states[row] = empty;
        }
    }
    // A row before `middle` holds the total from itself up to there. `newer` is that of `middle..end`.
    let (mut middle, mut end, mut newer) = (0, 0, empty);
    let total = |frame: std::ops::Range<usize>| {
        if frame.start >= end {
            (middle, end, newer) = (frame.start, frame.start, empty);
        } else if frame.start > middle {
            for row in (frame.start..end - 1).rev() {
                states[row] = merge(states[row], states[row + 1]);
            }
            (middle, newer) = (end, empty);
        }
        for &state in &states[end..frame.end] {
            newer = merge(newer, state);
        }
        end = frame.end;
        match frame.start < middle {
            true => merge(states[frame.start], newer),
            false => newer,
        }
    };
    frames.iter().map(total).collect()
}

fn extremes(
    values: &ArrayRef,
    counted: Option<NullBuffer>,
    is_max: bool,
    frames: &Frames,
) -> Result<ArrayRef> {
    let column = SortColumn {
        values: values.clone(),
        options: Some(SortOptions::new(is_max, false)),
    };
    let rows = match SortKeys::new(&[column], values.len())? {
        SortKeys::Packed(keys) => {
            // The low bits of the empty state are `NO_ROW`.
            let best = slide(keys, counted.as_ref(), u128::MAX, frames, u128::min);
            best.iter().map(|&key| key as u32).collect()
        }
        keys => {
            let better = |old: u32, new: u32| {
                let wins = old == NO_ROW || (new != NO_ROW && keys.compare(new, old).is_lt());
                if wins { new } else { old }
            };
            let rows: Vec<u32> = (0..values.len() as u32).collect();
            slide(rows, counted.as_ref(), NO_ROW, frames, better)
        }
    };
    pick(values, rows)
}

/// The sum of each frame, or NULL if it has no value.
fn totals(state: &ArrayRef, frames: &Frames) -> Result<ArrayRef> {
    fn of<T: ArrowPrimitiveType>(state: &ArrayRef, frames: &Frames) -> Result<ArrayRef> {
        let (values, mut fits) = (state.as_primitive::<T>().values().to_vec(), true);
        let sums = slide(values, state.nulls(), T::Native::ZERO, frames, |a, b| {
            a.add_checked(b).unwrap_or_else(|_| {
                fits = false;
                a
            })
        });
        if !fits {
            return exec_err!("overflow: a sum does not fit its type");
        }
        let before = counts_before(state.nulls(), state.len());
        let has_values = frames.iter().map(|it| before[it.end] > before[it.start]);
        let nulls = Some(has_values.collect::<NullBuffer>()).filter(|it| it.null_count() > 0);
        let sums = PrimitiveArray::<T>::new(sums.into(), nulls);
        Ok(Arc::new(sums.with_data_type(state.data_type().clone())))
    }
    match state.data_type() {
        DataType::Int64 => of::<Int64Type>(state, frames),
        DataType::UInt64 => of::<UInt64Type>(state, frames),
        DataType::Float64 => of::<Float64Type>(state, frames),
        DataType::Decimal128(..) => of::<Decimal128Type>(state, frames),
        DataType::Decimal256(..) => of::<Decimal256Type>(state, frames),
        other => not_impl_err!("a moving sum of {other}"),
    }
}
