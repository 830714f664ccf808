//! Results in a form that both engines' types reduce to, and when two are the same.

use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use nearside::datafusion::arrow::util::display::array_value_to_string;
use nearside::datafusion::common::{Result, ScalarValue};

use super::types::{NEAR, SPAN};

pub(super) const DAY_NANOS: i128 = 86_400_000_000_000;

/// Of a float, and of a decimal quotient beyond its own last digit.
const RELATIVE_ERROR: f64 = 1e-12;
/// What a variance may lose by cancellation.
const ABSOLUTE_ERROR: f64 = 1e-9;
/// A decimal quotient or average must be right to this many places, whatever its type shows.
const MIN_PLACES: usize = 4;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum SqlValue {
    Null,
    Bool(bool),
    /// An integer or a decimal, with all the places of its scale.
    Exact(String),
    Float(f64),
    Text(String),
    /// Days since 1970.
    Date(i32),
    Timestamp {
        nanos: i128,
        is_zoned: bool,
    },
    Interval {
        months: i32,
        days: i32,
        nanos: i128,
    },
    /// Equal to nothing that PostgreSQL gives.
    Other(String),
}

pub(super) type Row = Vec<SqlValue>;

pub(super) fn rows_of(batches: &[RecordBatch]) -> Result<Vec<Row>> {
    let rows = batches.iter().flat_map(|batch| {
        (0..batch.num_rows()).map(|row| {
            let columns = batch.columns().iter();
            columns
                .map(|column| SqlValue::of(ScalarValue::try_from_array(column, row)?))
                .collect()
        })
    });
    rows.collect()
}

impl SqlValue {
    fn of(value: ScalarValue) -> Result<Self> {
        use ScalarValue as S;
        let text = || array_value_to_string(&value.to_array()?, 0);
        let nanos = |unit: TimeUnit| -> Result<i128> {
            let factor = match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1_000,
                TimeUnit::Nanosecond => 1,
            };
            Ok(i128::from(i64::try_from(value.cast_to(&DataType::Int64)?)?) * factor)
        };
        Ok(match (&value, value.data_type()) {
            _ if value.is_null() => Self::Null,
            (S::Dictionary(_, value), _) => Self::of(*value.clone())?,
            (S::Boolean(Some(value)), _) => Self::Bool(*value),
            (S::Float32(Some(value)), _) => Self::Float((*value).into()),
            (S::Float64(Some(value)), _) => Self::Float(*value),
            (S::Date32(Some(days)), _) => Self::Date(*days),
            (S::IntervalMonthDayNano(Some(interval)), _) => Self::Interval {
                months: interval.months,
                days: interval.days,
                nanos: interval.nanoseconds.into(),
            },
            (_, DataType::Interval(_)) => {
                Self::of(value.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano))?)?
            }
            (_, DataType::Duration(unit)) => Self::Interval {
                months: 0,
                days: 0,
                nanos: nanos(unit)?,
            },
            (_, DataType::Timestamp(unit, zone)) => Self::Timestamp {
                nanos: nanos(unit)?,
                is_zoned: zone.is_some(),
            },
            (_, of) if of.is_numeric() => Self::Exact(text()?),
            (_, of) if of.is_string() => Self::Text(text()?),
            (_, of) => Self::Other(format!("{value} of type {of}")),
        })
    }

    /// For printing as a `.slt` file does.
    pub(super) fn to_scalar(&self, zone: Option<&str>) -> ScalarValue {
        match self {
            Self::Null => ScalarValue::Null,
            Self::Bool(value) => (*value).into(),
            Self::Exact(text) | Self::Text(text) | Self::Other(text) => text.as_str().into(),
            Self::Float(value) => (*value).into(),
            Self::Date(days) => ScalarValue::Date32(Some(*days)),
            Self::Timestamp { nanos, is_zoned } => ScalarValue::TimestampMicrosecond(
                i64::try_from(nanos / 1000).ok(),
                is_zoned.then(|| zone.unwrap_or("UTC").into()),
            ),
            Self::Interval {
                months,
                days,
                nanos,
            } => match i64::try_from(*nanos) {
                Ok(nanos) => ScalarValue::new_interval_mdn(*months, *days, nanos),
                Err(_) => format!("{self:?}").into(),
            },
        }
    }

    fn number(&self) -> Option<f64> {
        match self {
            Self::Exact(text) => text.parse().ok(),
            Self::Float(value) => Some(*value),
            _ => None,
        }
    }

    /// The length by which PostgreSQL compares intervals.
    fn span(&self) -> Option<i128> {
        let Self::Interval {
            months,
            days,
            nanos,
        } = *self
        else {
            return None;
        };
        Some((i128::from(months) * 30 + i128::from(days)) * DAY_NANOS + nanos)
    }

    /// Whether `actual` is this value, for a column of that name.
    fn is_met_by(&self, actual: &Self, column: &str) -> bool {
        use SqlValue::{Exact, Float};
        if self == actual {
            return true;
        }
        if column.starts_with(SPAN) {
            return self.span().is_some() && self.span() == actual.span();
        }
        let Some((expected, found)) = self.number().zip(actual.number()) else {
            return false;
        };
        let is_within = |margin: f64| {
            let error = (expected - found).abs();
            expected == found
                || (expected.is_nan() && found.is_nan())
                || (error.is_finite() && error <= margin + RELATIVE_ERROR * expected.abs())
        };
        match (self, actual) {
            // Half of the last place: it has been rounded, not cut.
            (_, Exact(text)) if column.starts_with(NEAR) => {
                let places = text.split_once('.').map_or(0, |(_, places)| places.len());
                is_within(0.5 / 10_f64.powi(places.max(MIN_PLACES) as i32) + ABSOLUTE_ERROR)
            }
            _ if column.starts_with(NEAR) => is_within(ABSOLUTE_ERROR),
            (Exact(expected), Exact(found)) => trimmed(expected) == trimmed(found),
            (Exact(exact), Float(float)) => trimmed(exact) == trimmed(&float.to_string()),
            _ => is_within(0.0),
        }
    }
}

/// Without the zeros that end a fraction.
fn trimmed(number: &str) -> &str {
    match number.contains('.') {
        true => number.trim_end_matches('0').trim_end_matches('.'),
        false if number == "-0" => "0",
        false => number,
    }
}

/// Rows, and what decides whether others are the same.
#[derive(Debug, Clone)]
pub(super) struct Expected {
    pub(super) columns: Vec<String>,
    pub(super) rows: Vec<Row>,
}

impl Expected {
    pub(super) fn is_met_by(&self, actual: &[Row], is_ordered: bool) -> bool {
        let is_same = |expected: &Row, actual: &Row| {
            let mut values = expected.iter().zip(actual).zip(&self.columns);
            expected.len() == actual.len()
                && values.all(|((expected, actual), column)| expected.is_met_by(actual, column))
        };
        if self.rows.len() != actual.len() {
            return false;
        }
        if is_ordered {
            return self.rows.iter().zip(actual).all(|(a, b)| is_same(a, b));
        }
        let fits = |row: usize, found: usize| is_same(&self.rows[row], &actual[found]);
        let mut partners = vec![None; actual.len()];
        (0..actual.len()).all(|row| pair(row, &fits, &mut partners, &mut vec![false; actual.len()]))
    }
}

/// Gives an expected row a found one of its own. Within a tolerance a row may fit several, so an
/// earlier row may have to take another.
fn pair(
    row: usize,
    fits: &impl Fn(usize, usize) -> bool,
    partners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    let free = (0..partners.len()).find(|&found| partners[found].is_none() && fits(row, found));
    let found = free.or_else(|| {
        (0..partners.len()).find(|&found| {
            fits(row, found)
                && !std::mem::replace(&mut tried[found], true)
                && partners[found].is_some_and(|other| pair(other, fits, partners, tried))
        })
    });
    found.map(|found| partners[found] = Some(row)).is_some()
}

#[cfg(test)]
mod tests {
    use super::SqlValue::{Float, Interval, Null, Timestamp};
    use super::*;

    fn exact(text: &str) -> SqlValue {
        SqlValue::Exact(text.to_owned())
    }

    #[test]
    fn only_floats_and_quotients_have_a_tolerance() {
        let (third, big) = ("0.66666666666666666667", "9007199254740993");
        let days = |days, nanos| Interval {
            months: 0,
            days,
            nanos,
        };
        let moment = |is_zoned| Timestamp { nanos: 0, is_zoned };
        for (column, expected, actual, is_met) in [
            ("c", exact("1.50"), exact("1.5"), true),
            ("c", exact("100"), exact("1"), false),
            ("c", exact(big), exact("9007199254740992"), false),
            ("c", exact(big), Float(9007199254740993.0), false),
            ("c", exact("0.3"), Float(0.1 + 0.2), false),
            ("c", exact(third), exact("0.666667"), false),
            ("near", exact(third), exact("0.666667"), true),
            ("near", exact(third), exact("0.666666"), false),
            ("near", exact(third), exact("1"), false),
            ("c", Float(f64::NAN), Float(-f64::NAN), true),
            ("c", Float(0.0), Float(-0.0), true),
            ("c", Float(f64::INFINITY), Float(1e308), false),
            ("c", Float(1.0), Float(1.000001), false),
            ("c", Null, exact("0"), false),
            ("c", moment(true), moment(false), false),
            ("c", days(1, 0), days(0, DAY_NANOS), false),
            ("span", days(1, 0), days(0, DAY_NANOS), true),
            ("span", days(1, 0), Null, false),
        ] {
            let found = expected.is_met_by(&actual, column);
            assert_eq!(found, is_met, "{column}: {expected:?}, {actual:?}");
        }
    }

    #[test]
    fn copies_count_and_so_does_an_order() {
        let rows = |values: [&str; 3]| values.map(|value| vec![exact(value)]).to_vec();
        let expected = Expected {
            columns: vec!["c".to_owned()],
            rows: rows(["1", "1", "2"]),
        };
        assert!(expected.is_met_by(&rows(["1", "1", "2"]), true));
        assert!(expected.is_met_by(&rows(["2", "1", "1"]), false));
        assert!(!expected.is_met_by(&rows(["2", "1", "1"]), true));
        assert!(!expected.is_met_by(&rows(["1", "2", "2"]), false));
        assert!(!expected.is_met_by(&expected.rows[..2], false));

        let tiny = ["0.0000000030", "0.0000000037", "0.0000000023"];
        let near = Expected {
            columns: vec!["near".to_owned()],
            rows: rows(tiny),
        };
        assert!(near.is_met_by(&rows([tiny[2], tiny[1], tiny[0]]), false));
    }
}
