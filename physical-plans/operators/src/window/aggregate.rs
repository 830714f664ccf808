//! Aggregates over frames.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr,
};

use super::batches::columns;
use super::partitions::{Frames, Partitions};
use super::states::{counted, counts_before, extremes, merged, pick, sums};

#[derive(Debug)]
pub(super) struct Aggregate {
    pub(super) call: AggregateFunctionExpr,
    /// The input's column that is its `FILTER`.
    filter: Option<usize>,
    pub(super) rows_leave: bool,
    pub(super) method: Option<Method>,
    /// Each frame is its whole partition, and so one group of the function's accumulator.
    is_grouped: bool,
}

/// How to merge the states of an aggregate, if they are small and their order is no matter.
#[derive(Debug, Clone, Copy)]
pub(super) enum Method {
    Count,
    Extreme {
        is_max: bool,
    },
    /// Each column of the function's state is a sum. The function turns the sums into results.
    Additive,
    /// Only the function knows how.
    Merged,
}

/// What an aggregate reads of its rows.
#[derive(Clone)]
pub(super) struct Arguments {
    pub(super) args: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) filter: Option<usize>,
    /// The rows of the partition that count, in place of those that pass `filter`.
    pub(super) marked: Option<BooleanBuffer>,
}

impl Arguments {
    /// The arguments of `batch`, which starts at row `start`, and the rows that pass unless all do.
    pub(super) fn of(
        &self,
        batch: &RecordBatch,
        start: usize,
    ) -> Result<(Vec<ArrayRef>, Option<NullBuffer>)> {
        let passed = match (&self.marked, self.filter) {
            (Some(marked), _) => Some(marked.slice(start, batch.num_rows()).into()),
            (None, Some(column)) => {
                let filter = batch.column(column).as_boolean();
                NullBuffer::union(Some(&filter.values().clone().into()), filter.nulls())
            }
            (None, None) => None,
        };
        Ok((columns(&self.args, batch)?, passed))
    }
}

fn as_filter(passed: Option<NullBuffer>) -> Option<BooleanArray> {
    passed.map(|passed| BooleanArray::new(passed.into_inner(), None))
}

pub(super) fn name_of(call: &AggregateFunctionExpr) -> &str {
    let name = call.fun().name();
    name.strip_prefix("nearside_ordered_").unwrap_or(name)
}

fn is_fixed(data_type: &DataType) -> bool {
    data_type.is_primitive() || *data_type == DataType::Boolean
}

/// DataFusion does not give out a window's `FILTER`, so it is known only if it is a column.
fn filter_of(expr: &dyn WindowExpr, input: &SchemaRef) -> Option<Option<usize>> {
    let text = format!("{expr:?}");
    if text.ends_with(" filter: None }") {
        return Some(None);
    }
    let (_, column) = text.rsplit_once(" filter: Some(Column { name: ")?;
    let (_, index) = column.strip_suffix(" }) }")?.rsplit_once(", index: ")?;
    let index: usize = index.parse().ok()?;
    (*input.fields().get(index)?.data_type() == DataType::Boolean).then_some(Some(index))
}

impl Aggregate {
    /// `None` if only DataFusion can evaluate `expr`.
    pub(super) fn of(expr: &dyn WindowExpr, input: &SchemaRef) -> Option<Self> {
        let sliding = expr.as_any().downcast_ref::<SlidingAggregateWindowExpr>();
        let call = match sliding {
            Some(sliding) => sliding.get_aggregate_expr(),
            None => {
                (expr.as_any().downcast_ref::<PlainAggregateWindowExpr>())?.get_aggregate_expr()
            }
        };
        let method = Method::of(call);
        Some(Self {
            call: call.clone(),
            filter: filter_of(expr, input)?,
            rows_leave: sliding.is_some(),
            method,
            is_grouped: !matches!(method, Some(Method::Count | Method::Extreme { .. }))
                && !call.is_distinct()
                && call.groups_accumulator_supported()
                && is_fixed(call.field().data_type())
                && spans_partition(expr),
        })
    }

    pub(super) fn arguments(&self, args: Vec<Arc<dyn PhysicalExpr>>) -> Arguments {
        Arguments {
            args,
            filter: self.filter,
            marked: None,
        }
    }

    /// `None` unless the call has `DISTINCT`, over values that can be hashed and sorted.
    pub(super) fn without_distinct(&self, input: &SchemaRef) -> Option<AggregateFunctionExpr> {
        let call = Some(&self.call).filter(|call| call.is_distinct())?;
        let field = |arg: &Arc<dyn PhysicalExpr>| arg.data_type(input).map(SortField::new);
        let fields: Result<Vec<_>> = call.expressions().iter().map(field).collect();
        RowConverter::supports_fields(&fields.ok()?).then_some(())?;
        let plain = AggregateExprBuilder::new(Arc::new(call.fun().clone()), call.expressions());
        plain.schema(input.clone()).alias(call.name()).build().ok()
    }

    /// `None` if it has to be evaluated row by row.
    pub(super) fn evaluate(
        &self,
        expr: &dyn WindowExpr,
        partitions: &Partitions<'_>,
    ) -> Result<Option<ArrayRef>> {
        let (call, rows) = (&self.call, partitions.rows());
        let read = || self.arguments(expr.expressions()).of(partitions.batch, 0);
        if self.is_grouped {
            let ((args, passed), mut groups) = (read()?, Vec::with_capacity(rows));
            for (group, members) in partitions.iter().enumerate() {
                groups.extend(repeat_n(group, members.len()));
            }
            let (mut accumulator, count) = (
                call.create_groups_accumulator()?,
                partitions.bounds.len() - 1,
            );
            accumulator.update_batch(&args, &groups, as_filter(passed).as_ref(), count)?;
            let results = accumulator.evaluate(EmitTo::All)?;
            return pick(&results, groups.iter().map(|&it| it as u32).collect()).map(Some);
        }
        let Some(method) = self.method.filter(|it| !matches!(it, Method::Merged)) else {
            return Ok(None);
        };
        let ((args, passed), frames) = (read()?, partitions.frames(expr.get_window_frame())?);
        if matches!(method, Method::Count) {
            let before = counts_before(counted(&args, passed).as_ref(), rows);
            let counts = (frames.iter()).map(|it| i64::from(before[it.end] - before[it.start]));
            return Ok(Some(Arc::new(Int64Array::from_iter_values(counts))));
        }
        let totals = method.totals(call, &method.states(call, &args, passed, rows)?, &frames)?;
        method.results(call, totals).map(Some)
    }
}

impl Method {
    pub(super) fn of(call: &AggregateFunctionExpr) -> Option<Self> {
        let (name, result) = (name_of(call), call.field());
        let result = result.data_type();
        let has_fixed_state = || {
            let fields = call.state_fields();
            fields.is_ok_and(|all| !all.is_empty() && all.iter().all(|it| is_fixed(it.data_type())))
        };
        let is_ordered = is_fixed(result) || result.is_string() || result.is_binary();
        Some(match name {
            "min" | "bool_and" if is_ordered => Self::Extreme { is_max: false },
            "max" | "bool_or" if is_ordered => Self::Extreme { is_max: true },
            _ if call.is_distinct() => return None,
            "count" => Self::Count,
            _ if !call.groups_accumulator_supported() => return None,
            "sum" | "avg" | "nearside_integer_sum" if result.is_numeric() => Self::Additive,
            _ if call.fun().order_sensitivity().is_insensitive() && has_fixed_state() => {
                Self::Merged
            }
            _ => return None,
        })
    }

    /// The state of each row.
    pub(super) fn states(
        self,
        call: &AggregateFunctionExpr,
        args: &[ArrayRef],
        passed: Option<NullBuffer>,
        rows: usize,
    ) -> Result<Vec<ArrayRef>> {
        Ok(match (self, passed) {
            (Self::Count, passed) => vec![Arc::new(match counted(args, passed) {
                Some(counted) => Int64Array::from_iter_values(counted.iter().map(i64::from)),
                None => Int64Array::from_value(1, rows),
            })],
            (Self::Extreme { .. }, None) => vec![args[0].clone()],
            (Self::Extreme { .. }, Some(passed)) => {
                vec![nullif(&args[0], &BooleanArray::new(!passed.inner(), None))?]
            }
            (Self::Additive | Self::Merged, passed) => {
                let accumulator = call.create_groups_accumulator()?;
                accumulator.convert_to_state(args, as_filter(passed).as_ref())?
            }
        })
    }

    /// The state of each frame.
    pub(super) fn totals(
        self,
        call: &AggregateFunctionExpr,
        states: &[ArrayRef],
        frames: &Frames,
    ) -> Result<Vec<ArrayRef>> {
        let added = || {
            states
                .iter()
                .map(|state| sums(state, frames))
                .collect::<Result<_>>()
        };
        match self {
            Self::Count => added(),
            Self::Extreme { is_max } => {
                let best = extremes(&states[0], counted(states, None), is_max, frames)?;
                Ok(vec![best])
            }
            // The function may know how to add what does not fit, or has the right error.
            Self::Additive => {
                added().or_else(|error| match frames.iter().any(|it| it.is_empty()) {
                    true => Err(error),
                    false => merged(call, states, frames),
                })
            }
            Self::Merged => merged(call, states, frames),
        }
    }

    /// The result of each state.
    pub(super) fn results(
        self,
        call: &AggregateFunctionExpr,
        states: Vec<ArrayRef>,
    ) -> Result<ArrayRef> {
        if matches!(self, Self::Count | Self::Extreme { .. }) {
            return Ok(states[0].clone());
        }
        let (mut accumulator, rows) = (call.create_groups_accumulator()?, states[0].len());
        accumulator.merge_batch(&states, &(0..rows).collect::<Vec<_>>(), rows)?;
        accumulator.evaluate(EmitTo::All)
    }
}

pub(super) fn spans_partition(expr: &dyn WindowExpr) -> bool {
    let frame = expr.get_window_frame();
    let all_are_peers = expr.order_by().is_empty() && frame.units != WindowFrameUnits::Rows;
    let is_outermost = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::CurrentRow => all_are_peers,
        _ => bound.is_unbounded(),
    };
    is_outermost(&frame.start_bound) && is_outermost(&frame.end_bound)
}
