//! The instant that a time without an offset stands for in a zone, as `CAST` finds it.

use arrow::array::timezone::Tz;
use chrono::{Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};

/// The zone database lists changes of the clock up to this year.
const LAST_LISTED_YEAR: i32 = 2099;

/// A time that the clocks skip has the offset from before the change, and one that they show
/// twice has the offset from after it.
pub fn local_to_utc(zone: Tz, local: NaiveDateTime) -> Option<NaiveDateTime> {
    let mut listed = local;
    if local.year() > LAST_LISTED_YEAR {
        // The rules go on, so a listed year with the same calendar has the same changes.
        let shape =
            |year| NaiveDate::from_yo_opt(year, 1).map(|day| (day.weekday(), day.leap_year()));
        let mut years = (0..=LAST_LISTED_YEAR).rev();
        listed = local.with_year(years.find(|&year| shape(year) == shape(local.year()))?)?;
    }
    let offset = match zone.offset_from_local_datetime(&listed).latest() {
        Some(offset) => offset,
        None => zone.offset_from_utc_datetime(&listed.checked_sub_signed(TimeDelta::days(1))?),
    };
    local.checked_sub_offset(offset.fix())
}
