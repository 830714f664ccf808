//! Merges the states of an aggregate over frames.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, PrimitiveArray, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{SortColumn, SortOptions, take, take_arrays};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type, UInt64Type,
};
use datafusion::common::{Result, exec_err, not_impl_err};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::order::SortKeys;
use super::partitions::Frames;

/// In place of a row's number.
pub(super) const NO_ROW: u32 = u32::MAX;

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

/// The rows that have `passed` and have no NULL, or `None` if all are such.
pub(super) fn counted(args: &[ArrayRef], passed: Option<NullBuffer>) -> Option<NullBuffer> {
    args.iter().fold(passed, |all: Option<NullBuffer>, arg| {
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

pub(super) fn extremes(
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
pub(super) fn sums(state: &ArrayRef, frames: &Frames) -> Result<ArrayRef> {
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

/// The state of each frame, by the function's own merge and a segment tree. No frame is empty.
pub(super) fn merged(
    call: &AggregateFunctionExpr,
    states: &[ArrayRef],
    frames: &Frames,
) -> Result<Vec<ArrayRef>> {
    let (mut totals, count) = (call.create_groups_accumulator()?, frames.iter().len());
    // An accumulator expects a row for each new group, so every frame starts with its first.
    let mut nodes: Vec<(u32, usize)> = frames.iter().map(|it| it.start as u32).zip(0..).collect();
    let mut open: Vec<_> = frames
        .iter()
        .map(|it| it.start + 1..it.end)
        .zip(0..)
        .collect();
    let mut level = states.to_vec();
    loop {
        open.retain_mut(|(rest, frame)| {
            if rest.start < rest.end && rest.start % 2 == 1 {
                nodes.push((rest.start as u32, *frame));
                rest.start += 1;
            }
            if rest.start < rest.end && rest.end % 2 == 1 {
                rest.end -= 1;
                nodes.push((rest.end as u32, *frame));
            }
            *rest = rest.start / 2..rest.end / 2;
            rest.start < rest.end
        });
        let (rows, groups): (Vec<u32>, Vec<usize>) = nodes.drain(..).unzip();
        let taken = take_arrays(&level, &UInt32Array::from(rows), None)?;
        totals.merge_batch(&taken, &groups, count)?;
        if open.is_empty() {
            return totals.state(EmitTo::All);
        }
        let (mut above, length) = (call.create_groups_accumulator()?, level[0].len());
        let parents: Vec<usize> = (0..length).map(|node| node / 2).collect();
        above.merge_batch(&level, &parents, length.div_ceil(2))?;
        level = above.state(EmitTo::All)?;
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;
    use arrow::datatypes::{Field, Schema};
    use datafusion::functions_aggregate::sum::sum_udaf;
    use datafusion::physical_expr::aggregate::AggregateExprBuilder;
    use datafusion::physical_expr::expressions::Column;

    use super::*;

    #[test]
    fn the_segment_tree_merges_each_row_of_a_frame_once() {
        let schema = Schema::new(vec![Field::new("x", DataType::Int64, true)]);
        let call = AggregateExprBuilder::new(sum_udaf(), vec![Arc::new(Column::new("x", 0))]);
        let call = call.schema(Arc::new(schema)).alias("sum").build().unwrap();
        let bits = (0..37).map(|row| (row % 5 < 3).then_some(1_i64 << row));
        let states: [ArrayRef; 1] = [Arc::new(Int64Array::from_iter(bits))];
        for length in 1..=37 {
            let frames: Frames = (0..37).map(|row| row..37.min(row + length)).collect();
            let expected = sums(&states[0], &frames).unwrap();
            assert_eq!(merged(&call, &states, &frames).unwrap(), [expected]);
        }
    }
}
