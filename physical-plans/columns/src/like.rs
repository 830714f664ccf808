//! `LIKE '%a%b%'` over strings that lie end to end.

use memchr::memmem::Finder;

use crate::{Selection, Text};

/// A pattern of literal pieces with `%` before, between and after them.
#[derive(Debug)]
pub struct LikePattern {
    first: Finder<'static>,
    later: Vec<Finder<'static>>,
}

impl LikePattern {
    /// `None` for a pattern of any other shape.
    pub fn parse(pattern: &str) -> Option<Self> {
        let inner = pattern.strip_prefix('%')?.strip_suffix('%')?;
        if inner.contains(['_', '\\']) {
            return None;
        }
        let pieces = inner.split('%').filter(|piece| !piece.is_empty());
        let mut finders = pieces.map(|piece| Finder::new(piece).into_owned());
        Some(Self {
            first: finders.next()?,
            later: finders.collect(),
        })
    }

    fn matches(&self, value: &[u8]) -> bool {
        std::iter::once(&self.first)
            .chain(&self.later)
            .try_fold(value, |rest, piece| {
                Some(&rest[piece.find(rest)? + piece.needle().len()..])
            })
            .is_some()
    }

    /// Keeps the rows that match, or if `negated` those that do not. NULL does neither.
    pub fn retain(&self, selection: &mut Selection, text: &Text, negated: bool) {
        let nulls = text.nulls.as_ref();
        if selection.len() * 4 < text.len() {
            return selection
                .retain_valid(nulls, false, |row| self.matches(text.value(row)) != negated);
        }
        // One search runs over all the strings; only rows that it stops in are looked at.
        let mut matched = vec![false; text.len()];
        let mut row = 0;
        while row < text.len() {
            let start = text.offsets[row] as usize;
            let Some(found) = self.first.find(&text.data[start..]) else {
                break;
            };
            while text.offsets[row + 1] as usize <= start + found {
                row += 1;
            }
            matched[row] = self.matches(text.value(row));
            row += 1;
        }
        selection.retain_valid(nulls, false, |row| matched[row] != negated);
    }
}
