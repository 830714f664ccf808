//! A batch of whole partitions, each in its order: its peer groups and its frames.

use std::iter::repeat_n;
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, make_comparator};
use arrow::compute::kernels::numeric::{add, sub};
use arrow::compute::partition;
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalSortExpr;

use super::batches::sort_columns;

/// More rows than a partition has, and few enough to be added to any.
pub(super) const UNBOUNDED: i64 = 1 << 61;

pub(super) struct Partitions<'a> {
    pub(super) batch: &'a RecordBatch,
    /// The first row of each partition, and then the number of rows.
    pub(super) bounds: &'a [u32],
    pub(super) order_by: &'a [PhysicalSortExpr],
}

/// The rows of each row's frame. Neither end ever moves back, and no frame ends before it starts.
pub(super) struct Frames {
    starts: Vec<u32>,
    ends: Vec<u32>,
}

impl Frames {
    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        (self.starts.iter().zip(&self.ends)).map(|(&start, &end)| start as usize..end as usize)
    }
}

impl FromIterator<Range<usize>> for Frames {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(frames: I) -> Self {
        let ends = |frame: Range<usize>| (frame.start as u32, frame.end as u32);
        let (starts, ends) = frames.into_iter().map(ends).unzip();
        Self { starts, ends }
    }
}

/// Whether a row of `keys` equals the first of `other`.
pub(super) fn equal_to(
    keys: &[ArrayRef],
    other: &[ArrayRef],
) -> Result<impl Fn(usize) -> bool + use<>> {
    let compare =
        |(key, other): (&ArrayRef, &ArrayRef)| make_comparator(key, other, Default::default());
    let all = keys.iter().zip(other).map(compare);
    let all = all.collect::<Result<Vec<_>, _>>()?;
    Ok(move |row: usize| all.iter().all(|compare| compare(row, 0).is_eq()))
}

/// Finds the runs of equal keys in one batch after another.
#[derive(Default)]
pub(super) struct Changes {
    last: Option<Vec<ArrayRef>>,
}

impl Changes {
    /// The rows that begin a run.
    pub(super) fn starts(&mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        if rows == 0 {
            return Ok(vec![]);
        }
        let mut starts = runs(keys, rows)?;
        starts.pop();
        let last = keys.iter().map(|key| key.slice(rows - 1, 1)).collect();
        if let Some(before) = self.last.replace(last)
            && equal_to(keys, &before)?(0)
        {
            starts.remove(0);
        }
        Ok(starts)
    }
}

/// The bounds of the runs of equal `keys`.
pub(super) fn runs(keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
    let mut bounds = vec![0];
    match keys.is_empty() {
        true => bounds.push(rows as u32),
        false => bounds.extend(partition(keys)?.ranges().iter().map(|run| run.end as u32)),
    }
    Ok(bounds)
}

impl Partitions<'_> {
    pub(super) fn rows(&self) -> usize {
        self.batch.num_rows()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        (self.bounds.windows(2)).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    /// One value for each row: `value` of the bounds of its partition's peer groups, and of its own group's place.
    pub(super) fn by_peers<T: Clone>(&self, value: impl Fn(&[u32], usize) -> T) -> Result<Vec<T>> {
        let keys = sort_columns(self.order_by, self.batch)?;
        let keys: Vec<ArrayRef> = keys.into_iter().map(|key| key.values).collect();
        let mut changes = runs(&keys, self.rows())?.into_iter().peekable();
        let (mut values, mut peers) = (Vec::with_capacity(self.rows()), vec![]);
        for ends in self.bounds.windows(2) {
            peers.clear();
            peers.push(ends[0]);
            while let Some(change) = changes.next_if(|&change| change < ends[1]) {
                if change > ends[0] {
                    peers.push(change);
                }
            }
            peers.push(ends[1]);
            for (group, ends) in peers.windows(2).enumerate() {
                values.extend(repeat_n(value(&peers, group), (ends[1] - ends[0]) as usize));
            }
        }
        Ok(values)
    }

    pub(super) fn frames(&self, frame: &WindowFrame) -> Result<Frames> {
        let starts = self.edges(frame.units, &frame.start_bound, false)?;
        let mut ends = self.edges(frame.units, &frame.end_bound, true)?;
        for (end, &start) in ends.iter_mut().zip(&starts) {
            *end = start.max(*end);
        }
        Ok(Frames { starts, ends })
    }

    /// One end of each row's frame.
    fn edges(
        &self,
        units: WindowFrameUnits,
        bound: &WindowFrameBound,
        is_end: bool,
    ) -> Result<Vec<u32>> {
        let (offset, sign) = match bound {
            WindowFrameBound::Preceding(offset) => (Some(offset), -1),
            WindowFrameBound::CurrentRow => (None, 0),
            WindowFrameBound::Following(offset) => (Some(offset), 1),
        };
        let distance = match offset {
            None => 0,
            Some(offset) if offset.is_null() => UNBOUNDED,
            Some(offset) if units == WindowFrameUnits::Range => {
                return self.edges_by_value(offset, sign < 0, is_end);
            }
            Some(ScalarValue::UInt64(Some(count))) => (*count).min(UNBOUNDED as u64) as i64,
            Some(offset) => return not_impl_err!("a frame of {offset:?} rows"),
        };
        let steps = sign * distance + i64::from(is_end);
        if units != WindowFrameUnits::Rows && distance != UNBOUNDED {
            return self.by_peers(|peers, group| {
                peers[(group as i64 + steps).clamp(0, peers.len() as i64 - 1) as usize]
            });
        }
        let mut edges = Vec::with_capacity(self.rows());
        for rows in self.iter() {
            let (first, end) = (rows.start as i64, rows.end as i64);
            edges.extend((first..end).map(|row| (row + steps).clamp(first, end) as u32));
        }
        Ok(edges)
    }

    /// For `RANGE` with an offset. It fails if a key plus the offset does not fit the key's type.
    fn edges_by_value(
        &self,
        offset: &ScalarValue,
        is_preceding: bool,
        is_end: bool,
    ) -> Result<Vec<u32>> {
        let [order] = self.order_by else {
            return not_impl_err!("RANGE with an offset over several keys");
        };
        let keys = order.evaluate_to_sort_column(self.batch)?.values;
        let targets = match is_preceding == order.options.descending {
            true => add(&keys, &offset.to_scalar()?)?,
            false => sub(&keys, &offset.to_scalar()?)?,
        };
        if targets.data_type() != keys.data_type() {
            return not_impl_err!("RANGE with an offset that changes the key's type");
        }
        let compare = make_comparator(keys.as_ref(), targets.as_ref(), order.options)?;
        let is_before = |key, target| {
            let order = compare(key, target);
            order.is_lt() || (is_end && order.is_eq())
        };
        let mut edges = Vec::with_capacity(self.rows());
        for rows in self.iter() {
            let mut edge = rows.start;
            for row in rows.clone() {
                while edge < rows.end && is_before(edge, row) {
                    edge += 1;
                }
                edges.push(edge as u32);
            }
        }
        Ok(edges)
    }
}
