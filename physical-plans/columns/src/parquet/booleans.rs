//! Booleans, which plain pages hold a bit each.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::util::bit_util::get_bit;

use super::values::ValueDecoder;
use crate::Slice;

pub(super) struct Booleans {
    page: Buffer,
    slice: BooleanBufferBuilder,
}

impl Booleans {
    pub(super) fn new() -> Self {
        Self {
            page: Buffer::default(),
            slice: BooleanBufferBuilder::new(0),
        }
    }
}

impl ValueDecoder for Booleans {
    fn set_dictionary(&mut self, _: Buffer, _: usize) -> Option<()> {
        None
    }

    fn set_page(&mut self, plain: Buffer, count: usize) -> Option<()> {
        self.page = plain;
        (count <= self.page.len() * 8).then_some(())
    }

    fn start_slice(&mut self, rows: usize) {
        self.slice.reserve(rows + 1);
    }

    fn append_plain(&mut self, run: Range<usize>, picked: Option<&[u32]>) -> Option<()> {
        match picked {
            None => self.slice.append_packed_range(run, &self.page),
            Some(picked) => {
                let page = self.page.as_slice();
                let bit = |nth: usize| get_bit(page, run.start + picked[nth] as usize);
                (self.slice).append_buffer(&BooleanBuffer::collect_bool(picked.len(), bit));
            }
        }
        Some(())
    }

    fn append_coded(&mut self, _: &[u32]) -> Option<()> {
        None
    }

    fn finish_slice(&mut self, nulls: Option<NullBuffer>) -> Option<Slice> {
        let Some(nulls) = nulls else {
            let array = BooleanArray::new(self.slice.finish(), None);
            return Some(Slice::Plain(Arc::new(array)));
        };
        // For the NULLs after the last value.
        self.slice.append(false);
        let (values, mut next) = (self.slice.finish(), 0);
        let spread = BooleanBuffer::collect_bool(nulls.len(), |row| {
            let (value, is_valid) = (values.value(next), nulls.is_valid(row));
            next += usize::from(is_valid);
            value & is_valid
        });
        let array = BooleanArray::new(spread, Some(nulls));
        Some(Slice::Plain(Arc::new(array)))
    }
}
