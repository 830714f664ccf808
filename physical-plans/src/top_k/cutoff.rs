//! Drops the rows that rank too high, on the compact encoding.

use std::cmp::Ordering;

use arrow::array::{Array, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use nearside_columns::{Narrow, Selection, Slice, gather, keep_between, kept_rows};

use super::rank::{Order, Rank};

/// Which ranks are still wanted. The lower of two cutoffs keeps less.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cutoff {
    pub(super) rank: Rank<'static>,
    pub(super) keeps_ties: bool,
}

impl Cutoff {
    pub(super) const KEEPS_ALL: Self = Self {
        rank: Rank::Last,
        keeps_ties: true,
    };

    #[inline]
    pub(super) fn keeps(&self, rank: &Rank<'_>) -> bool {
        match Rank::cmp(rank, &self.rank) {
            Ordering::Less => true,
            Ordering::Equal => self.keeps_ties,
            Ordering::Greater => false,
        }
    }

    pub(super) fn retain(
        &self,
        order: Order,
        selection: &mut Selection,
        data_type: &DataType,
        slice: &Slice,
    ) -> Result<()> {
        if selection.len() == 0 || *self == Self::KEEPS_ALL {
            return Ok(());
        }
        let keeps_null = self.keeps(&order.null());
        match slice {
            Slice::Narrow(values) => self.retain_integers(order, selection, values),
            Slice::Text(text) => {
                let keeps = |row: usize| self.keeps(&order.text(text.value(row)));
                selection.retain_valid(text.nulls(), keeps_null, keeps);
            }
            Slice::Coded { codes, dictionary } if dictionary.len() <= selection.len() => {
                let verdicts = self.verdicts(order, dictionary.as_ref());
                let keeps = |code: i64| verdicts.get(code as usize).is_some_and(|&keep| keep);
                selection.retain_values(codes, keeps_null, keeps);
            }
            Slice::Coded { .. } | Slice::Plain(_) => {
                let values = gather(data_type, &[(slice, selection.rows())])?;
                let verdicts = self.verdicts(order, values.as_ref());
                selection.retain_true(&BooleanArray::from(verdicts));
            }
        }
        Ok(())
    }

    fn verdicts(&self, order: Order, values: &dyn Array) -> Vec<bool> {
        let mut verdicts = Vec::with_capacity(values.len());
        order.each(values, |rank| verdicts.push(self.keeps(&rank)));
        verdicts.resize(values.len(), true);
        verdicts
    }

    pub(super) fn retain_integers(&self, order: Order, selection: &mut Selection, values: &Narrow) {
        let (low, high) = self.integers(order);
        let keeps_null = self.keeps(&order.null());
        match *selection {
            Selection::All(rows) if !keeps_null || values.nulls.is_none() => {
                let mut mask = vec![1; rows];
                keep_between(&mut mask, values, low.into(), high.into());
                if let Some(rows) = kept_rows(&mask) {
                    *selection = Selection::Some(rows);
                }
            }
            _ => selection.retain_values(values, keeps_null, |it| (low..=high).contains(&it)),
        }
    }

    /// The least and the greatest integer that it keeps.
    fn integers(&self, order: Order) -> (i64, i64) {
        const NONE: (i64, i64) = (1, 0);
        let last = match self.rank {
            Rank::First => return NONE,
            Rank::Number(rank) => rank.saturating_sub(i128::from(!self.keeps_ties)),
            _ => i128::MAX,
        };
        let (least, greatest) = (i128::from(i64::MIN), i128::from(i64::MAX));
        let (low, high) = match order.0.descending {
            true => ((!last).max(least), greatest),
            false => (least, last.min(greatest)),
        };
        match low <= high {
            true => (low as i64, high as i64),
            false => NONE,
        }
    }
}
