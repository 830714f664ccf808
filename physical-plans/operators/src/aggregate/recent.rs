//! Groups by few distinct keys of any fixed width, short strings included.
//!
//! A small table remembers the group of the raw bytes that last fell in each slot. DataFusion's
//! own table decides for the other rows, so what counts as equal is what it says.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use nearside_columns::{INLINE_BYTES, is_view};

use super::groups::Groups;

const SLOT_BITS: u32 = 12;
const SLOTS: usize = 1 << SLOT_BITS;
const UNKNOWN: usize = usize::MAX;
/// By then a few thousand keys have each been seen.
const ROWS_BEFORE_JUDGING: usize = 8192;

pub(super) struct RecentKeys {
    values: Box<dyn GroupValues>,
    /// For each key column, the raw value in each slot.
    raw: Vec<Box<[u128; SLOTS]>>,
    groups: Box<[usize; SLOTS]>,
    rows_seen: usize,
    hashes: Vec<u64>,
}

/// A column as little-endian numbers: its values, or the views of its strings.
struct RawColumn {
    bytes: Buffer,
    width: usize,
    is_view: bool,
}

/// Evaluates `$body` with `$values` bound to an iterator over the column's numbers.
macro_rules! with_raw {
    ($column:expr, $values:ident => $body:expr) => {
        with_raw!($column, $values => $body, 1 u8, 2 u16, 4 u32, 8 u64, _ u128)
    };
    ($column:expr, $values:ident => $body:expr, $($width:tt $number:ty),*) => {
        match $column.width {$(
            $width => {
                let $values = $column.bytes.as_chunks().0.iter();
                let $values = $values.map(|bytes| u128::from(<$number>::from_le_bytes(*bytes)));
                $body
            }
        )*}
    };
}

fn raw_width(data_type: &DataType) -> Option<usize> {
    let width = is_view(data_type).then_some(16);
    width.or(data_type.primitive_width().filter(|&width| width <= 16))
}

impl RawColumn {
    fn of(array: &ArrayRef) -> Option<Self> {
        let (data, width) = (array.to_data(), raw_width(array.data_type())?);
        let bytes = data.buffers().first()?;
        Some(Self {
            bytes: bytes.slice_with_length(data.offset() * width, data.len() * width),
            width,
            is_view: is_view(array.data_type()),
        })
    }

    fn value(&self, row: usize) -> u128 {
        let mut value = [0; 16];
        value[..self.width].copy_from_slice(&self.bytes[row * self.width..][..self.width]);
        u128::from_le_bytes(value)
    }

    /// A long string's view only says where its bytes are in this batch.
    fn is_whole(&self, row: usize) -> bool {
        !self.is_view || self.value(row) as u32 as usize <= INLINE_BYTES
    }
}

fn slot_of(hash: u64) -> usize {
    (hash >> (64 - SLOT_BITS)) as usize
}

impl RecentKeys {
    pub(super) fn takes(keys: &Schema) -> bool {
        let mut fields = keys.fields().iter();
        fields.all(|field| raw_width(field.data_type()).is_some())
    }

    pub(super) fn new(keys: &SchemaRef) -> Result<Self> {
        Ok(Self {
            values: new_group_values(keys.clone(), &GroupOrdering::None)?,
            raw: vec![Box::new([0; SLOTS]); keys.fields().len()],
            groups: Box::new([UNKNOWN; SLOTS]),
            rows_seen: 0,
            hashes: vec![],
        })
    }

    /// Each row's remembered group, or `UNKNOWN`.
    fn recall(&mut self, columns: &[RawColumn], rows: usize, groups: &mut Vec<usize>) {
        self.hashes.clear();
        self.hashes.resize(rows, 0);
        for column in columns {
            with_raw!(column, values => for (hash, value) in self.hashes.iter_mut().zip(values) {
                let folded = value as u64 ^ ((value >> 64) as u64).rotate_left(19);
                *hash = (hash.rotate_left(23) ^ folded).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            });
        }
        groups.clear();
        groups.extend(self.hashes.iter().map(|&hash| self.groups[slot_of(hash)]));
        for (column, raw) in columns.iter().zip(&self.raw) {
            let rows = groups.iter_mut().zip(&self.hashes);
            with_raw!(column, values => for ((group, &hash), value) in rows.zip(values) {
                *group |= usize::from(raw[slot_of(hash)] != value).wrapping_neg();
            });
        }
    }

    fn remember(&mut self, columns: &[RawColumn], row: usize, group: usize) {
        let slot = slot_of(self.hashes[row]);
        if self.groups[slot] != group && columns.iter().all(|column| column.is_whole(row)) {
            self.groups[slot] = group;
            for (column, raw) in columns.iter().zip(&mut self.raw) {
                raw[slot] = column.value(row);
            }
        }
    }
}

impl Groups for RecentKeys {
    fn assign(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<bool> {
        let Some(columns) = keys.iter().map(RawColumn::of).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        let rows = keys[0].len();
        self.recall(&columns, rows, groups);
        let nulls = (keys.iter()).fold(None, |all, key| {
            NullBuffer::union(all.as_ref(), key.nulls())
        });
        if let Some(nulls) = &nulls {
            (!nulls.inner())
                .set_indices()
                .for_each(|row| groups[row] = UNKNOWN);
        }
        let is_judged = self.rows_seen >= ROWS_BEFORE_JUDGING;
        self.rows_seen += rows;
        // No real group has the top bit.
        if groups.iter().fold(0, |all, group| all | group) != UNKNOWN {
            return Ok(true);
        }

        let unknown = (0..rows as u32).filter(|&row| groups[row as usize] == UNKNOWN);
        let unknown = UInt32Array::from_iter_values(unknown);
        if is_judged && unknown.len() * 2 > rows {
            return Ok(false);
        }
        let mut found = vec![];
        match unknown.len() == rows {
            true => self.values.intern(keys, &mut found)?,
            false => (self.values).intern(&take_arrays(keys, &unknown, None)?, &mut found)?,
        }
        for (&row, group) in unknown.values().iter().zip(found) {
            let row = row as usize;
            groups[row] = group;
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                self.remember(&columns, row, group);
            }
        }
        Ok(true)
    }

    fn count(&self) -> usize {
        self.values.len()
    }

    fn bytes(&self) -> usize {
        self.values.size()
    }

    fn take_keys(mut self: Box<Self>) -> Result<Vec<ArrayRef>> {
        self.values.emit(EmitTo::All)
    }
}
