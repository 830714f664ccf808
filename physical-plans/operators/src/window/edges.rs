//! Finds the frames of a large partition's rows, a page of them at a time.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_comparator};
use arrow::compute::kernels::numeric::{add, sub};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::window::WindowExpr;

use super::pages::Pages;
use super::partitions::UNBOUNDED;

/// The number of each row's peer group, which is the last column of a page.
pub(super) fn peer_groups(page: &RecordBatch) -> &[u64] {
    let column = page.column(page.num_columns() - 1);
    column.as_primitive::<UInt64Type>().values()
}

/// One end of a frame. It only moves forward, so it reads each page once.
pub(super) struct Edge {
    distance: Distance,
    row: usize,
}

enum Distance {
    Rows(i64),
    /// To the first row of the peer group that is so many ahead.
    Groups(i64),
    Value {
        key: PhysicalSortExpr,
        offset: ScalarValue,
        is_preceding: bool,
        is_end: bool,
    },
}

impl Edge {
    pub(super) fn of_peers(is_end: bool) -> Self {
        Self {
            distance: Distance::Groups(is_end.into()),
            row: 0,
        }
    }

    fn new(expr: &dyn WindowExpr, bound: &WindowFrameBound, is_end: bool) -> Result<Self> {
        let units = expr.get_window_frame().units;
        let (offset, sign) = match bound {
            WindowFrameBound::Preceding(offset) => (Some(offset), -1),
            WindowFrameBound::CurrentRow => (None, 0),
            WindowFrameBound::Following(offset) => (Some(offset), 1),
        };
        let counted = |count: u64| {
            let steps = sign * count.min(UNBOUNDED as u64) as i64 + i64::from(is_end);
            match units {
                WindowFrameUnits::Rows => Distance::Rows(steps),
                _ => Distance::Groups(steps),
            }
        };
        let distance = match (offset, expr.order_by()) {
            (None, _) => counted(0),
            (Some(offset), _) if offset.is_null() => Distance::Rows(sign * UNBOUNDED),
            (Some(offset), [key]) if units == WindowFrameUnits::Range => Distance::Value {
                key: key.clone(),
                offset: offset.clone(),
                is_preceding: sign < 0,
                is_end,
            },
            (Some(ScalarValue::UInt64(Some(count))), _) if units != WindowFrameUnits::Range => {
                counted(*count)
            }
            (Some(offset), _) => return not_impl_err!("a frame of {units} with {offset:?}"),
        };
        Ok(Self { distance, row: 0 })
    }

    /// For each row of `page`. The pages come in their order.
    pub(super) async fn next(&mut self, pages: &mut Pages, page: usize) -> Result<Vec<usize>> {
        let (rows, all) = (pages.rows_of(page), pages.rows() as i64);
        match self.distance {
            Distance::Rows(steps) => {
                let edge = |row: usize| (row as i64 + steps).clamp(0, all) as usize;
                Ok(rows.map(edge).collect())
            }
            Distance::Groups(steps) => {
                let own = pages.get(page).await?;
                let own = peer_groups(&own);
                let test = |other: &RecordBatch| {
                    let other = other.column(other.num_columns() - 1);
                    let other = other.as_primitive::<UInt64Type>().values().clone();
                    Ok(move |at: usize, row: usize| (other[at] as i64) < own[row] as i64 + steps)
                };
                search(pages, &mut self.row, rows.len(), test).await
            }
            Distance::Value {
                ref key,
                ref offset,
                is_preceding,
                is_end,
            } => {
                let own = keys(key, &pages.get(page).await?)?;
                let adds = is_preceding == key.options.descending;
                let (targets, overflows) = targets(&own, offset, adds)?;
                let (targets, overflows) = (&targets, &overflows);
                let test = |other: &RecordBatch| {
                    let other = keys(key, other)?;
                    let compare = make_comparator(&other, targets, key.options)?;
                    Ok(move |at: usize, row: usize| {
                        // A target that does not fit its type is beyond every value, but not NULL.
                        if overflows[row] && other.is_valid(at) {
                            return !is_preceding;
                        }
                        let order = compare(at, row);
                        order.is_lt() || (is_end && order.is_eq())
                    })
                };
                search(pages, &mut self.row, rows.len(), test).await
            }
        }
    }
}

/// Moves `edge` on for each of `rows`. `test` tells whether a row of a page is before a row's edge.
async fn search<F: Fn(usize, usize) -> bool>(
    pages: &mut Pages,
    edge: &mut usize,
    rows: usize,
    test: impl Fn(&RecordBatch) -> Result<F>,
) -> Result<Vec<usize>> {
    let mut edges = Vec::with_capacity(rows);
    while edges.len() < rows && *edge < pages.rows() {
        let page = pages.page_of(*edge);
        let (within, batch) = (pages.rows_of(page), pages.get(page).await?);
        let is_before = test(&batch)?;
        while edges.len() < rows && *edge < within.end {
            match is_before(*edge - within.start, edges.len()) {
                true => *edge += 1,
                false => edges.push(*edge),
            }
        }
    }
    edges.resize(rows, *edge);
    Ok(edges)
}

fn keys(key: &PhysicalSortExpr, page: &RecordBatch) -> Result<ArrayRef> {
    let keys = key.evaluate_to_sort_column(page)?.values;
    match keys.data_type() {
        DataType::Dictionary(_, values) => Ok(cast(&keys, values)?),
        _ => Ok(keys),
    }
}

/// Each key plus or minus `offset`, and whether that overflows, in which case it is the key.
fn targets(keys: &ArrayRef, offset: &ScalarValue, adds: bool) -> Result<(ArrayRef, Vec<bool>)> {
    let offset = match offset {
        ScalarValue::Dictionary(_, offset) => offset.to_scalar()?,
        _ => offset.to_scalar()?,
    };
    let moved = |keys: &ArrayRef| match adds {
        true => add(keys, &offset),
        false => sub(keys, &offset),
    };
    if let Ok(targets) = moved(keys) {
        return Ok((targets, vec![false; keys.len()]));
    }
    let data_type = moved(&keys.slice(0, 0))?.data_type().clone();
    let (mut targets, mut overflows) = (vec![], vec![]);
    for key in (0..keys.len()).map(|row| keys.slice(row, 1)) {
        let target = moved(&key);
        overflows.push(target.is_err());
        targets.push(target.or_else(|_| cast(&key, &data_type))?);
    }
    let targets: Vec<&dyn Array> = targets.iter().map(AsRef::as_ref).collect();
    Ok((concat(&targets)?, overflows))
}

/// Both ends of a function's frame.
pub(super) struct Edges([Edge; 2]);

impl Edges {
    pub(super) fn of(expr: &dyn WindowExpr) -> Result<Self> {
        let frame = expr.get_window_frame();
        Ok(Self([
            Edge::new(expr, &frame.start_bound, false)?,
            Edge::new(expr, &frame.end_bound, true)?,
        ]))
    }

    pub(super) fn needs_peers(&self) -> bool {
        (self.0.iter()).any(|edge| matches!(edge.distance, Distance::Groups(_)))
    }

    /// The frame of each row of `page`. None ends before it starts.
    pub(super) async fn next(
        &mut self,
        pages: &mut Pages,
        page: usize,
    ) -> Result<Vec<Range<usize>>> {
        let starts = self.0[0].next(pages, page).await?;
        let ends = self.0[1].next(pages, page).await?;
        let frame = |(start, end): (usize, usize)| start..end.max(start);
        Ok(starts.into_iter().zip(ends).map(frame).collect())
    }
}
