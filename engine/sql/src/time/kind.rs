//! SQL's kinds of time, each of which Arrow stores in several ways.

use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};

use super::calendar::{DAY, MICROSECOND, MILLISECOND, SECOND};

pub(super) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
pub(super) const TIME: DataType = DataType::Time64(TimeUnit::Nanosecond);
pub(super) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TimeKind {
    Date,
    /// A timestamp without a zone: what a wall clock shows.
    Plain,
    /// An instant. The zone in its Arrow type only says how it is shown.
    Zoned,
    Time,
    Interval,
    Text,
    Integer,
    Fraction,
    Null,
    Other,
}

impl TimeKind {
    pub(super) fn of(data_type: &DataType) -> Self {
        match value_type(data_type) {
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Timestamp(_, None) => Self::Plain,
            DataType::Timestamp(_, Some(_)) => Self::Zoned,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Interval(_) | DataType::Duration(_) => Self::Interval,
            DataType::Null => Self::Null,
            other if other.is_string() => Self::Text,
            other if other.is_integer() => Self::Integer,
            other if other.is_numeric() => Self::Fraction,
            _ => Self::Other,
        }
    }

    pub(super) fn has_date(self) -> bool {
        matches!(self, Self::Date | Self::Plain | Self::Zoned)
    }

    pub(super) fn is_temporal(self) -> bool {
        self.has_date() || matches!(self, Self::Time | Self::Interval)
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Fraction)
    }
}

pub(super) fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

/// The nanoseconds in one stored unit, for the types that are one integer.
pub(super) fn tick(data_type: &DataType) -> Option<i64> {
    match value_type(data_type) {
        DataType::Date32 => Some(DAY),
        DataType::Date64 => Some(MILLISECOND),
        DataType::Timestamp(unit, _)
        | DataType::Time32(unit)
        | DataType::Time64(unit)
        | DataType::Duration(unit) => Some(match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => MILLISECOND,
            TimeUnit::Microsecond => MICROSECOND,
            TimeUnit::Nanosecond => 1,
        }),
        _ => None,
    }
}

/// The unit of a timestamp that is computed from `source`: microseconds, unless it has more.
pub(super) fn working_unit(source: &DataType) -> TimeUnit {
    match value_type(source) {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => TimeUnit::Nanosecond,
        _ => TimeUnit::Microsecond,
    }
}

/// The type of a timestamp that is computed from the date or timestamp `source`.
pub(super) fn working_type(source: &DataType) -> DataType {
    match value_type(source) {
        DataType::Timestamp(_, zone) => DataType::Timestamp(working_unit(source), zone.clone()),
        _ => TIMESTAMP,
    }
}

pub(super) fn zoned(unit: TimeUnit) -> DataType {
    DataType::Timestamp(unit, Some("UTC".into()))
}

/// Whether the session's zone has a say in values of this type.
pub(super) fn has_instants(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(element) => has_instants(element.data_type()),
        other => TimeKind::of(other) == TimeKind::Zoned,
    }
}

/// Whether Arrow compares values of this type field by field, so that 1 day exceeds 25 hours.
pub(super) fn has_fields(data_type: &DataType) -> bool {
    matches!(
        value_type(data_type),
        DataType::Interval(IntervalUnit::MonthDayNano | IntervalUnit::DayTime)
    )
}
