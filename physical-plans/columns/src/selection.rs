//! The rows of one slice that are still wanted.

use arrow::array::BooleanArray;
use arrow::buffer::NullBuffer;
use multiversion::multiversion;

use crate::kernels::kept_rows;
use crate::{Lane, Narrow, Rows, with_lanes};

/// The rows of one slice that are still wanted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selection {
    /// Every row of a slice this long.
    All(usize),
    /// These rows, in ascending order.
    Some(Vec<u16>),
}

impl Selection {
    /// No row.
    pub const NONE: Self = Self::Some(Vec::new());

    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.rows().len()
    }

    /// As [`gather`](crate::gather) takes them.
    #[inline]
    pub fn rows(&self) -> Rows<'_> {
        match self {
            Self::All(rows) => Rows::Run(0..*rows),
            Self::Some(rows) => Rows::Picked(rows),
        }
    }

    /// Keeps the rows for which `keep` holds, without a branch on its answer.
    ///
    /// All answers come before any row is moved, so that no row waits for the one before it.
    #[inline(always)]
    pub fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) {
        let mask: Vec<u8> = match self {
            Self::All(len) => (0..*len).map(|row| keep(row).into()).collect(),
            Self::Some(rows) => rows.iter().map(|&row| keep(row as usize).into()).collect(),
        };
        self.retain_masked(&mask);
    }

    /// `mask` has a byte for each selected row.
    fn retain_masked(&mut self, mask: &[u8]) {
        if let Some(mut kept) = kept_rows(mask) {
            if let Self::Some(rows) = self {
                kept.iter_mut().for_each(|nth| *nth = rows[*nth as usize]);
            }
            *self = Self::Some(kept);
        }
    }

    /// As [`Self::retain`], with `keep_null` as the answer for NULL rows.
    #[inline(always)]
    pub fn retain_valid(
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

    /// Keeps the rows whose value satisfies `keep`, which also sees what lies under a NULL.
    #[inline(always)]
    pub fn retain_values(&mut self, values: &Narrow, keep_null: bool, keep: impl Fn(i64) -> bool) {
        let (base, rows) = (values.base, self.rows());
        let mut mask = vec![0_u8; rows.len()];
        with_lanes!(&values.lanes, lanes => judge_lanes(&mut mask, lanes, base, &rows, keep));
        match (&values.nulls, &self) {
            (None, _) => {}
            (Some(nulls), Self::All(_)) => {
                for row in (!nulls.inner()).set_indices() {
                    mask[row] = keep_null.into();
                }
            }
            (Some(nulls), Self::Some(rows)) => {
                for (keep, &row) in mask.iter_mut().zip(rows) {
                    *keep = if nulls.is_valid(row as usize) {
                        *keep
                    } else {
                        keep_null.into()
                    };
                }
            }
        }
        self.retain_masked(&mask);
    }

    /// Keeps the rows whose verdict, one for each selected row, is true.
    pub fn retain_true(&mut self, verdicts: &BooleanArray) {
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

/// As an argument, `mask` is known not to overlap what `keep` reads, which so stays in registers.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn judge_lanes<L: Lane, F: Fn(i64) -> bool>(
    mask: &mut [u8],
    lanes: &[L],
    base: i64,
    rows: &Rows<'_>,
    keep: F,
) {
    match rows {
        Rows::Run(run) => {
            for (verdict, &lane) in mask.iter_mut().zip(&lanes[run.clone()]) {
                *verdict = u8::from(keep(base.wrapping_add(lane.widen())));
            }
        }
        Rows::Picked(rows) => {
            for (verdict, &row) in mask.iter_mut().zip(rows.iter()) {
                *verdict = u8::from(keep(base.wrapping_add(lanes[row as usize].widen())));
            }
        }
    }
}

/// A filter drops a row whose verdict is NULL.
pub fn truths(verdicts: &BooleanArray) -> arrow::buffer::BooleanBuffer {
    use arrow::array::Array;
    match verdicts.nulls() {
        Some(nulls) => verdicts.values() & nulls.inner(),
        None => verdicts.values().clone(),
    }
}
