//! `extract` and `date_part`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Date32Type, Float64Type, Int32Type, Int64Type};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult};

use super::calendar::{
    self, DAY, Date, HOUR, JULIAN_EPOCH, MICROSECOND, MILLISECOND, MINUTE, SECOND, divide,
    midnight, ordinal_period, split, without_year_zero,
};
use super::call::Call;
use super::function::{Definition, Nulls, Parameter};
use super::interval::Interval;
use super::kind::Kind;
use super::unit::{Size, Unit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Unit(Unit),
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Julian,
    Epoch,
    Offset,
    OffsetHour,
    OffsetMinute,
}

impl Part {
    pub(super) fn named(name: &str) -> Result<Self> {
        let name = name.trim_matches(['\'', '"']);
        Ok(match name.to_ascii_lowercase().as_str() {
            "dow" | "dayofweek" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" | "dayofyear" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "julian" => Self::Julian,
            "epoch" => Self::Epoch,
            "timezone" => Self::Offset,
            "timezone_hour" => Self::OffsetHour,
            "timezone_minute" => Self::OffsetMinute,
            _ => Self::Unit(
                Unit::named(name)
                    .ok_or_else(|| plan_datafusion_err!("the field \"{name}\" is not supported"))?,
            ),
        })
    }

    fn applies_to(self, kind: Kind) -> bool {
        match self {
            Self::Epoch => true,
            Self::Offset | Self::OffsetHour | Self::OffsetMinute => kind == Kind::Zoned,
            Self::Unit(unit) => match kind {
                Kind::Time => unit < Unit::Day,
                Kind::Interval => unit != Unit::Week,
                _ => true,
            },
            _ => kind.has_date(),
        }
    }
}

pub(super) static DATE_PART: Definition = Definition {
    names: &["date_part", "datepart"],
    parameters: &[Parameter::Text, Parameter::Temporal],
    arity: 2..=2,
    nulls: Nulls::Propagated,
    reads_zone: true,
    returns: result_type,
    kernel: date_part,
};

/// DataFusion plans `extract` as a call of its own function, whatever is registered.
#[derive(Debug)]
pub(super) struct Extract;

impl ExprPlanner for Extract {
    fn plan_extract(&self, args: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(PlannerResult::Planned(DATE_PART.call(args)))
    }
}

fn result_type(types: &[DataType], constants: &[Option<&ScalarValue>]) -> Result<Option<DataType>> {
    let Some(name) = constants[0].and_then(|name| name.try_as_str()?) else {
        return plan_err!("date_part with a field that is not a quoted constant is not supported");
    };
    let part = Part::named(name)?;
    if !part.applies_to(Kind::of(&types[1])) {
        return plan_err!("the field \"{name}\" is not supported for {}", types[1]);
    }
    Ok(Some(match part {
        Part::Unit(Unit::Second | Unit::Millisecond) | Part::Epoch | Part::Julian => {
            DataType::Float64
        }
        Part::Unit(Unit::Nanosecond) => DataType::Int64,
        _ => DataType::Int32,
    }))
}

fn date_part(call: &mut Call) -> Result<ArrayRef> {
    let part = Part::named(call.texts(0)?.at(0))?;
    if let (Part::Unit(Unit::Year), Some(dates)) =
        (part, call.args[1].as_primitive_opt::<Date32Type>())
    {
        let year = |days: i32| without_year_zero(Date::from_days(days.into()).year) as i32;
        return Ok(Arc::new(dates.unary::<_, Int32Type>(year)));
    }
    if call.kind(1) == Kind::Interval {
        let intervals = call.intervals(1)?;
        return give(call, part, |row| of_interval(part, intervals.at(row)));
    }
    let (moments, zone) = (call.nanos(1)?, call.zone_of(1));
    give(call, part, |row| {
        let moment = moments.at(row);
        match part {
            Part::Epoch => moment,
            Part::Offset => (zone.offset(moment) / SECOND).into(),
            Part::OffsetHour => (zone.offset(moment) / HOUR).into(),
            Part::OffsetMinute => (zone.offset(moment) % HOUR / MINUTE).into(),
            Part::Julian => zone.local(moment) + midnight(JULIAN_EPOCH),
            Part::Unit(unit) if unit < Unit::Day => {
                of_time(unit, split(zone.local(moment)).1).into()
            }
            _ => of_date(part, split(zone.local(moment)).0).into(),
        }
    })
}

/// `value` gives a part that has a fraction in nanoseconds.
fn give(call: &Call, part: Part, value: impl Fn(usize) -> i128) -> Result<ArrayRef> {
    let unit = match part {
        Part::Unit(Unit::Millisecond) => MILLISECOND,
        Part::Julian => DAY,
        _ => SECOND,
    };
    Ok(match call.result {
        DataType::Float64 => Arc::new(call.primitives::<Float64Type>(|row| {
            // One division of exact numbers gives the float that is nearest.
            Ok(match divide(value(row), MICROSECOND) {
                (micros, 0) => micros as f64 / (unit / MICROSECOND) as f64,
                _ => value(row) as f64 / unit as f64,
            })
        })?),
        DataType::Int64 => Arc::new(call.primitives::<Int64Type>(|row| Ok(value(row) as i64))?),
        _ => Arc::new(call.primitives::<Int32Type>(|row| {
            value(row)
                .try_into()
                .map_err(|_| exec_datafusion_err!("timestamp out of range"))
        })?),
    })
}

#[inline]
fn of_time(unit: Unit, time: i64) -> i64 {
    match unit {
        Unit::Hour => time / HOUR,
        Unit::Minute => time % HOUR / MINUTE,
        Unit::Microsecond => time % MINUTE / MICROSECOND,
        _ => time % MINUTE,
    }
}

#[inline]
fn of_date(part: Part, days: i64) -> i64 {
    let date = || Date::from_days(days);
    match part {
        Part::DayOfWeek => calendar::weekday(days),
        Part::IsoDayOfWeek => days - calendar::monday_of_week(days) + 1,
        Part::DayOfYear => calendar::day_of_year(days),
        Part::IsoYear => without_year_zero(calendar::iso_week(days).0),
        Part::Unit(Unit::Day) => date().day,
        Part::Unit(Unit::Week) => calendar::iso_week(days).1,
        Part::Unit(Unit::Month) => date().month,
        Part::Unit(Unit::Quarter) => (date().month + 2) / 3,
        Part::Unit(Unit::Decade) => date().year.div_euclid(10),
        Part::Unit(Unit::Century) => ordinal_period(date().year, 100),
        Part::Unit(Unit::Millennium) => ordinal_period(date().year, 1000),
        _ => without_year_zero(date().year),
    }
}

fn of_interval(part: Part, interval: Interval) -> i128 {
    let (months, days) = (i64::from(interval.months), i64::from(interval.days));
    let Part::Unit(unit) = part else {
        // For the epoch a year has 365.25 days.
        let years = midnight(months / 12 * 1461) / 4;
        return years + midnight(months % 12 * 30 + days) + i128::from(interval.nanoseconds);
    };
    i128::from(match unit.size() {
        Size::Nanos(_) => of_time(unit, interval.nanoseconds),
        Size::Days(_) => days,
        Size::Months(1) => months % 12,
        Size::Months(3) => months % 12 / 3 + 1,
        Size::Months(size) => months / size,
    })
}
