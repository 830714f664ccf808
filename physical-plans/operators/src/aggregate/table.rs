//! Groups with their accumulators.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use nearside_columns::is_integer;

use super::block::{Block, STATES};
use super::calls::{Call, Inputs};
use super::dense::DenseKeys;
use super::hashed::HashedKeys;
use super::sizes::{is_flat, own_bytes, used_bytes};
use crate::compacted_column;

/// A group that takes more has many values.
const SHORT_STATE_BYTES: usize = 1024;

enum Groups {
    Dense(DenseKeys),
    Hashed(HashedKeys),
}

pub(super) struct Table {
    calls: Arc<[Call]>,
    groups: Groups,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    group_of_row: Vec<usize>,
    /// The strings that accumulators keep alive and do not count.
    kept_bytes: usize,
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
            kept_bytes: 0,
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
            let inputs = &call.inputs;
            let mut values = if block.feed == STATES {
                block.values[call.states.clone()].to_vec()
            } else if block.feed == inputs.feed {
                let values = inputs.arguments.iter().map(|it| it.values(block));
                values.collect::<Result<Vec<_>>>()?
            } else {
                if count > known {
                    add_empty_groups(accumulator.as_mut(), inputs, known, count)?;
                }
                continue;
            };
            if call.keeps_arrays() {
                for column in &mut values {
                    *column = compacted_column(column)?;
                    let counted = usize::from(is_flat(column)) * own_bytes(column);
                    self.kept_bytes += used_bytes(column) - counted;
                }
            }
            if block.feed == STATES || inputs.are_states {
                accumulator.merge_batch(&values, groups, count)?;
            } else {
                let filter = inputs.filter.map(|at| as_boolean_array(&block.values[at]));
                accumulator.update_batch(&values, groups, filter.transpose()?, count)?;
            }
        }
        Ok(())
    }

    fn keeps_values(&self) -> bool {
        self.calls.iter().any(|call| call.keeps_values)
    }

    /// With room for a vector to double, or for the values to be copied on their way out.
    pub(super) fn peak_bytes(&self) -> usize {
        let bytes = self.bytes();
        bytes
            + if self.keeps_values() {
                bytes
            } else {
                bytes / 2
            }
    }

    /// Whether, at these `peak_bytes`, it has collected more than `most` bytes of values. A state
    /// cannot be cut, so it should leave before then.
    pub(super) fn has_long_states(&self, peak_bytes: usize, most: usize) -> bool {
        self.keeps_values() && peak_bytes > 2 * most + self.count() * SHORT_STATE_BYTES
    }

    pub(super) fn bytes(&self) -> usize {
        let groups = match &self.groups {
            Groups::Dense(dense) => dense.bytes(),
            Groups::Hashed(hashed) => hashed.bytes(),
        };
        let accumulators = self.accumulators.iter().map(|each| each.size());
        groups + accumulators.sum::<usize>() + self.kept_bytes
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
