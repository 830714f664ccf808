//! Names in URLs and in messages.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// As one segment of a path, or one value of a query or a form.
pub(super) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(super) fn query_of(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter();
    let pairs = pairs.map(|(name, value)| format!("{name}={}", escaped(value)));
    pairs.collect::<Vec<_>>().join("&")
}

/// As SQL writes it, so that no two names look the same.
pub(super) fn dotted<'a>(parts: impl IntoIterator<Item = &'a String>) -> String {
    let is_plain = |part: &str| part.chars().all(|c| c.is_alphanumeric() || c == '_');
    let shown = parts.into_iter().map(|part| match is_plain(part) {
        true => part.clone(),
        false => format!("\"{}\"", part.replace('"', "\"\"")),
    });
    shown.collect::<Vec<_>>().join(".")
}

/// `name`, with a number if another open catalog has it. A query tells tables apart by their
/// names, and one URL can show other tables to another token.
pub(super) fn unique(name: &str) -> Arc<str> {
    static TAKEN: Mutex<Vec<Weak<str>>> = Mutex::new(Vec::new());

    let mut taken = TAKEN.lock();
    taken.retain(|other| other.strong_count() > 0);
    let others: Vec<Arc<str>> = taken.iter().filter_map(Weak::upgrade).collect();
    let (mut free, mut number) = (Arc::<str>::from(name), 1);
    while others.contains(&free) {
        number += 1;
        free = format!("{name} ({number})").into();
    }
    taken.push(Arc::downgrade(&free));
    free
}
