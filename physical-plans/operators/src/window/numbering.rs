//! Numbers the partitions that a top-k has seen.

use std::hint::black_box;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::batches::hashes;

pub(super) enum Numbering {
    /// There are no keys.
    Single,
    Strings(Strings),
    Any(Box<dyn GroupValues>),
}

impl Numbering {
    pub(super) fn new(types: &[DataType]) -> Result<Self> {
        Ok(match types {
            [] => Self::Single,
            [DataType::Utf8View] => Self::Strings(Strings {
                slots: vec![],
                records: vec![0; HEADER],
                count: 1,
            }),
            _ => {
                let field = |data_type: &DataType| Field::new("", data_type.clone(), true);
                let schema = Schema::new(types.iter().map(field).collect::<Vec<_>>());
                Self::Any(new_group_values(Arc::new(schema), &GroupOrdering::None)?)
            }
        })
    }

    pub(super) fn numbers(&mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        Ok(match self {
            Self::Single => vec![0; rows],
            Self::Strings(known) => known.numbers(keys[0].as_string_view(), &hashes(keys, rows)?),
            Self::Any(known) => {
                let mut numbers = Vec::with_capacity(rows);
                known.intern(keys, &mut numbers)?;
                numbers.iter().map(|&number| number as u32).collect()
            }
        })
    }

    /// Every number is less than this.
    pub(super) fn count(&self) -> usize {
        match self {
            Self::Single => 1,
            Self::Strings(known) => known.count as usize,
            Self::Any(known) => known.len(),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Single => 0,
            Self::Strings(known) => size_of_val(&known.slots[..]) + known.records.capacity(),
            Self::Any(known) => known.size(),
        }
    }
}

/// A record starts with its number and its string's length, at a multiple of this.
const HEADER: usize = 8;
/// The rows whose cache misses overlap.
const BLOCK: usize = 64;

/// A string is found with two cache misses: one for its slot and one for its record. NULL has the number 0.
pub(super) struct Strings {
    /// The high half of a hash above the place of a record, or 0.
    slots: Vec<u64>,
    records: Vec<u8>,
    count: u32,
}

fn record_of(slot: u64) -> usize {
    slot as u32 as usize * HEADER
}

impl Strings {
    fn numbers(&mut self, strings: &StringViewArray, hashes: &[u64]) -> Vec<u32> {
        self.make_room(hashes.len());
        let mut numbers = Vec::with_capacity(hashes.len());
        for block in hashes.chunks(BLOCK) {
            self.prefetch(block);
            for &hash in block {
                let row = numbers.len();
                numbers.push(match strings.is_null(row) {
                    true => 0,
                    false => self.number(strings.value(row).as_bytes(), hash >> 32),
                });
            }
        }
        numbers
    }

    /// No branch waits for these loads, so the processor has many of them under way at once.
    fn prefetch(&self, hashes: &[u64]) {
        let (mask, last) = (self.slots.len() - 1, self.records.len() - 1);
        let mut slots = [0_u64; BLOCK];
        for (slot, hash) in slots.iter_mut().zip(hashes) {
            *slot = self.slots[(hash >> 32) as usize & mask];
        }
        black_box(slots.iter().fold(0_u8, |seen, &slot| {
            let start = record_of(slot);
            seen ^ self.records[start] ^ self.records[last.min(start + 5 * HEADER)]
        }));
    }

    #[inline]
    fn number(&mut self, string: &[u8], tag: u64) -> u32 {
        let mask = self.slots.len() - 1;
        let mut place = tag as usize & mask;
        while let slot @ 1.. = self.slots[place] {
            if slot >> 32 == tag
                && let Some((header, rest)) =
                    self.records[record_of(slot)..].split_first_chunk::<HEADER>()
                && let header = u64::from_le_bytes(*header)
                && rest[..(header >> 32) as usize] == *string
            {
                return header as u32;
            }
            place = (place + 1) & mask;
        }
        self.slots[place] = (tag << 32) | (self.records.len() / HEADER) as u64;
        let header = ((string.len() as u64) << 32) | u64::from(self.count);
        self.records.extend_from_slice(&header.to_le_bytes());
        self.records.extend_from_slice(string);
        let padded = self.records.len().next_multiple_of(HEADER);
        self.records.resize(padded, 0);
        self.count += 1;
        self.count - 1
    }

    /// Keeps the table at most half full.
    fn make_room(&mut self, rows: usize) {
        let size = (2 * (self.count as usize + rows)).next_power_of_two();
        if size <= self.slots.len() {
            return;
        }
        let old = std::mem::replace(&mut self.slots, vec![0; size]);
        for slot in old.into_iter().filter(|&slot| slot != 0) {
            let mut place = (slot >> 32) as usize & (size - 1);
            while self.slots[place] != 0 {
                place = (place + 1) & (size - 1);
            }
            self.slots[place] = slot;
        }
    }
}
