//! `lag`, `lead`, `first_value`, `last_value` and `nth_value` over the pages of a large partition.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, interleave};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_err};
use datafusion::physical_expr::PhysicalExpr;

use super::pages::Pages;
use super::partitions::UNBOUNDED;
use super::states::{counts_before, pick};
use crate::compacted_column;

/// The arrays that a result comes from, before those that are read from other pages.
const NULL: usize = 0;
const OWN: usize = 1;
const DEFAULT: usize = 2;
/// The strings of more arrays than this are copied, so as not to keep all their pages alive.
const MAX_SHARED: usize = 6;

/// Finds a row by its place among the counted rows, which are all, or those with a value.
pub(super) struct Navigation {
    /// The value, and then perhaps an offset and a default.
    args: Vec<Arc<dyn PhysicalExpr>>,
    data_type: DataType,
    ignores_nulls: bool,
    /// How many counted rows come before each page, and before the end.
    before: Vec<usize>,
}

impl Navigation {
    pub(super) async fn new(
        pages: &mut Pages,
        args: Vec<Arc<dyn PhysicalExpr>>,
        data_type: DataType,
        ignores_nulls: bool,
    ) -> Result<Self> {
        let mut new = Self {
            args,
            data_type,
            ignores_nulls,
            before: pages.starts().to_vec(),
        };
        if ignores_nulls {
            for page in 0..pages.count() {
                let values = new.values(0, &pages.get(page).await?)?;
                new.before[page + 1] =
                    new.before[page] + values.len() - values.logical_null_count();
            }
        }
        Ok(new)
    }

    fn values(&self, arg: usize, page: &RecordBatch) -> Result<ArrayRef> {
        let Some(arg) = self.args.get(arg) else {
            return Ok(new_null_array(&self.data_type, page.num_rows()));
        };
        let values = arg.evaluate(page)?.into_array(page.num_rows())?;
        Ok(cast(&values, &self.data_type)?)
    }

    fn offsets(&self, page: &RecordBatch) -> Result<Int64Array> {
        let Some(arg) = self.args.get(1) else {
            return Ok(Int64Array::from_value(1, page.num_rows()));
        };
        let offsets = arg.evaluate(page)?.into_array(page.num_rows())?;
        let offsets = cast(&offsets, &DataType::Int64)?;
        Ok(offsets.as_primitive::<Int64Type>().clone())
    }

    fn counted(&self, values: &ArrayRef) -> Option<NullBuffer> {
        self.ignores_nulls.then(|| values.logical_nulls()).flatten()
    }

    /// Turns each of `rows`, which never go back, into the number of counted rows before it.
    async fn places(&self, pages: &mut Pages, mut rows: Vec<usize>) -> Result<Vec<usize>> {
        let mut rest = &mut rows[..];
        while self.ignores_nulls && !rest.is_empty() {
            let page = pages.page_of(rest[0]);
            if page == pages.count() {
                rest.fill(self.before[page]);
                break;
            }
            let (within, values) = (
                pages.rows_of(page),
                self.values(0, &pages.get(page).await?)?,
            );
            let before = counts_before(self.counted(&values).as_ref(), values.len());
            let (here, later) = rest.split_at_mut(rest.partition_point(|&row| row < within.end));
            for row in here {
                *row = self.before[page] + before[*row - within.start] as usize;
            }
            rest = later;
        }
        Ok(rows)
    }

    /// `direction` is 1 for `lead` and -1 for `lag`.
    pub(super) async fn shifted(
        &self,
        pages: &mut Pages,
        page: usize,
        direction: i64,
    ) -> Result<ArrayRef> {
        let (rows, own) = (pages.rows_of(page), pages.get(page).await?);
        let places = (self.places(pages, (rows.start..=rows.end).collect())).await?;
        let all = 0..self.before[pages.count()] as i64;
        let mut sources = vec![(NULL, 0); rows.len()];
        let mut wanted = Vec::with_capacity(rows.len());
        for (row, offset) in self.offsets(&own)?.iter().enumerate() {
            let place = match offset.map(|it| direction * it.clamp(-UNBOUNDED, UNBOUNDED)) {
                None => continue,
                Some(0) => {
                    sources[row] = (OWN, row);
                    continue;
                }
                Some(steps @ 1..) => places[row + 1] as i64 + steps - 1,
                Some(steps) => places[row] as i64 + steps,
            };
            match all.contains(&place) {
                true => wanted.push((place as usize, row)),
                false => sources[row] = (DEFAULT, row),
            }
        }
        let arrays = vec![self.values(0, &own)?, self.values(2, &own)?];
        self.gathered(pages, wanted, arrays, sources).await
    }

    /// A negative `n` counts from the frame's end. Without `n`, each row has its own.
    pub(super) async fn nth(
        &self,
        pages: &mut Pages,
        page: usize,
        frames: &[Range<usize>],
        n: Option<i64>,
    ) -> Result<ArrayRef> {
        let numbers = match n {
            Some(n) => Int64Array::from_value(n, frames.len()),
            None => self.offsets(&pages.get(page).await?)?,
        };
        if n.is_none() && numbers.iter().flatten().any(|n| n < 1) {
            return exec_err!("the second argument of nth_value must be greater than zero");
        }
        let (starts, ends) = frames.iter().map(|it| (it.start, it.end)).unzip();
        let starts = self.places(pages, starts).await?;
        let ends = self.places(pages, ends).await?;
        let mut wanted = Vec::with_capacity(frames.len());
        for (row, n) in numbers.iter().enumerate() {
            let (start, end) = (starts[row] as i64, ends[row] as i64);
            let place = match n {
                None => continue,
                Some(n @ 1..) => start + n.min(UNBOUNDED) - 1,
                Some(n) => end + n,
            };
            if (start..end).contains(&place) {
                wanted.push((place as usize, row));
            }
        }
        let sources = vec![(NULL, 0); frames.len()];
        self.gathered(pages, wanted, vec![], sources).await
    }

    /// Each of `wanted` is a place and the row that takes its value. The other rows keep their `sources`.
    async fn gathered(
        &self,
        pages: &mut Pages,
        mut wanted: Vec<(usize, usize)>,
        mut arrays: Vec<ArrayRef>,
        mut sources: Vec<(usize, usize)>,
    ) -> Result<ArrayRef> {
        arrays.insert(NULL, new_null_array(&self.data_type, 1));
        wanted.sort_unstable();
        let mut rest = &wanted[..];
        while let Some(&(first, _)) = rest.first() {
            let page = self.before.partition_point(|&before| before <= first) - 1;
            let here;
            (here, rest) = rest.split_at(rest.partition_point(|it| it.0 < self.before[page + 1]));
            let mut values = self.values(0, &pages.get(page).await?)?;
            let counted: Option<Vec<usize>> =
                (self.counted(&values)).map(|counted| counted.valid_indices().collect());
            let found = here.iter().map(|&(place, _)| {
                let place = place - self.before[page];
                counted.as_ref().map_or(place, |rows| rows[place])
            });
            let is_copied = arrays.len() >= MAX_SHARED;
            if is_copied {
                let rows = found.clone().map(|row| row as u32).collect();
                values = compacted_column(&pick(&values, rows)?)?;
            }
            for (at, (&(_, row), found)) in here.iter().zip(found).enumerate() {
                sources[row] = (arrays.len(), if is_copied { at } else { found });
            }
            arrays.push(values);
        }
        let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&arrays, &sources)?)
    }
}
