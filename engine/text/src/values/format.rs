//! How values are written as text.

use super::dates::DateStyle;
use super::numbers::NumberStyle;

/// How one column writes its numbers and dates.
#[derive(Clone, Debug)]
pub(crate) struct ValueFormat {
    pub(crate) numbers: NumberStyle,
    pub(crate) dates: DateStyle,
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case("true");
    (is_true || text.eq_ignore_ascii_case("false")).then_some(is_true)
}

/// `str::trim`, but quick where there is nothing to trim.
#[inline]
pub(crate) fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => text.trim(),
    }
}
