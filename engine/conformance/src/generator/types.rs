//! The types of generated expressions, and their values.
//!
//! Beside SQL's own there are types that say what may be done with a value, so that every query
//! has one right answer.

use super::random::Random;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SqlType {
    Bool,
    Int,
    Decimal,
    /// An integer or a decimal, and engines may differ in which. It is never divided.
    Number,
    Real,
    Double,
    /// A double whose sums do not depend on their order: a small multiple of 1/4, NaN or infinite.
    Quarter,
    /// A number whose last digits are the engine's to choose. It is only ever a result.
    Near,
    Text,
    Date,
    Timestamp,
    Zoned,
    Interval,
    /// Any one of several equal intervals, such as `1 day` and `24 hours`. It is only compared.
    Span,
}

impl SqlType {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "bool" => Self::Bool,
            "int" => Self::Int,
            "decimal" => Self::Decimal,
            "number" => Self::Number,
            "real" => Self::Real,
            "double" => Self::Double,
            "quarter" => Self::Quarter,
            "text" => Self::Text,
            "date" => Self::Date,
            "timestamp" => Self::Timestamp,
            "zoned" => Self::Zoned,
            "interval" => Self::Interval,
            "span" => Self::Span,
            _ => return None,
        })
    }

    /// Whether a value of `other` will do for one of this type.
    pub(super) fn admits(self, other: Self) -> bool {
        use SqlType::*;
        self == other
            || matches!(
                (self, other),
                (Number, Int | Decimal) | (Double, Quarter) | (Span, Interval)
            )
    }

    /// The type once a group, a sort or a set operation has chosen among equal values.
    pub(super) fn among_equals(self) -> Self {
        match self {
            Self::Interval => Self::Span,
            other => other,
        }
    }

    /// Other types that it can be compared with.
    pub(super) fn relatives(self) -> &'static [Self] {
        use SqlType::*;
        match self {
            Int | Decimal | Number | Real | Double | Quarter => &[Int, Decimal, Number, Double],
            Date | Timestamp | Zoned => &[Date, Timestamp, Zoned],
            Interval | Span => &[Span],
            Bool => &[Bool],
            Text => &[Text],
            Near => &[],
        }
    }

    /// The start of a result column's name, which tells how its values are compared.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Near => NEAR,
            Self::Span => SPAN,
            _ => "c",
        }
    }

    pub(super) fn null(self) -> String {
        format!("CAST(NULL AS {})", self.sql())
    }

    fn sql(self) -> &'static str {
        match self {
            Self::Bool => "BOOLEAN",
            Self::Int | Self::Number => "INT",
            Self::Decimal => "DECIMAL(10, 2)",
            Self::Real => "REAL",
            Self::Double | Self::Quarter | Self::Near => "DOUBLE PRECISION",
            Self::Text => "TEXT",
            Self::Date => "DATE",
            Self::Timestamp => "TIMESTAMP",
            Self::Zoned => "TIMESTAMPTZ",
            Self::Interval | Self::Span => "INTERVAL",
        }
    }

    /// The constant that `value` spells.
    pub(super) fn literal(self, value: &str) -> String {
        match self {
            Self::Bool | Self::Int | Self::Number | Self::Decimal => value.to_owned(),
            Self::Text => format!("'{value}'"),
            Self::Real | Self::Double | Self::Quarter | Self::Near => {
                format!("CAST('{value}' AS {})", self.sql())
            }
            _ => format!("{} '{value}'", self.sql()),
        }
    }

    pub(super) fn simplest(self) -> String {
        self.literal(self.common()[0])
    }

    /// Few enough that values meet.
    #[rustfmt::skip]
    pub(super) fn common(self) -> &'static [&'static str] {
        match self {
            Self::Bool => &["true", "false"],
            Self::Int | Self::Number => &["1", "0", "1", "2", "2", "3", "4", "-1", "-3", "10"],
            Self::Decimal => &["1.0", "0.0", "0.1", "0.2", "0.3", "2.5", "-2.5", "1.50", "2.00", "0.05", "-0.75", "99.99"],
            Self::Real => &["1", "0", "-0", "0.1", "2.5", "-1.5", "NaN", "Infinity"],
            Self::Double | Self::Near => &["1", "0", "-0", "0.1", "0.3", "2", "2.5", "-1.5", "0.5", "NaN", "Infinity", "-Infinity"],
            Self::Quarter => &["1", "0", "-0", "0.25", "2", "2.5", "-1.5", "3", "100", "NaN", "Infinity", "-Infinity"],
            Self::Text => &["a", "", "a", "b", "ab", "Ab", "abc", " a ", "a%", "b_c", "12", "a,b", "日本", "a text of more than twelve bytes"],
            Self::Date => &["2024-01-31", "2024-02-29", "2024-03-10", "2024-03-11", "2023-12-31", "2024-11-03", "2021-01-03", "1969-12-31"],
            // Around the changes of the clocks in Chicago and Berlin.
            Self::Timestamp => &[
                "2024-01-31 00:00:00", "2024-02-29 23:59:59.5", "2024-03-10 00:00:00", "2024-03-10 02:30:00",
                "2024-03-09 12:00:00", "2024-03-31 02:30:00", "2024-11-03 01:30:00", "2023-12-31 18:45:10.25",
                "1969-12-31 23:59:59.75",
            ],
            Self::Zoned => &[
                "2024-01-31 00:00:00+00", "2024-01-31 09:00:00+09", "2024-03-10 03:30:00+00", "2024-03-10 00:00:00-06",
                "2024-03-09 12:00:00-06", "2024-11-03 01:30:00-05", "2024-11-03 01:30:00-06", "2024-10-27 00:30:00.5+00",
                "2023-12-31 23:30:00+05:30", "1969-12-31 23:59:59.75+00",
            ],
            Self::Interval | Self::Span => &[
                "1 day", "24 hours", "1 month", "30 days", "0 seconds", "90 minutes", "12 hours", "-1 day",
                "1 year 2 months", "2 days 3 hours", "1.5 seconds", "1 month -1 day", "-36 hours",
            ],
        }
    }

    #[rustfmt::skip]
    fn extreme(self) -> &'static [&'static str] {
        match self {
            Self::Int | Self::Number => &[
                "32767", "32768", "2147483647", "-2147483648", "4294967296", "9007199254740993",
                "9223372036854775807", "-9223372036854775807",
            ],
            Self::Decimal => &["99999999.99", "0.005", "0.0000001", "9223372036854775808.5", "-12345678901234567.891"],
            Self::Double => &["1e308", "-1e308", "1e-300", "9007199254740992", "9223372036854775808"],
            Self::Date => &["9999-12-31", "1582-10-10", "2262-04-12"],
            Self::Timestamp => &["9999-12-31 23:59:59", "1600-01-01 00:00:00", "2024-03-10 00:00:00.000001"],
            Self::Zoned => &["9999-12-30 00:00:00+00", "1600-01-01 00:00:00+00"],
            Self::Interval | Self::Span => &["400 years", "100000 hours", "-100000 days"],
            other => other.common(),
        }
    }

    pub(super) fn value(self, random: &Random) -> &'static str {
        match random.percent(4) {
            true => random.pick(self.extreme()),
            false => random.pick(self.common()),
        }
    }
}

pub(super) const NEAR: &str = "near";
pub(super) const SPAN: &str = "span";

pub(super) const ZONES: [&str; 5] = [
    "UTC",
    "America/Chicago",
    "Europe/Berlin",
    "Asia/Tokyo",
    "Asia/Kolkata",
];
