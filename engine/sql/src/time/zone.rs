//! Time zones, and the way between an instant and a wall clock.

use datafusion::arrow::array::timezone::Tz;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use nearside_physical_plans::{offset_at_instant, offset_at_local};

use super::calendar::{self, DAY, HOUR, MINUTE, SECOND, midnight};

/// Each stands for one offset, in minutes east, all year.
const ABBREVIATIONS: [(&str, i64); 27] = [
    ("Z", 0),
    ("WET", 0),
    ("BST", 60),
    ("CET", 60),
    ("MET", 60),
    ("CEST", 120),
    ("EET", 120),
    ("EEST", 180),
    ("MSK", 180),
    ("HKT", 480),
    ("JST", 540),
    ("KST", 540),
    ("AEST", 600),
    ("AEDT", 660),
    ("NZST", 720),
    ("NZDT", 780),
    ("EDT", -240),
    ("EST", -300),
    ("CDT", -300),
    ("CST", -360),
    ("MDT", -360),
    ("MST", -420),
    ("PDT", -420),
    ("PST", -480),
    ("AKDT", -480),
    ("AKST", -540),
    ("HST", -600),
];

#[derive(Debug, Clone, Copy)]
pub(super) enum Zone {
    /// Nanoseconds east of Greenwich.
    Fixed(i64),
    Named(Tz),
}

impl Zone {
    pub(super) const UTC: Self = Self::Fixed(0);

    pub(super) fn of_session(config: &ConfigOptions) -> Result<Self> {
        config
            .execution
            .time_zone
            .as_deref()
            .map_or(Ok(Self::UTC), Self::of_setting)
    }

    /// As `SET TIME ZONE` reads it: a bare offset counts east.
    pub(super) fn of_setting(name: &str) -> Result<Self> {
        let hours = name.parse::<f64>().ok().filter(|hours| hours.abs() < 16.0);
        let east = hours.map(|hours| (hours * 60.0).round() as i64 * MINUTE);
        let fixed = east
            .or_else(|| offset(name))
            .filter(|east| east % MINUTE == 0);
        let zone = fixed.map(Self::Fixed).or_else(|| Self::named(name));
        zone.ok_or_else(|| plan_datafusion_err!("time zone \"{name}\" is not recognized"))
    }

    /// As `AT TIME ZONE` reads it.
    pub(super) fn of_argument(name: &str) -> Result<Self> {
        match offset(name) {
            Some(0) => Ok(Self::UTC),
            Some(_) => plan_err!(
                "time zone \"{name}\" is not supported, since PostgreSQL counts it west and the \
                 SQL standard east: name the zone, or write INTERVAL '{name}' to count east"
            ),
            None => Self::of_word(name)
                .ok_or_else(|| plan_datafusion_err!("time zone \"{name}\" is not recognized")),
        }
    }

    /// An abbreviation or a name.
    pub(super) fn of_word(name: &str) -> Option<Self> {
        let short = ABBREVIATIONS
            .iter()
            .find(|(short, _)| short.eq_ignore_ascii_case(name));
        short
            .map(|(_, minutes)| Self::Fixed(minutes * MINUTE))
            .or_else(|| Self::named(name))
    }

    fn named(name: &str) -> Option<Self> {
        if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return None;
        }
        let upper = name.to_ascii_uppercase();
        let word = upper.strip_prefix("ETC/").unwrap_or(&upper);
        if let Some(rest) = word
            .strip_prefix("UTC")
            .or_else(|| word.strip_prefix("GMT"))
        {
            // POSIX counts west: UTC+3 is three hours behind.
            let west = if rest.is_empty() { 0 } else { offset(rest)? };
            return Some(Self::Fixed(-west));
        }
        let zone = name.parse().or_else(|_| capitalized(name).parse());
        zone.or_else(|_| upper.parse()).ok().map(Self::Named)
    }

    /// The name by which Arrow knows a session's zone.
    pub(super) fn name(self) -> String {
        match self {
            Self::Fixed(0) => "UTC".to_owned(),
            Self::Fixed(east) => {
                let sign = if east < 0 { '-' } else { '+' };
                format!(
                    "{sign}{:02}:{:02}",
                    east.abs() / HOUR,
                    east.abs() % HOUR / MINUTE
                )
            }
            Self::Named(zone) => zone.to_string(),
        }
    }

    /// Nanoseconds east of Greenwich at `instant`.
    #[inline]
    pub(super) fn offset(self, instant: i128) -> i64 {
        match self {
            Self::Fixed(east) => east,
            Self::Named(zone) => offset_at_instant(zone, seconds(instant)) * SECOND,
        }
    }

    /// The offset, if the clocks do not change within two days of `moment`.
    pub(super) fn steady_offset(self, moment: i128) -> Option<i64> {
        let offset = self.offset(moment);
        let steady = [-2, 2].map(|days| self.offset(moment + midnight(days))) == [offset; 2];
        steady.then_some(offset)
    }

    #[inline]
    pub(super) fn local(self, instant: i128) -> i128 {
        instant + i128::from(self.offset(instant))
    }

    /// See [`offset_at_local`] for a time that the clocks skip or show twice.
    #[inline]
    pub(super) fn instant(self, local: i128) -> i128 {
        let east = match self {
            Self::Fixed(east) => east,
            Self::Named(zone) => offset_at_local(zone, seconds(local)) * SECOND,
        };
        local - i128::from(east)
    }

    /// Whether the clocks show `local` exactly once.
    pub(super) fn shows_once(self, local: i128) -> bool {
        let [before, after] = self.readings(local);
        before == after || (self.local(before) == local) != (self.local(after) == local)
    }

    #[inline]
    fn readings(self, local: i128) -> [i128; 2] {
        [-DAY, DAY].map(|away| local - i128::from(self.offset(local + i128::from(away))))
    }
}

fn seconds(nanos: i128) -> i64 {
    let (days, time) = calendar::split(nanos);
    days.saturating_mul(DAY / SECOND)
        .saturating_add(time / SECOND)
}

/// The nanoseconds in `+5`, `-0530`, `+05:30` or `-04:56:02`.
pub(super) fn offset(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['+', '-'])?;
    if !digits
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b':')
    {
        return None;
    }
    let mut fields = digits.split(':').map(|field| field.parse::<i64>().ok());
    let (mut hours, mut minutes) = (fields.next()??, fields.next().unwrap_or(Some(0))?);
    let seconds = fields.next().unwrap_or(Some(0))?;
    if digits.len() > 2 && !digits.contains(':') {
        (hours, minutes) = (hours / 100, hours % 100);
    }
    if hours > 15 || minutes > 59 || seconds > 59 || fields.next().is_some() {
        return None;
    }
    let size = hours * HOUR + minutes * MINUTE + seconds * SECOND;
    Some(if text.starts_with('-') { -size } else { size })
}

fn capitalized(name: &str) -> String {
    let words = name.split_inclusive(|letter: char| !letter.is_ascii_alphabetic());
    let capitalize = |word: &str| {
        let (first, rest) = word.split_at_checked(1).unwrap_or(("", word));
        first.to_ascii_uppercase() + &rest.to_ascii_lowercase()
    };
    words.map(capitalize).collect()
}
