//! Any aggregate over the distinct values of its arguments.

use std::collections::BTreeMap;
use std::fmt;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;

type Factory = Box<dyn Fn() -> Box<dyn Accumulator> + Send + Sync>;

/// Its state is a list for each argument.
pub(super) struct Distinct {
    converter: RowConverter,
    /// How often each row is in a window's frame. The order keeps a sum of floats repeatable.
    counts: BTreeMap<OwnedRow, usize>,
    new_aggregate: Factory,
    /// Has seen each of `counts` once. `None` when that is to be done again.
    aggregate: Option<Box<dyn Accumulator>>,
}

impl Distinct {
    pub(super) fn new(types: &[DataType], new_aggregate: Factory) -> Result<Self> {
        Ok(Self {
            converter: RowConverter::new(types.iter().cloned().map(SortField::new).collect())?,
            counts: BTreeMap::new(),
            new_aggregate,
            aggregate: None,
        })
    }

    fn columns(&self) -> Result<Vec<ArrayRef>> {
        Ok((self.converter).convert_rows(self.counts.keys().map(OwnedRow::row))?)
    }
}

impl Accumulator for Distinct {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        for (index, row) in self.converter.convert_columns(args)?.iter().enumerate() {
            let count = self.counts.entry(row.owned()).or_default();
            *count += 1;
            if let (1, Some(aggregate)) = (*count, &mut self.aggregate) {
                let row: Vec<_> = args.iter().map(|arg| arg.slice(index, 1)).collect();
                aggregate.update_batch(&row)?;
            }
        }
        Ok(())
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        for row in &self.converter.convert_columns(args)? {
            let row = row.owned();
            match self.counts.get_mut(&row) {
                Some(count @ 2..) => *count -= 1,
                _ => {
                    self.counts.remove(&row);
                    self.aggregate = None;
                }
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let list = |column| SingleRowListArrayBuilder::new(column).build_list_scalar();
        Ok(self.columns()?.into_iter().map(list).collect())
    }

    fn merge_batch(&mut self, lists: &[ArrayRef]) -> Result<()> {
        for row in (0..lists[0].len()).filter(|&row| lists[0].is_valid(row)) {
            let columns = lists.iter().map(|list| list.as_list::<i32>().value(row));
            self.update_batch(&columns.collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if let Some(aggregate) = &mut self.aggregate {
            return aggregate.evaluate();
        }
        let mut aggregate = (self.new_aggregate)();
        aggregate.update_batch(&self.columns()?)?;
        self.aggregate.insert(aggregate).evaluate()
    }

    fn size(&self) -> usize {
        let row_bytes = self.counts.keys().next().map_or(0, |r| r.as_ref().len());
        size_of_val(self) + self.counts.len() * (size_of::<(OwnedRow, usize)>() + row_bytes)
    }
}

impl fmt::Debug for Distinct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Distinct({} rows)", self.counts.len())
    }
}
