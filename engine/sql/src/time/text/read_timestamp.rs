//! Reads dates, times and timestamps.

use datafusion::common::{Result, exec_datafusion_err};

use super::scanner::Scanner;
use crate::time::calendar::{DAY, Date, HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS, midnight};
use crate::time::kind::TimeKind;
use crate::time::zone::{self, Zone};

/// The nanoseconds of a value of `kind`. Only an instant heeds a zone in the text.
pub(in crate::time) fn read(text: &str, kind: TimeKind, session: Zone) -> Result<i128> {
    let value = TimestampFields::read(text, kind).and_then(|fields| {
        let time = fields.time_of_day()?;
        if kind == TimeKind::Time {
            let is_valid = fields.time.is_some() && (fields.count == 0 || fields.date().is_some());
            return is_valid.then_some(time);
        }
        let day = midnight(fields.date()?.days());
        Some(match kind {
            TimeKind::Date => day,
            TimeKind::Zoned => fields.zone.unwrap_or(session).instant(day + time),
            _ => day + time,
        })
    });
    value.ok_or_else(|| {
        let name = match kind {
            TimeKind::Date => "date",
            TimeKind::Time => "time",
            _ => "timestamp",
        };
        exec_datafusion_err!("invalid input for type {name}: \"{text}\"")
    })
}

#[derive(Default)]
struct TimestampFields<'a> {
    /// The date's numbers as they come.
    numbers: [&'a str; 3],
    count: usize,
    named_month: Option<i64>,
    time: Option<i128>,
    is_afternoon: Option<bool>,
    is_bc: bool,
    zone: Option<Zone>,
}

impl<'a> TimestampFields<'a> {
    fn read(text: &'a str, kind: TimeKind) -> Option<Self> {
        let mut fields = Self::default();
        let mut text = Scanner { rest: text };
        while let Some(next) = text.peek() {
            let is_dated = fields.count + usize::from(fields.named_month.is_some()) == 3;
            match next {
                '0'..='9' => fields.number(&mut text, is_dated, kind)?,
                '+' | '-' if is_dated || fields.time.is_some() => {
                    let offset =
                        text.take(10, |letter| matches!(letter, '+' | '-' | ':' | '0'..='9'));
                    once(&mut fields.zone, Zone::Fixed(zone::offset(offset)?))?;
                }
                '-' | '/' | '.'
                    if !is_dated && (fields.count > 0 || fields.named_month.is_some()) =>
                {
                    text.rest = &text.rest[1..];
                }
                _ if next.is_ascii_alphabetic() => fields.word(&mut text)?,
                _ if next.is_whitespace() || next == ',' => {
                    text.rest = &text.rest[next.len_utf8()..]
                }
                _ => return None,
            }
        }
        Some(fields)
    }

    fn number(&mut self, text: &mut Scanner<'a>, is_dated: bool, kind: TimeKind) -> Option<()> {
        let digits = text.digits();
        let is_first = self.count == 0 && self.named_month.is_none();
        let is_joined = !matches!(text.peek(), Some('-' | '/'));
        match digits.len() {
            _ if text.peek() == Some(':') => {
                once(&mut self.time, text.clock(digits.parse().ok()?, false)?)?
            }
            4 | 6 if is_dated || (is_first && is_joined && kind == TimeKind::Time) => {
                let field = |at| {
                    digits
                        .get(at..at + 2)
                        .map_or(Some(0), |two: &str| two.parse().ok())
                };
                let (hours, minutes, seconds): (i64, i64, i64) = (field(0)?, field(2)?, field(4)?);
                (minutes < 60 && seconds <= 60).then_some(())?;
                let time = hours * HOUR + minutes * MINUTE + seconds * SECOND + text.nanoseconds();
                once(&mut self.time, time.into())?;
            }
            length @ (6 | 8) if is_first && is_joined => {
                let (year, rest) = digits.split_at(length - 4);
                // A year of two digits comes last.
                self.numbers = if length == 8 {
                    [year, &rest[..2], &rest[2..]]
                } else {
                    [&rest[..2], &rest[2..], year]
                };
                self.count = 3;
            }
            _ if is_dated => return None,
            _ => {
                *self.numbers.get_mut(self.count)? = digits;
                self.count += 1;
            }
        }
        Some(())
    }

    fn word(&mut self, text: &mut Scanner<'a>) -> Option<()> {
        let start = *text;
        let word = text.word();
        let is = |name: &str| word.eq_ignore_ascii_case(name);
        let abbreviates = |name: &&str| is(name) || is(&name[..3]);
        if is("t") && text.peek().is_some_and(|next| next.is_ascii_digit()) {
            return Some(());
        }
        if let Some(month) = MONTHS
            .iter()
            .position(abbreviates)
            .or(is("sept").then_some(8))
        {
            once(&mut self.named_month, month as i64 + 1)?;
        } else if is("am") || is("pm") {
            once(&mut self.is_afternoon, is("pm"))?;
        } else if is("bc") {
            self.is_bc = true;
        } else if is("epoch") && self.count == 0 {
            (self.numbers, self.count, self.zone) = (["1970", "1", "1"], 3, Some(Zone::UTC));
        } else if !is("ad") && !WEEKDAYS.iter().any(abbreviates) {
            *text = start;
            let name = text.take(usize::MAX, |letter| !letter.is_whitespace());
            once(&mut self.zone, Zone::of_word(name)?)?;
        }
        Some(())
    }

    /// Year, month and day if a long year comes first, and else month, day and year.
    fn date(&self) -> Option<Date> {
        let [first, second, third] = self.numbers;
        let (year, month, day) = match (self.named_month, self.count) {
            (Some(month), 2) if first.len() > 2 => (first, month, second),
            (Some(month), 2) => (second, month, first),
            (None, 3) if first.len() > 2 => (first, second.parse().ok()?, third),
            (None, 3) => (third, first.parse().ok()?, second),
            _ => return None,
        };
        let year = match (year.parse::<i64>().ok()?, year.len()) {
            (year @ 1.., _) if self.is_bc => 1 - year,
            (year, ..=2) => year + if year < 70 { 2000 } else { 1900 },
            (0, _) => return None,
            (year, _) => year,
        };
        Date::new(year, month, day.parse().ok()?)
    }

    fn time_of_day(&self) -> Option<i128> {
        let (time, hour) = (self.time.unwrap_or(0), i128::from(HOUR));
        match self.is_afternoon {
            Some(is_afternoon) => (time < 13 * hour)
                .then(|| time % (12 * hour) + i128::from(is_afternoon) * 12 * hour),
            None => (time <= DAY.into()).then_some(time),
        }
    }
}

fn once<T>(field: &mut Option<T>, value: T) -> Option<()> {
    field.replace(value).is_none().then_some(())
}
