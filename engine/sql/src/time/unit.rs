//! The units of time, by all their names.

use super::calendar::{HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unit {
    Nanosecond,
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
}

/// A unit in terms of one field of an interval.
pub(super) enum Size {
    Nanos(i64),
    Days(i64),
    Months(i64),
}

impl Unit {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "nanosecond" | "nanoseconds" | "ns" | "nsec" | "nsecs" => Self::Nanosecond,
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" | "usecond" | "useconds" => {
                Self::Microsecond
            }
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" | "msecond" | "mseconds" => {
                Self::Millisecond
            }
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Second,
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Minute,
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Hour,
            "day" | "days" | "d" => Self::Day,
            "week" | "weeks" | "w" => Self::Week,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "quarter" | "quarters" | "qtr" => Self::Quarter,
            "year" | "years" | "y" | "yr" | "yrs" => Self::Year,
            "decade" | "decades" | "dec" | "decs" => Self::Decade,
            "century" | "centuries" | "c" | "cent" => Self::Century,
            "millennium" | "millennia" | "millenniums" | "mil" | "mils" => Self::Millennium,
            _ => return None,
        })
    }

    #[inline]
    pub(super) fn size(self) -> Size {
        match self {
            Self::Nanosecond => Size::Nanos(1),
            Self::Microsecond => Size::Nanos(MICROSECOND),
            Self::Millisecond => Size::Nanos(MILLISECOND),
            Self::Second => Size::Nanos(SECOND),
            Self::Minute => Size::Nanos(MINUTE),
            Self::Hour => Size::Nanos(HOUR),
            Self::Day => Size::Days(1),
            Self::Week => Size::Days(7),
            Self::Month => Size::Months(1),
            Self::Quarter => Size::Months(3),
            Self::Year => Size::Months(12),
            Self::Decade => Size::Months(120),
            Self::Century => Size::Months(1200),
            Self::Millennium => Size::Months(12_000),
        }
    }
}
