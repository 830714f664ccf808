//! Groups with their accumulators.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use nearside_columns::is_integer;

use super::block::{Block, STATES};
use super::calls::{Call, Inputs};
use super::dense::DenseKeys;
use super::hashed::HashedKeys;

enum Groups {
    Dense(DenseKeys),
    Hashed(HashedKeys),
}

pub(super) struct Table {
    calls: Arc<[Call]>,
    groups: Groups,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    group_of_row: Vec<usize>,
}

impl Table {
    /// For keys like `keys`. Without a number of `expected` groups it tries direct indexing.
    pub(super) fn new(
        calls: &Arc<[Call]>,
        keys: &[ArrayRef],
        expected: Option<usize>,
    ) -> Result<Self> {
        let groups = match (keys, expected) {
            ([key], None) if is_integer(key.data_type()) => {
                Groups::Dense(DenseKeys::new(key.data_type()))
            }
            _ => Groups::Hashed(HashedKeys::new(keys, expected.unwrap_or(0))),
        };
        Ok(Self {
            calls: calls.clone(),
            groups,
            accumulators: calls.iter().map(Call::accumulator).collect::<Result<_>>()?,
            group_of_row: vec![],
        })
    }

    pub(super) fn dense(&self) -> Option<&DenseKeys> {
        match &self.groups {
            Groups::Dense(dense) => Some(dense),
            Groups::Hashed(_) => None,
        }
    }

    pub(super) fn count(&self) -> usize {
        match &self.groups {
            Groups::Dense(dense) => dense.count(),
            Groups::Hashed(hashed) => hashed.count(),
        }
    }

    fn assign(&mut self, block: &Block) -> Result<()> {
        if let Groups::Dense(dense) = &mut self.groups
            && !dense.assign(&block.keys, &mut self.group_of_row)
        {
            let key = dense.take_key()?;
            self.groups = Groups::Hashed(HashedKeys::holding(&key));
        }
        match &mut self.groups {
            Groups::Dense(_) => Ok(()),
            Groups::Hashed(hashed) => hashed.assign(block, &mut self.group_of_row),
        }
    }

    pub(super) fn add(&mut self, block: &Block) -> Result<()> {
        let known = self.count();
        self.assign(block)?;
        let count = self.count();
        let groups = self.group_of_row.as_slice();
        for (accumulator, call) in self.accumulators.iter_mut().zip(self.calls.iter()) {
            match &call.inputs {
                _ if block.feed == STATES => {
                    accumulator.merge_batch(&block.values[call.states.clone()], groups, count)?;
                }
                Some(inputs) if inputs.feed == block.feed => {
                    let values = inputs.arguments.iter().map(|it| it.values(block));
                    let values = values.collect::<Result<Vec<_>>>()?;
                    let filter = inputs.filter.map(|at| as_boolean_array(&block.values[at]));
                    accumulator.update_batch(&values, groups, filter.transpose()?, count)?;
                }
                Some(_) if count == known => {}
                Some(inputs) => add_empty_groups(accumulator.as_mut(), inputs, known, count)?,
                None => return internal_err!("an aggregate of states was given rows"),
            }
        }
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        let groups = match &self.groups {
            Groups::Dense(dense) => dense.bytes(),
            Groups::Hashed(hashed) => hashed.bytes(),
        };
        let accumulators = self.accumulators.iter().map(|each| each.size());
        groups + accumulators.sum::<usize>()
    }

    /// The keys, with the results or the states.
    pub(super) fn into_block(self, as_results: bool) -> Result<Block> {
        let rows = self.count();
        let keys = match self.groups {
            Groups::Dense(mut dense) => vec![dense.take_key()?],
            Groups::Hashed(hashed) => hashed.take_keys()?,
        };
        let mut values = vec![];
        for mut accumulator in self.accumulators {
            match as_results {
                true => values.push(accumulator.evaluate(EmitTo::All)?),
                false => values.extend(accumulator.state(EmitTo::All)?),
            }
        }
        Ok(Block::new(STATES, rows, keys, values))
    }
}

/// An accumulator takes each group for having had a row, unless it has seen that row filtered out.
fn add_empty_groups(
    accumulator: &mut dyn GroupsAccumulator,
    inputs: &Inputs,
    known: usize,
    count: usize,
) -> Result<()> {
    let groups: Vec<usize> = (known..count).collect();
    let nulls = inputs.types.iter();
    let nulls: Vec<_> = nulls.map(|it| new_null_array(it, groups.len())).collect();
    let none = BooleanArray::new(BooleanBuffer::new_unset(groups.len()), None);
    accumulator.update_batch(&nulls, &groups, Some(&none), count)
}
