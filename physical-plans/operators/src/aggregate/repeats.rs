//! Finds the rows that repeat the key of the row before, so that each run is looked up once.
//!
//! It reads no long string: within an array, equal views are equal strings. Equal keys whose
//! bytes differ only begin another run.

use arrow::array::ArrayRef;

use super::raw::{by_width, bytes_of, fixed_width, nulls_of, rows_where, views_of};

/// A block is searched only if this many of its first rows have long runs.
const SAMPLE_ROWS: usize = 128;
/// Shorter runs do not pay for the copy of their keys.
const MIN_ROWS_PER_RUN: usize = 3;

pub(super) struct Repeats {
    /// For each row, whether it begins a run.
    begins: Vec<bool>,
}

fn mark_changes<T: PartialEq>(changes: &mut [bool], values: &[T]) {
    for ((change, before), value) in changes.iter_mut().zip(values).zip(&values[1..]) {
        *change |= before != value;
    }
}

fn mark_fixed<const N: usize>(changes: &mut [bool], bytes: &[u8]) {
    mark_changes(changes, bytes.as_chunks::<N>().0);
}

impl Repeats {
    /// `None` if the runs are short.
    pub(super) fn of(keys: &[ArrayRef], rows: usize) -> Option<Self> {
        if rows > SAMPLE_ROWS {
            Self::of_first(keys, SAMPLE_ROWS)?;
        }
        Self::of_first(keys, rows)
    }

    fn of_first(keys: &[ArrayRef], rows: usize) -> Option<Self> {
        (rows >= MIN_ROWS_PER_RUN).then_some(())?;
        let mut begins = vec![false; rows];
        begins[0] = true;
        for key in keys {
            let changes = &mut begins[1..];
            match fixed_width(key.data_type()) {
                Some(width) => {
                    let bytes = bytes_of(key, width);
                    by_width!(width, mark_fixed(changes, bytes.as_slice()));
                }
                None => mark_changes(changes, views_of(key).0),
            }
            if let Some(nulls) = nulls_of(key) {
                for (start, end) in nulls.inner().slice(0, rows).set_slices() {
                    begins[start] = true;
                    if end < rows {
                        begins[end] = true;
                    }
                }
            }
            let runs: u32 = begins.iter().map(|&it| u32::from(it)).sum();
            (runs as usize * MIN_ROWS_PER_RUN <= rows).then_some(())?;
        }
        Some(Self { begins })
    }

    /// The first row of each run.
    pub(super) fn first_rows(&self) -> Vec<u32> {
        rows_where(&self.begins, |&begins| begins)
    }

    /// Gives each row the group of its run.
    pub(super) fn spread(&self, of_runs: &[usize], of_rows: &mut Vec<usize>) {
        of_rows.resize(self.begins.len(), 0);
        let mut runs = 0;
        for (group, &begins) in of_rows.iter_mut().zip(&self.begins) {
            runs += usize::from(begins);
            *group = of_runs[runs - 1];
        }
    }
}
