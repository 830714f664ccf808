//! Turns a bound on values of any type into `code <= limit`, with a code for each build row and a
//! limit for each probe row.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::Rows;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{Result, internal_datafusion_err};
use nearside_columns::truths;

use super::condition::{Bound, Operand};
use super::values::{integers, null_rows, row_format, sort_by_key};
use crate::fast_path::Expression;

/// The limit that every code meets.
pub(super) const NO_LIMIT: i64 = i64::MAX - 1;

pub(super) struct BoundCoder {
    bound: Bound,
    /// For a type that does not fit an integer.
    ranks: Option<Ranks>,
}

/// The build side's values, and their order.
struct Ranks {
    values: Rows,
    sorted: Vec<u32>,
}

/// The codes or the limits of some rows.
pub(super) struct Coded {
    pub(super) integers: Vec<i64>,
    /// The rows that meet the bound with no row.
    pub(super) dropped: Vec<usize>,
    /// Otherwise `code <= limit` may also hold for pairs that do not meet the bound.
    pub(super) is_exact: bool,
}

/// The rows for which `test` gives that `verdict`. NULL counts as false.
pub(super) fn rows_where(
    test: &Expression,
    verdict: bool,
    batch: &RecordBatch,
) -> Result<Vec<usize>> {
    let verdicts = test.evaluate(batch)?.into_array(batch.num_rows())?;
    let holds = truths(as_boolean_array(&verdicts)?);
    let wanted = if verdict { holds } else { !&holds };
    Ok(wanted.set_indices().collect())
}

impl Ranks {
    /// Also gives the code of each value. It is odd, which leaves room for the values in between.
    async fn new(array: &ArrayRef) -> Result<(Self, Vec<i64>)> {
        let values = row_format(array)?;
        let value = |row: u32| values.row(row as usize).data();
        let mut sorted: Vec<u32> = (0..values.num_rows() as u32).collect();
        sort_by_key(&mut sorted, |&row| value(row)).await;
        let (mut codes, mut first) = (vec![0; sorted.len()], 0_usize);
        for (place, &row) in sorted.iter().enumerate() {
            if value(sorted[first]) != value(row) {
                first = place;
            }
            codes[row as usize] = 2 * first as i64 + 1;
        }
        Ok((Self { values, sorted }, codes))
    }

    fn codes(&self, array: &ArrayRef) -> Result<Vec<i64>> {
        let known = |row: u32| self.values.row(row as usize).data();
        let values = row_format(array)?;
        let codes = values.iter().map(|value| {
            let value = value.data();
            let place = self.sorted.partition_point(|&row| known(row) < value);
            let is_known = self.sorted.get(place).map(|&row| known(row)) == Some(value);
            2 * place as i64 + i64::from(is_known)
        });
        Ok(codes.collect())
    }
}

impl BoundCoder {
    /// Also gives the codes of the `build` side.
    pub(super) async fn new(bound: &Bound, build: &RecordBatch) -> Result<(Self, Coded)> {
        let array = bound.build.value.evaluate(build)?;
        let array = array.into_array(build.num_rows())?;
        let (ranks, codes) = match integers(&array) {
            Some(codes) => (None, codes),
            None => Ranks::new(&array)
                .await
                .map(|(ranks, codes)| (Some(ranks), codes))?,
        };
        let mut coded = oriented(bound, codes, &array);
        coded.is_exact &= !coded.integers.contains(&i64::MAX);
        coded.finish(bound, &bound.build, build, (NO_LIMIT, i64::MIN))?;
        let bound = bound.clone();
        Ok((Self { bound, ranks }, coded))
    }

    pub(super) fn size(&self) -> usize {
        let size = |ranks: &Ranks| ranks.values.size() + size_of_val(ranks.sorted.as_slice());
        self.ranks.as_ref().map_or(0, size)
    }

    pub(super) fn limits(&self, probe: &RecordBatch) -> Result<Coded> {
        let bound = &self.bound;
        let array = bound.probe.value.evaluate(probe)?;
        let array = array.into_array(probe.num_rows())?;
        let codes = match &self.ranks {
            Some(ranks) => ranks.codes(&array)?,
            None => {
                integers(&array).ok_or_else(|| internal_datafusion_err!("a bound has two types"))?
            }
        };
        let mut coded = oriented(bound, codes, &array);
        if bound.is_strict {
            coded.is_exact &= !coded.integers.contains(&i64::MIN);
            for limit in &mut coded.integers {
                *limit = limit.saturating_sub(1);
            }
        }
        coded.finish(bound, &bound.probe, probe, (i64::MIN, NO_LIMIT))?;
        Ok(coded)
    }
}

/// A lower bound is an upper bound in the reverse order.
fn oriented(bound: &Bound, mut integers: Vec<i64>, array: &ArrayRef) -> Coded {
    if !bound.is_upper {
        integers.iter_mut().for_each(|code| *code = !*code);
    }
    Coded {
        integers,
        dropped: null_rows(array.as_ref()),
        is_exact: !bound.has_exceptions(),
    }
}

impl Coded {
    /// `worst` meets the bound with the fewest rows of the other side, and `best` with all.
    fn finish(
        &mut self,
        bound: &Bound,
        operand: &Operand,
        batch: &RecordBatch,
        (worst, best): (i64, i64),
    ) -> Result<()> {
        for integer in &mut self.integers {
            *integer = NO_LIMIT.min(*integer);
        }
        if bound.has_exceptions() {
            for row in self.dropped.drain(..) {
                self.integers[row] = worst;
            }
        }
        for test in &operand.unless {
            for row in rows_where(test, true, batch)? {
                self.integers[row] = best;
            }
        }
        Ok(())
    }
}
