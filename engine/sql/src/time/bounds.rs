//! Turns a comparison with a constant into bounds on the column itself, which a scan can prune by.
//!
//! ```text
//! key(day) < key(TIMESTAMP '2024-01-01 12:00')   day < DATE '2024-01-02'
//! CAST(seen AS DATE) = DATE '2024-01-01'         seen >= '2024-01-01 00:00' AND seen <= '2024-01-01 23:59:59.999'
//! extract(year FROM nanoseconds) < 9999          nanoseconds <= the last that the type holds
//! ```

use std::ops::Range;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit,
};

use super::arrays;
use super::calendar::{DAY, MAX_YEAR, divide_up, first_of_month, midnight};
use super::cast::CAST;
use super::key::KEY;
use super::kind::{TimeKind, tick, value_type};
use super::parts::{DATE_PART, DatePart};
use super::unit::Unit;
use super::zone::Zone;
use crate::exprs::is_comparison;
use crate::plans;

/// A list that is longer stays a list, unless each item is one value of the column.
const MAX_RANGES: usize = 16;

/// Runs once constants are folded.
pub(super) fn column_bounds(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(
        plan,
        LogicalPlan::Filter(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::Projection(_)
            | LogicalPlan::Aggregate(_)
    ) {
        return Ok(Transformed::no(plan));
    }
    let schema = merge_schema(&plan.inputs());
    plans::keeping_names(plan, |expr| {
        expr.transform_up(|expr| {
            Ok(bounded(&expr, &schema).map_or(Transformed::no(expr), Transformed::yes))
        })
    })
}

fn bounded(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
            match left.as_literal() {
                Some(_) => Span::of(right, left, schema)?.compared(op.swap()?),
                None => Span::of(left, right, schema)?.compared(*op),
            }
        }
        Expr::InList(InList {
            expr,
            list,
            negated,
        }) => {
            let spans: Vec<_> = list
                .iter()
                .map(|item| Span::of(expr, item, schema))
                .collect::<Option<_>>()?;
            let values: Option<Vec<_>> = spans
                .iter()
                .filter(|span| !span.ticks.is_empty())
                .map(Span::only)
                .collect();
            if let Some(values) = values.filter(|values| !values.is_empty()) {
                return Some(spans[0].column.clone().in_list(values, *negated));
            }
            let (op, join) = if *negated {
                (Operator::NotEq, Operator::And)
            } else {
                (Operator::Eq, Operator::Or)
            };
            let tests: Vec<_> = spans
                .iter()
                .map(|span| span.compared(op))
                .collect::<Option<_>>()?;
            let is_short = tests.len() <= MAX_RANGES;
            tests
                .into_iter()
                .filter(|_| is_short)
                .reduce(|left, right| binary_expr(left, join, right))
        }
        _ => None,
    }
}

/// The values of a column for which an expression of it equals a constant. Those before give less,
/// and those after give more.
struct Span<'a> {
    column: &'a Expr,
    data_type: DataType,
    ticks: Range<i128>,
}

impl<'a> Span<'a> {
    fn of(mut expr: &'a Expr, constant: &Expr, schema: &DFSchema) -> Option<Self> {
        let Expr::ScalarFunction(_) = expr else {
            return None;
        };
        let value = match constant.as_literal().filter(|value| !value.is_null())? {
            ScalarValue::Decimal128(Some(key), _, 0) => *key,
            ScalarValue::Int32(Some(year)) => i128::from(*year),
            time if tick(&time.data_type()).is_some() => {
                arrays::nanos(&time.to_array().ok()?).ok()?.pop()?
            }
            _ => return None,
        };
        let mut nanos = value..value + 1;
        while !matches!(expr, Expr::Column(_)) {
            (expr, nanos) = preimage(expr, nanos, schema)?;
        }
        let data_type = expr.get_type(schema).ok()?;
        let tick = tick(&data_type)?;
        let ticks = divide_up(nanos.start, tick)..divide_up(nanos.end, tick);
        // A bound outside the day is no time.
        let is_valid = TimeKind::of(&data_type) != TimeKind::Time
            || (ticks.start > 0 && ticks.end < (DAY / tick).into());
        is_valid.then_some(Self {
            column: expr,
            data_type,
            ticks,
        })
    }

    /// The least and the greatest that the column's type holds.
    fn limits(&self) -> (i128, i128) {
        match value_type(&self.data_type).primitive_width() {
            Some(4) => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN.into(), i64::MAX.into()),
        }
    }

    fn literal(&self, ticks: i128) -> Option<Expr> {
        let (least, greatest) = self.limits();
        let ticks = (least..=greatest)
            .contains(&ticks)
            .then_some(ticks as i64)?;
        arrays::scalar(ticks, &self.data_type).ok().map(lit)
    }

    fn only(&self) -> Option<Expr> {
        self.literal(self.ticks.start)
            .filter(|_| self.ticks.end - self.ticks.start == 1)
    }

    fn compared(&self, op: Operator) -> Option<Expr> {
        let (first, last) = (self.ticks.start, self.ticks.end - 1);
        if let Some(only) = self.only() {
            return Some(binary_expr(self.column.clone(), op, only));
        }
        match op {
            Operator::Lt | Operator::GtEq => self.bound(op, first),
            Operator::LtEq | Operator::Gt => self.bound(op, last),
            Operator::Eq => Some(
                self.bound(Operator::GtEq, first)?
                    .and(self.bound(Operator::LtEq, last)?),
            ),
            Operator::NotEq => Some(
                self.bound(Operator::Lt, first)?
                    .or(self.bound(Operator::Gt, last)?),
            ),
            _ => None,
        }
    }

    /// A bound beyond the type is one at its limit that all values pass, or none.
    fn bound(&self, op: Operator, ticks: i128) -> Option<Expr> {
        let (least, greatest) = self.limits();
        let op = match op {
            Operator::Lt if ticks > greatest => Operator::LtEq,
            Operator::GtEq if ticks > greatest => Operator::Gt,
            Operator::LtEq if ticks < least => Operator::Lt,
            Operator::Gt if ticks < least => Operator::GtEq,
            op => op,
        };
        Some(binary_expr(
            self.column.clone(),
            op,
            self.literal(ticks.clamp(least, greatest))?,
        ))
    }
}

/// The operand of a call, and its nanoseconds for which the call's result is in `results`.
fn preimage<'a>(
    call: &'a Expr,
    results: Range<i128>,
    schema: &DFSchema,
) -> Option<(&'a Expr, Range<i128>)> {
    if let Some(([operand], _)) = KEY.called_by(call) {
        return Some((operand, results));
    }
    if let Some(([name, operand], zone)) = DATE_PART.called_by(call) {
        let is_year =
            DatePart::named(name.as_literal()?.try_as_str()??).ok()? == DatePart::Unit(Unit::Year);
        let year = i64::try_from(results.start)
            .ok()
            .filter(|year| is_year && (1..MAX_YEAR).contains(year))?;
        let local = midnight(first_of_month(year, 1))..midnight(first_of_month(year + 1, 1));
        return match TimeKind::of(&operand.get_type(schema).ok()?) {
            TimeKind::Date | TimeKind::Plain => Some((operand, local)),
            TimeKind::Zoned => Some((operand, instants(local, zone?)?)),
            _ => None,
        };
    }
    let ([operand, target], zone) = CAST.called_by(call)? else {
        return None;
    };
    let (from, to) = (
        operand.get_type(schema).ok()?,
        target.get_type(schema).ok()?,
    );
    let results = match TimeKind::of(&to) {
        TimeKind::Date => {
            divide_up(results.start, DAY) * i128::from(DAY)
                ..divide_up(results.end, DAY) * i128::from(DAY)
        }
        TimeKind::Plain | TimeKind::Zoned if tick(&to)? <= tick(&from)? => results,
        _ => return None,
    };
    let nanos = match (TimeKind::of(&from), TimeKind::of(&to)) {
        (TimeKind::Zoned, TimeKind::Zoned)
        | (TimeKind::Date | TimeKind::Plain, TimeKind::Date | TimeKind::Plain) => results,
        (TimeKind::Zoned, TimeKind::Date) => instants(results, zone?)?,
        // Around a change of the clocks, a later wall clock may be an earlier instant.
        (TimeKind::Zoned, _) => shifted(results, |local| Some(-zone?.steady_offset(local)?))?,
        (TimeKind::Date | TimeKind::Plain, _) => {
            shifted(results, |instant| zone?.steady_offset(instant))?
        }
        _ => return None,
    };
    Some((operand, nanos))
}

/// The instants from one midnight to another, unless the clocks change over either.
fn instants(local: Range<i128>, zone: Zone) -> Option<Range<i128>> {
    let instant = |midnight| zone.shows_once(midnight).then(|| zone.instant(midnight));
    let is_clean = |midnight: i128| zone.shows_once(midnight - 1);
    (is_clean(local.start) && is_clean(local.end))
        .then_some(instant(local.start)?..instant(local.end)?)
}

fn shifted(range: Range<i128>, offset: impl Fn(i128) -> Option<i64>) -> Option<Range<i128>> {
    Some(range.start + i128::from(offset(range.start)?)..range.end + i128::from(offset(range.end)?))
}
