//! The groups that one partition has seen, with their accumulators.

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;

use super::groups::Groups;
use super::spec::AggregateSpec;

pub(super) struct GroupTable {
    pub(super) groups: Box<dyn Groups>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    group_of_row: Vec<usize>,
}

impl GroupTable {
    pub(super) fn new(plan: &AggregateSpec) -> Result<Self> {
        let calls = plan.calls.iter();
        let accumulators = calls.map(|call| call.create_groups_accumulator());
        Ok(Self {
            groups: plan.groups()?,
            accumulators: accumulators.collect::<Result<_>>()?,
            group_of_row: vec![],
        })
    }

    /// False, with nothing of `batch` added, if its `keys` do not suit.
    pub(super) fn add(
        &mut self,
        plan: &AggregateSpec,
        keys: &[ArrayRef],
        batch: &RecordBatch,
    ) -> Result<bool> {
        if !self.groups.assign(keys, &mut self.group_of_row)? {
            return Ok(false);
        }
        let (groups, count) = (&self.group_of_row, self.groups.count());
        for (accumulator, arguments) in self.accumulators.iter_mut().zip(&plan.arguments) {
            let values = evaluate_expressions_to_arrays(arguments, batch)?;
            match plan.takes_rows {
                true => accumulator.update_batch(&values, groups, None, count)?,
                false => accumulator.merge_batch(&values, groups, count)?,
            }
        }
        Ok(true)
    }

    pub(super) fn bytes(&self) -> usize {
        let accumulators = self.accumulators.iter().map(|each| each.size());
        self.groups.bytes() + accumulators.sum::<usize>()
    }

    /// The keys, and then the results or the states. No columns at all if there is no group.
    pub(super) fn into_columns(self, as_results: bool) -> Result<Vec<ArrayRef>> {
        if self.groups.count() == 0 {
            return Ok(vec![]);
        }
        let mut columns = self.groups.take_keys()?;
        for mut accumulator in self.accumulators {
            match as_results {
                true => columns.push(accumulator.evaluate(EmitTo::All)?),
                false => columns.extend(accumulator.state(EmitTo::All)?),
            }
        }
        Ok(columns)
    }
}
