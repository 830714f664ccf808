//! Finds the build rows that have a key.

use std::borrow::Cow;

use arrow::buffer::BooleanBuffer;

use super::keys::JoinKeys;
use super::numbering::{ABSENT, Numbering, PIECE, mixed};
use crate::yield_if_due;

pub(super) struct JoinIndex {
    numbering: Numbering,
    /// The rows that have no NULL key, by their key's number and then in order.
    rows: Vec<u32>,
    /// Whether `rows` counts up from 0, as it does for unique keys that are sorted or hashed.
    is_in_order: bool,
    /// Where each number's rows start, and where the last end. Empty if each has one.
    starts: Vec<u32>,
    /// Several key columns are mixed into one integer, so they are kept to be compared.
    columns: Vec<Vec<i64>>,
}

/// The rows of a batch whose key the index has, ascending, and their keys' numbers.
#[derive(Default)]
pub(super) struct Matches {
    pub(super) rows: Vec<u32>,
    pub(super) numbers: Vec<u32>,
}

/// Rows of both sides whose keys may be equal, in the order of the output.
#[derive(Default)]
pub(super) struct Pairs {
    pub(super) build: Vec<u32>,
    pub(super) probe: Vec<u32>,
}

/// How far [`JoinIndex::pairs`] has come.
#[derive(Default)]
pub(super) struct Cursor {
    found: usize,
    within: usize,
}

impl Cursor {
    pub(super) fn has_passed(&self, found: &Matches) -> bool {
        self.found == found.rows.len()
    }
}

fn combined(columns: &[Vec<i64>]) -> Cow<'_, [i64]> {
    let mut all = Cow::from(&columns[0]);
    for column in &columns[1..] {
        for (all, &key) in all.to_mut().iter_mut().zip(column) {
            *all = mixed(0, *all).wrapping_add(key as u64) as i64;
        }
    }
    all
}

impl JoinIndex {
    /// At most what it takes while it is made, with its keys. Those lie within `span`, if known.
    pub(super) fn bytes_for(rows: usize, columns: usize, span: Option<u64>) -> usize {
        // The keys and one copy, and the two lists.
        let per_row = (columns + 1) * size_of::<i64>() + 2 * size_of::<u32>();
        rows * per_row + Numbering::bytes_for(rows, span)
    }

    pub(super) fn size(&self) -> usize {
        let keys: usize = self.columns.iter().map(Vec::len).sum();
        let lists = self.rows.len() + self.starts.len();
        self.numbering.size() + keys * size_of::<i64>() + lists * size_of::<u32>()
    }

    /// `reserve` is asked for more than [`Self::bytes_for`], which makes the index faster.
    pub(super) async fn new(keys: JoinKeys, reserve: impl Fn(usize) -> bool) -> Self {
        let mut all = combined(&keys.columns);
        let keyed: Option<Vec<u32>> =
            (keys.nulls.as_ref()).map(|n| n.inner().set_indices_u32().collect());
        if let Some(keyed) = &keyed {
            all = keyed.iter().map(|&row| all[row as usize]).collect();
        }
        let (numbering, count) = Numbering::new(&all, reserve).await;
        let start_count = if count == all.len() { 0 } else { count + 2 };

        // Each number's entry is first its count, then its next free place, and at last its end.
        let mut starts = vec![0; start_count];
        if start_count > 0 {
            for keys in all.chunks(PIECE) {
                for number in numbering.numbers(keys) {
                    starts[number as usize + 2] += 1;
                }
                yield_if_due().await;
            }
            (1..start_count).for_each(|number| starts[number] += starts[number - 1]);
        }
        let mut rows = vec![0_u32; all.len()];
        for (piece, keys) in all.chunks(PIECE).enumerate() {
            for (nth, number) in (piece * PIECE..).zip(numbering.numbers(keys)) {
                let place = match starts.get_mut(number as usize + 1) {
                    Some(next) => std::mem::replace(next, *next + 1),
                    None => number,
                };
                rows[place as usize] = keyed.as_ref().map_or(nth as u32, |keyed| keyed[nth]);
            }
            yield_if_due().await;
        }

        drop(all);
        let mut columns = keys.columns;
        if columns.len() == 1 {
            columns.clear();
        }
        Self {
            numbering,
            is_in_order: rows.iter().zip(0_u32..).all(|(&row, nth)| row == nth),
            rows,
            starts,
            columns,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whether what [`Self::find`] finds needs no [`Self::drop_unequal`].
    pub(super) fn is_exact(&self) -> bool {
        self.columns.is_empty()
    }

    pub(super) fn find(&self, keys: &JoinKeys) -> Matches {
        let mut numbers = self.numbering.numbers(&combined(&keys.columns));
        if let Some(nulls) = &keys.nulls {
            for row in (!nulls.inner()).set_indices() {
                numbers[row] = ABSENT;
            }
        }
        let mut rows = (0..numbers.len() as u32).collect();
        if numbers.contains(&ABSENT) {
            let found = BooleanBuffer::collect_bool(numbers.len(), |row| numbers[row] != ABSENT);
            retain_both(&mut rows, &mut numbers, &found);
        }
        Matches { rows, numbers }
    }

    pub(super) fn rows_of(&self, number: u32) -> &[u32] {
        let number = number as usize;
        match self.starts.get(number..number + 2) {
            Some(&[start, end]) => &self.rows[start as usize..end as usize],
            _ => &self.rows[number..=number],
        }
    }

    /// Each key's rows, by its number. There are none if each key has one row.
    pub(super) fn groups(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.starts.len().saturating_sub(2)).map(|number| self.rows_of(number as u32))
    }

    /// The next pairs, at most `most`.
    pub(super) fn pairs(&self, found: &Matches, cursor: &mut Cursor, most: usize) -> Pairs {
        if self.starts.is_empty() {
            let taken = cursor.found..found.rows.len().min(cursor.found + most);
            cursor.found = taken.end;
            let numbers = &found.numbers[taken.clone()];
            return Pairs {
                build: match self.is_in_order {
                    true => numbers.to_vec(),
                    false => numbers.iter().map(|&it| self.rows[it as usize]).collect(),
                },
                probe: found.rows[taken].to_vec(),
            };
        }
        let (mut build, mut probe) = (Vec::with_capacity(most), Vec::with_capacity(most));
        while !cursor.has_passed(found) && build.len() < most {
            let rest = &self.rows_of(found.numbers[cursor.found])[cursor.within..];
            let taken = rest.len().min(most - build.len());
            for &row in &rest[..taken] {
                build.push(row);
                probe.push(found.rows[cursor.found]);
            }
            (cursor.found, cursor.within) = match taken == rest.len() {
                true => (cursor.found + 1, 0),
                false => (cursor.found, cursor.within + taken),
            };
        }
        Pairs { build, probe }
    }

    pub(super) fn drop_unequal(&self, keys: &JoinKeys, pairs: &mut Pairs) {
        for (own, other) in self.columns.iter().zip(&keys.columns) {
            let (build, probe) = (&pairs.build, &pairs.probe);
            let is_equal = |nth: usize| own[build[nth] as usize] == other[probe[nth] as usize];
            pairs.retain(&BooleanBuffer::collect_bool(build.len(), is_equal));
        }
    }
}

impl Pairs {
    pub(super) fn retain(&mut self, kept: &BooleanBuffer) {
        retain_both(&mut self.build, &mut self.probe, kept);
    }
}

fn retain_both(a: &mut Vec<u32>, b: &mut Vec<u32>, kept: &BooleanBuffer) {
    let count = kept.count_set_bits();
    if count < a.len() {
        for (to, from) in kept.set_indices().enumerate() {
            (a[to], b[to]) = (a[from], b[from]);
        }
        a.truncate(count);
        b.truncate(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn keys_that_mix_to_one_integer_are_told_apart() {
        let keys = |first: i64| JoinKeys {
            columns: vec![vec![first], vec![mixed(0, first).wrapping_neg() as i64]],
            nulls: None,
        };
        let index = JoinIndex::new(keys(1), |_| true).await;
        for (first, matches) in [(1, 1), (2, 0)] {
            let mut pairs = index.pairs(&index.find(&keys(first)), &mut Cursor::default(), 10);
            assert_eq!(pairs.build, [0]);
            index.drop_unequal(&keys(first), &mut pairs);
            assert_eq!(pairs.build.len(), matches);
        }
    }
}
