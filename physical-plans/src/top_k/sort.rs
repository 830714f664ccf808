//! What a scan knows of the sort with a limit above it.

use std::fmt;
use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, Literal};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::rank::{Order, Rank};
use crate::{Bounds, keeps_key_values};

/// A scan holds the keys of this many rows at most. Beyond that it has only the sort's threshold.
const MAX_COUNTED_ROWS: usize = 1 << 14;

/// A sort with a limit, whose first key is one of a scan's columns.
#[derive(Debug, Clone)]
pub struct TopK {
    pub(super) order: Order,
    pub(super) rows: usize,
    /// Whether the scan may take its own best rows for rows that the sort will see.
    pub(super) counts_rows: bool,
    /// Later keys decide between rows that tie on the first.
    pub(super) has_more_keys: bool,
    key: Arc<dyn PhysicalExpr>,
    /// The filter in which the sort states its threshold.
    filter: Option<Arc<dyn PhysicalExpr>>,
}

/// The lowest rank in a file or a row group.
pub(crate) struct Lowest {
    /// None of its rows is lower.
    pub(super) possible: Rank<'static>,
    /// The same, but for NULLs and NaNs of which nothing is known.
    pub(crate) likely: Rank<'static>,
}

impl Lowest {
    pub(crate) const UNKNOWN: Self = Self {
        possible: Rank::First,
        likely: Rank::First,
    };

    fn exactly(rank: Rank<'static>) -> Self {
        Self {
            possible: rank.clone(),
            likely: rank,
        }
    }
}

impl TopK {
    /// `None` unless `sort` has a limit, and a first key of a type that a scan can rank.
    pub fn of(sort: &SortExec) -> Option<Self> {
        let (rows, first) = (sort.fetch().filter(|&rows| rows > 0)?, sort.expr().first());
        Order::takes(&first.expr.data_type(&sort.input().schema()).ok()?).then_some(())?;
        Some(Self {
            order: Order(first.options),
            rows,
            counts_rows: rows <= MAX_COUNTED_ROWS,
            has_more_keys: sort.expr().len() > 1,
            key: first.expr.clone(),
            filter: sort.dynamic_expressions_produced().pop(),
        })
    }

    /// For a scan of which some rows may never reach the sort.
    pub fn past_filter(&self) -> Self {
        Self {
            counts_rows: false,
            ..self.clone()
        }
    }

    /// The rank of the last row that the sort holds, once it is full.
    pub(super) fn threshold(&self) -> Option<Rank<'static>> {
        let filter = self.filter.as_ref()?;
        let filter = filter.downcast_ref::<DynamicFilterPhysicalExpr>()?;
        let value = self.compared(&filter.current().ok()?)?.to_array().ok()?;
        self.order.of_value(value.as_ref(), 0)
    }

    /// The filter is an `OR` with one term for each key. That of the first is `key < value`.
    fn compared(&self, filter: &Arc<dyn PhysicalExpr>) -> Option<ScalarValue> {
        let binary = filter.downcast_ref::<BinaryExpr>()?;
        let (left, right) = (binary.left(), binary.right());
        match binary.op() {
            Operator::Or => self.compared(left).or_else(|| self.compared(right)),
            Operator::Lt | Operator::Gt if left == &self.key => {
                Some(right.downcast_ref::<Literal>()?.value().clone())
            }
            _ => None,
        }
    }

    /// Where the key is `value` in every row.
    pub(crate) fn lowest_of_constant(&self, value: &ScalarValue) -> Lowest {
        let rank = match value.to_array() {
            Ok(_) if value.is_null() => Some(self.order.null()),
            Ok(array) => self.order.of_value(array.as_ref(), 0),
            Err(_) => None,
        };
        rank.map_or(Lowest::UNKNOWN, Lowest::exactly)
    }

    /// Of the file or row group at `index` in `bounds`, which stores `rows` of a key of `data_type`.
    pub(crate) fn lowest_within(
        &self,
        bounds: &Bounds,
        index: usize,
        rows: Option<usize>,
        data_type: &DataType,
    ) -> Lowest {
        let (order, counts) = (self.order, &bounds.null_counts);
        let nulls = (index < counts.len() && counts.is_valid(index)).then(|| counts.value(index));
        if nulls.is_some() && nulls == rows.map(|rows| rows as u64) {
            return Lowest::exactly(order.null());
        }
        let edge = match order.0.descending {
            true => bounds.highs.as_ref(),
            false => bounds.lows.as_ref(),
        };
        let value = order.of_value(edge, index);
        let Some(value) = value.filter(|_| keeps_key_values(edge.data_type(), data_type)) else {
            return Lowest::UNKNOWN;
        };
        let mut lowest = Lowest::exactly(value);
        if data_type.is_floating() {
            lowest.possible = lowest.possible.min(order.float(f64::NAN));
        }
        if nulls != Some(0) {
            lowest.possible = lowest.possible.min(order.null());
        }
        if nulls > Some(0) {
            lowest.likely = lowest.likely.min(order.null());
        }
        lowest
    }
}

impl fmt::Display for TopK {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, rows={}", self.order.0, self.rows)
    }
}
