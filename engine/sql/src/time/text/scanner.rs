//! Takes text apart from the front.

use crate::time::calendar::{HOUR, MINUTE, SECOND};

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    pub(super) rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub(super) fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub(super) fn take(&mut self, most: usize, wanted: impl Fn(char) -> bool) -> &'a str {
        let letters = self
            .rest
            .chars()
            .take(most)
            .take_while(|&letter| wanted(letter));
        let (taken, rest) = self.rest.split_at(letters.map(char::len_utf8).sum());
        self.rest = rest;
        taken
    }

    pub(super) fn digits(&mut self) -> &'a str {
        self.take(usize::MAX, |letter| letter.is_ascii_digit())
    }

    pub(super) fn word(&mut self) -> &'a str {
        self.take(usize::MAX, |letter| letter.is_ascii_alphabetic())
    }

    pub(super) fn skip_spaces(&mut self) -> usize {
        self.take(usize::MAX, char::is_whitespace).len()
    }

    /// Takes `prefix`, in any letter case.
    pub(super) fn eat(&mut self, prefix: &str) -> bool {
        match self.rest.split_at_checked(prefix.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(prefix) => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    /// Takes a sign if there is one, and gives it as a factor.
    pub(super) fn sign(&mut self) -> i64 {
        if self.take(1, |letter| matches!(letter, '+' | '-')) == "-" {
            -1
        } else {
            1
        }
    }

    /// Takes `.25` if it is there, as the nanoseconds of a second.
    pub(super) fn nanoseconds(&mut self) -> i64 {
        if !self.eat(".") {
            return 0;
        }
        let digits = self
            .digits()
            .bytes()
            .chain(std::iter::repeat(b'0'))
            .take(10);
        (digits.fold(0, |tenths, digit| tenths * 10 + i64::from(digit - b'0')) + 5) / 10
    }

    /// Takes the `:05` or `:05:06.7` that follows `first`. As in PostgreSQL, `4:05.6` has no hours.
    pub(super) fn clock(&mut self, first: i64, starts_with_minutes: bool) -> Option<i128> {
        self.eat(":").then_some(())?;
        let second: i64 = self.digits().parse().ok()?;
        let (hours, minutes, seconds) = if self.eat(":") {
            (first, second, self.digits().parse().ok()?)
        } else if starts_with_minutes || self.peek() == Some('.') {
            (0, first, second)
        } else {
            (first, second, 0)
        };
        if minutes > 59 || seconds > 60 {
            return None;
        }
        let rest = minutes * MINUTE + seconds * SECOND + self.nanoseconds();
        Some(i128::from(hours) * i128::from(HOUR) + i128::from(rest))
    }
}
