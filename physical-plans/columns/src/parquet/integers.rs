//! Integers, dates, timestamps and decimals of up to 64 bits.

use arrow::buffer::{NullBuffer, ScalarBuffer};
use bytes::Bytes;

use super::values::ValueDecoder;
use crate::{Lane, Lanes, Narrow, Slice};

/// Appends the values that some bytes hold.
type Parse<T> = Box<dyn Fn(&[u8], &mut Vec<T>)>;

pub(super) struct Integers<T: Lane> {
    /// Of a stored value, in bytes.
    width: usize,
    parse: Parse<T>,
    as_lanes: fn(ScalarBuffer<T>) -> Lanes,
    dictionary: Vec<T>,
    page: Vec<T>,
    slice: Vec<T>,
}

impl<T: Lane> Integers<T> {
    pub(super) fn little_endian<const WIDTH: usize>(
        value: impl Fn([u8; WIDTH]) -> T + 'static,
        as_lanes: fn(ScalarBuffer<T>) -> Lanes,
    ) -> Self {
        let parse = move |bytes: &[u8], out: &mut Vec<T>| {
            out.extend(bytes.as_chunks().0.iter().map(|&bytes| value(bytes)));
        };
        Self::new(WIDTH, Box::new(parse), as_lanes)
    }

    fn new(width: usize, parse: Parse<T>, as_lanes: fn(ScalarBuffer<T>) -> Lanes) -> Self {
        Self {
            width,
            parse,
            as_lanes,
            dictionary: vec![],
            page: vec![],
            slice: vec![],
        }
    }

    /// `values`, refilled. Never empty, so that a NULL row has something to point at.
    fn parsed(&self, plain: &[u8], count: usize, mut values: Vec<T>) -> Option<Vec<T>> {
        values.clear();
        (self.parse)(plain.get(..count.checked_mul(self.width)?)?, &mut values);
        values.resize(count.max(1), T::default());
        Some(values)
    }
}

impl Integers<i64> {
    pub(super) fn big_endian(width: i32) -> Option<Self> {
        let width = usize::try_from(width)
            .ok()
            .filter(|w| (1..=8).contains(w))?;
        let parse = move |bytes: &[u8], out: &mut Vec<i64>| {
            let unused_bits = 64 - 8 * width;
            out.extend(bytes.chunks_exact(width).map(|bytes| {
                let value = (bytes.iter()).fold(0, |value, &byte| value << 8 | i64::from(byte));
                value << unused_bits >> unused_bits
            }));
        };
        Some(Self::new(width, Box::new(parse), Lanes::I64))
    }
}

impl<T: Lane> ValueDecoder for Integers<T> {
    fn set_dictionary(&mut self, plain: Bytes, count: usize) -> Option<()> {
        self.dictionary = self.parsed(&plain, count, vec![])?;
        Some(())
    }

    fn set_page(&mut self, plain: Bytes, count: usize) -> Option<()> {
        let spare = std::mem::take(&mut self.page);
        self.page = self.parsed(&plain, count, spare)?;
        Some(())
    }

    fn append(&mut self, positions: &[u32], in_dictionary: bool) -> Option<()> {
        let values: &[T] = match in_dictionary {
            true => &self.dictionary,
            false => &self.page,
        };
        self.slice.reserve_exact(positions.len());
        (self.slice).extend(positions.iter().map(|&at| values[at as usize]));
        Some(())
    }

    fn finish_slice(&mut self, nulls: Option<NullBuffer>) -> Option<Slice> {
        Some(Slice::Narrow(Narrow {
            base: 0,
            lanes: (self.as_lanes)(std::mem::take(&mut self.slice).into()),
            nulls,
        }))
    }
}
