//! The rows of one slice that are still wanted.

use arrow::array::BooleanArray;
use arrow::buffer::NullBuffer;

use crate::chunk::{Lane, Narrow, Rows, with_lanes};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Selection {
    /// Every row of a slice this long.
    All(usize),
    Some(Vec<u16>),
}

impl Selection {
    pub(crate) const NONE: Self = Self::Some(Vec::new());

    pub(crate) fn len(&self) -> usize {
        self.rows().len()
    }

    pub(crate) fn rows(&self) -> Rows<'_> {
        match self {
            Self::All(rows) => Rows::Run(0..*rows),
            Self::Some(rows) => Rows::Picked(rows),
        }
    }

    /// Keeps the rows for which `keep` holds, without a branch on its answer.
    #[inline(always)]
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) {
        let mut kept = 0;
        match self {
            Self::All(len) => {
                let mut rows = vec![0; *len];
                for row in 0..*len {
                    rows[kept] = row as u16;
                    kept += usize::from(keep(row));
                }
                if kept < *len {
                    rows.truncate(kept);
                    *self = Self::Some(rows);
                }
            }
            Self::Some(rows) => {
                for index in 0..rows.len() {
                    let row = rows[index];
                    rows[kept] = row;
                    kept += usize::from(keep(row as usize));
                }
                rows.truncate(kept);
            }
        }
    }

    /// As [`Self::retain`], with `keep_null` as the answer for NULL rows.
    #[inline(always)]
    pub(crate) fn retain_valid(
        &mut self,
        nulls: Option<&NullBuffer>,
        keep_null: bool,
        mut keep: impl FnMut(usize) -> bool,
    ) {
        match nulls {
            None => self.retain(keep),
            Some(nulls) => self.retain(|row| {
                if nulls.is_valid(row) {
                    keep(row)
                } else {
                    keep_null
                }
            }),
        }
    }

    /// Keeps the rows whose value satisfies `keep`.
    #[inline(always)]
    pub(crate) fn retain_values(
        &mut self,
        values: &Narrow,
        keep_null: bool,
        keep: impl Fn(i64) -> bool,
    ) {
        let base = values.base;
        with_lanes!(&values.lanes, lanes => {
            let lanes: &[_] = lanes;
            let keep_row = |row: usize| keep(base.wrapping_add(lanes[row].widen()));
            self.retain_valid(values.nulls.as_ref(), keep_null, keep_row)
        })
    }

    /// Keeps the rows whose verdict, one for each selected row, is true.
    pub(crate) fn retain_true(&mut self, verdicts: &BooleanArray) {
        let truths = truths(verdicts);
        if truths.count_set_bits() < self.len() {
            let kept = truths.set_indices();
            *self = Self::Some(match self {
                Self::All(_) => kept.map(|row| row as u16).collect(),
                Self::Some(rows) => kept.map(|index| rows[index]).collect(),
            });
        }
    }
}

/// A filter drops a row whose verdict is NULL.
pub(super) fn truths(verdicts: &BooleanArray) -> arrow::buffer::BooleanBuffer {
    use arrow::array::Array;
    match verdicts.nulls() {
        Some(nulls) => verdicts.values() & nulls.inner(),
        None => verdicts.values().clone(),
    }
}
