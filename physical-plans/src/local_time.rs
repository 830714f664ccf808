//! The way between an instant and a zone's wall clock, for the scan and for SQL alike.

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone, Utc};
use datafusion::common::Result;

const DAY: i64 = 86_400;
const START_OF_YEAR_0: i64 = -719_528 * DAY;
/// The zone database lists changes of the clock before this year.
const FIRST_UNLISTED_YEAR: i32 = 2100;
const START_OF_UNLISTED: i64 = 47_482 * DAY;
/// The calendar repeats after 400 years.
const CYCLE: i64 = 146_097 * DAY;

/// How many seconds `zone` is east of Greenwich at `instant`, which counts seconds since 1970.
pub fn offset_at_instant(zone: Tz, instant: i64) -> i64 {
    let near = match instant >= START_OF_UNLISTED {
        true => START_OF_UNLISTED + (instant - START_OF_UNLISTED) % CYCLE,
        false => instant.max(START_OF_YEAR_0),
    };
    let mut utc = DateTime::from_timestamp(near, 0)
        .unwrap_or_default()
        .naive_utc();
    if near >= START_OF_UNLISTED {
        // The rules go on, so a listed year with the same calendar has the same changes.
        let shape =
            |year| NaiveDate::from_yo_opt(year, 1).map(|day| (day.weekday(), day.leap_year()));
        let own = shape(utc.year());
        let twin = (0..FIRST_UNLISTED_YEAR)
            .rev()
            .find(|&year| shape(year) == own);
        utc = twin.and_then(|year| utc.with_year(year)).unwrap_or(utc);
    }
    i64::from(zone.offset_from_utc_datetime(&utc).fix().local_minus_utc())
}

/// The same when the clocks show `local`. A time that they skip has the offset from before the
/// change, and one that they show twice has the offset from after it.
pub fn offset_at_local(zone: Tz, local: i64) -> i64 {
    let offset = |away: i64| offset_at_instant(zone, local.saturating_add(away));
    let (before, after) = (offset(-DAY), offset(DAY));
    match before == after || offset(-after) == after {
        true => after,
        false => before,
    }
}

/// The instant at which the clocks of `zone` show `local`.
pub fn local_to_utc(zone: Tz, local: NaiveDateTime) -> Option<NaiveDateTime> {
    let east = offset_at_local(zone, local.and_utc().timestamp());
    local.checked_sub_signed(TimeDelta::seconds(east))
}

/// The instant that `text` stands for in `zone`, if it is a time without an offset.
pub(crate) fn with_offset(text: &str, zone: &str) -> Result<Option<String>> {
    let is_in_time = |byte: u8| byte.is_ascii_digit() || matches!(byte, b':' | b'.');
    match string_to_datetime(&Utc, text) {
        Ok(local) if text.bytes().skip(11).all(is_in_time) => {
            let instant = local_to_utc(zone.parse()?, local.naive_utc());
            Ok(instant.map(|instant| instant.and_utc().to_rfc3339()))
        }
        _ => Ok(None),
    }
}
