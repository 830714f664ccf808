//! Numbers keys of any type with a hash table.
//!
//! The table maps a 32-bit tag to one group, and never looks at a key. The keys are compared
//! afterwards, a column at a time. The rare row whose tag belongs to another key tries again with
//! its secret tag, and then with the next ones of a fixed sequence.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take_arrays;
use datafusion::common::{Result, resources_err};
use nearside_columns::is_view;

use super::block::Block;
use super::hash::{secret_tags_of, tags_of};
use super::key_column::KeyColumn;
use super::raw::{is_inline, prefetch, prefetch_ends, text_of, views_of};
use super::repeats::Repeats;

/// Room is made for this many rows at once.
const STRIDE: usize = 1024;
/// Up to here the slots are in the processor's cache.
const CACHED_SLOTS: usize = 1 << 16;
const PREFETCH_ROWS: usize = 16;
const MAX_GROUPS: usize = 1 << 31;

pub(super) struct HashedKeys {
    /// A tag above its group plus one, or 0. Their number is a power of two.
    slots: Vec<u64>,
    count: usize,
    columns: Vec<KeyColumn>,
    /// The rows that made a group in the last probe.
    new_rows: Vec<u32>,
}

/// It passes through all values before it repeats.
fn next_tag(tag: u32) -> u32 {
    tag.wrapping_mul(747_796_405).wrapping_add(2_891_336_453)
}

/// The slot that has `tag`, or the empty one where it belongs.
#[inline(always)]
fn slot_of(slots: &[u64], tag: u32) -> usize {
    let mask = slots.len() - 1;
    let mut at = tag as usize & mask;
    while (slots[at] >> 32) as u32 != tag && slots[at] != 0 {
        at = (at + 1) & mask;
    }
    at
}

/// The strings of a partition lie all over the memory.
fn prefetch_text(key: &ArrayRef) {
    let (views, buffers) = views_of(key);
    if buffers.is_empty() {
        return;
    }
    for &view in views.iter().filter(|&&view| !is_inline(view)) {
        prefetch_ends(text_of(view, buffers));
    }
}

impl HashedKeys {
    /// For keys of the types of `keys`, with room for `expected` groups.
    pub(super) fn new(keys: &[ArrayRef], expected: usize) -> Self {
        let columns = keys.iter().map(|key| KeyColumn::new(key.data_type()));
        let mut table = Self {
            slots: vec![],
            count: 0,
            columns: columns.collect(),
            new_rows: vec![],
        };
        table.reserve(expected.max(1));
        table
    }

    /// A table whose groups are the rows of `key`, which are distinct.
    pub(super) fn holding(key: &ArrayRef) -> Self {
        let keys = std::slice::from_ref(key);
        let mut table = Self::new(keys, key.len());
        for (row, mut tag) in tags_of(keys, key.len()).into_iter().enumerate() {
            if table.slots[slot_of(&table.slots, tag)] != 0 {
                tag = secret_tags_of(&[key.slice(row, 1)], 1)[0];
            }
            while table.slots[slot_of(&table.slots, tag)] != 0 {
                tag = next_tag(tag);
            }
            let at = slot_of(&table.slots, tag);
            table.count += 1;
            table.slots[at] = (u64::from(tag) << 32) | table.count as u64;
        }
        let rows: Vec<u32> = (0..key.len() as u32).collect();
        table.columns[0].append(key, &rows);
        table
    }

    fn reserve(&mut self, groups: usize) {
        // Sparse while that is free, since a second slot is a mispredicted branch.
        let wanted = (groups * 2).max((groups * 4).min(CACHED_SLOTS));
        if wanted > self.slots.len() {
            let mut slots = vec![0; wanted.next_power_of_two()];
            for &slot in self.slots.iter().filter(|&&slot| slot != 0) {
                let at = slot_of(&slots, (slot >> 32) as u32);
                slots[at] = slot;
            }
            self.slots = slots;
        }
    }

    /// Gives each tag its group, and makes groups of the keys of new tags.
    fn probe(&mut self, keys: &[ArrayRef], tags: &[u32], groups: &mut Vec<usize>) {
        self.new_rows.clear();
        groups.resize(tags.len(), 0);
        for (stride, groups) in groups.chunks_mut(STRIDE).enumerate() {
            self.reserve(self.count + groups.len());
            let (first, mut count) = (stride * STRIDE, self.count);
            let (slots, tags) = (self.slots.as_mut_slice(), &tags[first..]);
            let looks_ahead = count > CACHED_SLOTS / 16;
            for (row, (group, &tag)) in groups.iter_mut().zip(tags).enumerate() {
                if looks_ahead && let Some(&later) = tags.get(row + PREFETCH_ROWS) {
                    prefetch(&slots[later as usize & (slots.len() - 1)]);
                }
                let at = slot_of(slots, tag);
                if slots[at] == 0 {
                    count += 1;
                    slots[at] = (u64::from(tag) << 32) | count as u64;
                    self.new_rows.push((first + row) as u32);
                }
                *group = slots[at] as u32 as usize - 1;
            }
            self.count = count;
        }
        if !self.new_rows.is_empty() {
            for (column, key) in self.columns.iter_mut().zip(keys) {
                column.append(key, &self.new_rows);
            }
        }
    }

    /// The rows to which the last probe gave the group of another key.
    fn misplaced(&self, keys: &[ArrayRef], groups: &[usize]) -> Vec<u32> {
        let mut rows = vec![];
        if self.new_rows.len() < groups.len() {
            for (column, key) in self.columns.iter().zip(keys) {
                column.find_unequal(key, groups, &mut rows);
            }
            rows.sort_unstable();
            rows.dedup();
        }
        rows
    }

    /// Gives each row its group.
    pub(super) fn assign(&mut self, block: &Block, groups: &mut Vec<usize>) -> Result<()> {
        if self.count + block.rows > MAX_GROUPS {
            return resources_err!("one table of an aggregate has over {MAX_GROUPS} groups");
        }
        let keys = block.keys.as_slice();
        if let Some(tags) = &block.tags {
            let texts = keys.iter().filter(|key| is_view(key.data_type()));
            texts.for_each(prefetch_text);
            return self.assign_tagged(keys, tags, groups);
        }
        let Some(repeats) = Repeats::of(keys, block.rows) else {
            return self.assign_tagged(keys, &tags_of(keys, block.rows), groups);
        };
        let firsts = UInt32Array::from(repeats.first_rows());
        let keys = take_arrays(keys, &firsts, None)?;
        let mut found = vec![];
        self.assign_tagged(&keys, &tags_of(&keys, firsts.len()), &mut found)?;
        repeats.spread(&found, groups);
        Ok(())
    }

    fn assign_tagged(
        &mut self,
        keys: &[ArrayRef],
        tags: &[u32],
        groups: &mut Vec<usize>,
    ) -> Result<()> {
        self.probe(keys, tags, groups);

        let mut rows = self.misplaced(keys, groups);
        let mut tags: Vec<u32> = vec![];
        while !rows.is_empty() {
            let keys = take_arrays(keys, &UInt32Array::from(rows.clone()), None)?;
            // Keys with one tag would otherwise share all their tags, and take a round each.
            if tags.is_empty() {
                tags = secret_tags_of(&keys, rows.len());
            }
            let mut found = vec![];
            self.probe(&keys, &tags, &mut found);
            for (&row, &group) in rows.iter().zip(&found) {
                groups[row as usize] = group;
            }
            let again = self.misplaced(&keys, &found);
            rows = again.iter().map(|&at| rows[at as usize]).collect();
            tags = again
                .iter()
                .map(|&at| next_tag(tags[at as usize]))
                .collect();
        }
        Ok(())
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn bytes(&self) -> usize {
        let columns = self.columns.iter().map(KeyColumn::bytes);
        self.slots.len() * size_of::<u64>() + columns.sum::<usize>()
    }

    pub(super) fn take_keys(self) -> Result<Vec<ArrayRef>> {
        drop(self.slots);
        let columns = self.columns.into_iter();
        columns.map(KeyColumn::into_array).collect()
    }
}
