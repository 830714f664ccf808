//! `min` and `max` of views. DataFusion's fills a hash map for each batch, and allocates for each group.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, BinaryViewArray, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::raw::{counted_rows, value_of, view_array, views_of};

/// Where a group's value is.
#[derive(Clone, Copy, Default)]
struct Best {
    start: usize,
    length: u32,
    /// A later value of up to this length takes the same place.
    room: u32,
    /// The first four bytes, which decide most comparisons. `None` before the first value.
    prefix: Option<u32>,
}

impl Best {
    fn value<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[self.start..][..self.length as usize]
    }

    fn set(&mut self, prefix: u32, value: &[u8], text: &mut Vec<u8>) {
        (self.prefix, self.length) = (Some(prefix), value.len() as u32);
        if self.length <= self.room {
            return text[self.start..][..value.len()].copy_from_slice(value);
        }
        // Doubling keeps the places that it has left smaller than the one that it has.
        self.room = self.length.max(self.room.saturating_mul(2));
        self.start = text.len();
        text.extend_from_slice(value);
        text.resize(self.start + self.room as usize, 0);
    }
}

pub(super) struct TextExtreme {
    data_type: DataType,
    /// How a value compares with the one that it replaces.
    wins: Ordering,
    bests: Vec<Best>,
    text: Vec<u8>,
}

impl TextExtreme {
    pub(super) fn new(data_type: &DataType, wins: Ordering) -> Self {
        Self {
            data_type: data_type.clone(),
            wins,
            bests: vec![],
            text: vec![],
        }
    }
}

impl GroupsAccumulator for TextExtreme {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        if args[0].data_type() != &self.data_type {
            return internal_err!("an extreme of {} was given another type", self.data_type);
        }
        self.bests.resize(count, Best::default());
        let (views, buffers) = views_of(&args[0]);
        let (bests, text, wins) = (self.bests.as_mut_slice(), &mut self.text, self.wins);
        let add = |row: usize| {
            let (view, best) = (&views[row], &mut bests[groups[row]]);
            let prefix = ((*view >> 32) as u32).swap_bytes();
            let order = match best.prefix {
                None => wins,
                Some(known) if known != prefix => prefix.cmp(&known),
                Some(_) => value_of(view, buffers).cmp(best.value(text)),
            };
            if order == wins {
                best.set(prefix, value_of(view, buffers), text);
            }
        };
        match counted_rows(&args[0], filter) {
            None => (0..groups.len()).for_each(add),
            Some(rows) => rows.set_indices().for_each(add),
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn evaluate(&mut self, which: EmitTo) -> Result<ArrayRef> {
        let (bests, text) = (which.take_needed(&mut self.bests), self.text.as_slice());
        let values = bests.iter().map(|it| it.prefix.map(|_| it.value(text)));
        let values: BinaryViewArray = values.collect();
        let (views, buffers) = (values.views().clone(), values.data_buffers().to_vec());
        // SAFETY: each value is the copy of a whole value of this type.
        Ok(unsafe { view_array(&self.data_type, views, buffers, values.nulls().cloned()) })
    }

    fn state(&mut self, which: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(which)?])
    }

    fn convert_to_state(&self, _: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        internal_err!("rows pass a table as they are")
    }

    fn size(&self) -> usize {
        self.bests.capacity() * size_of::<Best>() + self.text.capacity()
    }
}
