//! The proleptic Gregorian calendar.
//!
//! A date or timestamp of any unit is computed with as nanoseconds since 1970 in an `i128`, which
//! holds them all exactly. Years count astronomically: the year 0 is 1 BC.

pub(super) const MICROSECOND: i64 = 1_000;
pub(super) const MILLISECOND: i64 = 1_000_000;
pub(super) const SECOND: i64 = 1_000_000_000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;

/// Arrow cannot show a date that is much further from the year 0.
pub(super) const MAX_YEAR: i64 = 250_000;
/// The Julian day of 1970-01-01.
pub(super) const JULIAN_EPOCH: i64 = 2_440_588;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

const DAYS_IN_400_YEARS: i64 = 146_097;
/// From 0000-03-01. With years that begin in March, the leap day comes last.
const DAYS_BEFORE_1970: i64 = 719_468;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Date {
    pub(super) year: i64,
    pub(super) month: i64,
    pub(super) day: i64,
}

impl Date {
    /// `None` if there is no such day.
    pub(super) fn new(year: i64, month: i64, day: i64) -> Option<Self> {
        let exists = (-MAX_YEAR..=MAX_YEAR).contains(&year)
            && (1..=12).contains(&month)
            && (1..=days_in_month(year, month)).contains(&day);
        exists.then_some(Self { year, month, day })
    }

    #[inline]
    pub(super) fn from_days(days: i64) -> Self {
        let days = days + DAYS_BEFORE_1970;
        let era = days.div_euclid(DAYS_IN_400_YEARS);
        let of_era = days.rem_euclid(DAYS_IN_400_YEARS) as u32;
        let years = (of_era - of_era / 1460 + of_era / 36_524 - of_era / 146_096) / 365;
        let of_year = of_era - (365 * years + years / 4 - years / 100);
        let from_march = (5 * of_year + 2) / 153;
        Self {
            year: era * 400 + i64::from(years) + i64::from(from_march >= 10),
            month: i64::from((from_march + 2) % 12 + 1),
            day: i64::from(of_year - (153 * from_march + 2) / 5 + 1),
        }
    }

    pub(super) fn days(self) -> i64 {
        first_of_month(self.year, self.month) + self.day - 1
    }
}

pub(super) fn first_of_month(year: i64, month: i64) -> i64 {
    let year = year - i64::from(month <= 2);
    let years = year.rem_euclid(400);
    let of_era = years * 365 + years / 4 - years / 100 + (153 * ((month + 9) % 12) + 2) / 5;
    year.div_euclid(400) * DAYS_IN_400_YEARS + of_era - DAYS_BEFORE_1970
}

pub(super) fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Sunday is 0.
pub(super) fn weekday(days: i64) -> i64 {
    (days + 4).rem_euclid(7)
}

pub(super) fn monday_of_week(days: i64) -> i64 {
    days - (days + 3).rem_euclid(7)
}

pub(super) fn day_of_year(days: i64) -> i64 {
    days - first_of_month(Date::from_days(days).year, 1) + 1
}

/// The ISO 8601 year and week, which are those of the week's Thursday.
pub(super) fn iso_week(days: i64) -> (i64, i64) {
    let thursday = monday_of_week(days) + 3;
    (
        Date::from_days(thursday).year,
        (day_of_year(thursday) + 6) / 7,
    )
}

/// A year as SQL numbers it: 1 BC is -1.
pub(super) fn without_year_zero(year: i64) -> i64 {
    year - i64::from(year <= 0)
}

/// Which run of `length` years holds `year`: the 21st century began with 2001.
pub(super) fn ordinal_period(year: i64, length: i64) -> i64 {
    without_year_zero((year - 1).div_euclid(length) + 1)
}

/// The floor of the quotient, and the remainder.
#[inline]
pub(super) fn divide(nanos: i128, unit: i64) -> (i128, i64) {
    // Dividing 128 bits is slow, and the years 1678 to 2261 need only 64.
    match i64::try_from(nanos) {
        Ok(nanos) => (nanos.div_euclid(unit).into(), nanos.rem_euclid(unit)),
        Err(_) => (
            nanos.div_euclid(unit.into()),
            nanos.rem_euclid(unit.into()) as i64,
        ),
    }
}

pub(super) fn divide_up(nanos: i128, unit: i64) -> i128 {
    let (whole, rest) = divide(nanos, unit);
    whole + i128::from(rest > 0)
}

/// The day and the time of day.
#[inline]
pub(super) fn split(nanos: i128) -> (i64, i64) {
    let (days, time) = divide(nanos, DAY);
    (days as i64, time)
}

#[inline]
pub(super) fn midnight(days: i64) -> i128 {
    i128::from(days) * i128::from(DAY)
}

/// The same day of a later month, or that month's last.
pub(super) fn add_months(nanos: i128, months: i64) -> i128 {
    let (days, time) = split(nanos);
    let date = Date::from_days(days);
    let months = date.year * 12 + date.month - 1 + months;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12) + 1);
    let day = date.day.min(days_in_month(year, month));
    midnight(Date { year, month, day }.days()) + i128::from(time)
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, NaiveDate};

    use super::*;

    #[test]
    fn the_calendar_is_chronos() {
        for days in (-900_000..3_000_000).step_by(13) {
            let theirs = NaiveDate::from_num_days_from_ce_opt(days + 719_163).unwrap();
            let days = i64::from(days);
            let ours = Date::new(
                theirs.year().into(),
                theirs.month().into(),
                theirs.day().into(),
            );
            assert_eq!(Some(Date::from_days(days)), ours);
            assert_eq!(Date::from_days(days).days(), days);
            let week = theirs.iso_week();
            assert_eq!(iso_week(days), (week.year().into(), week.week().into()));
        }
    }
}
