//! Batches in a module's memory.
//!
//! A column is three 32-bit addresses, of Arrow's validity bits (0 if none is null), offsets and
//! values. A batch that a module takes is its number of rows, its columns, and then their buffers.

use std::ops::Range;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, make_array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::DataType;

use crate::limits::{MAX_BATCH_BYTES, mebibytes};
use crate::{Error, Result, Type};

const WORD: usize = 4;
const COLUMN_BYTES: usize = 3 * WORD;
const ALIGNMENT: usize = 16;

pub(crate) fn within(memory: &[u8], address: u32, length: u64) -> Result<Range<usize>> {
    let end = u64::from(address).saturating_add(length);
    match end <= memory.len() as u64 {
        true => Ok(address as usize..end as usize),
        false => Err(Error::Failed(
            "gave an address or a length that is outside its memory".to_owned(),
        )),
    }
}

/// A batch that waits for the module to make room.
#[derive(Debug)]
pub(crate) struct Offered {
    rows: usize,
    /// Three for each column.
    buffers: Vec<Option<Buffer>>,
}

impl Offered {
    /// Each column has the layout of a [`Type`].
    pub(crate) fn new(columns: &[ArrayRef], rows: usize) -> Self {
        let buffers = columns.iter().flat_map(buffers_of).collect();
        Self { rows, buffers }
    }

    /// In bytes. No memory has room for `u32::MAX`.
    pub(crate) fn size(&self) -> u32 {
        let buffers = self.buffers.iter().flatten();
        let padded = buffers.map(|buffer| buffer.len().next_multiple_of(ALIGNMENT));
        u32::try_from(self.head_size() + padded.sum::<usize>()).unwrap_or(u32::MAX)
    }

    fn head_size(&self) -> usize {
        ((1 + self.buffers.len()) * WORD).next_multiple_of(ALIGNMENT)
    }

    pub(crate) fn write(&self, memory: &mut [u8], address: u32) -> Result<()> {
        let start = within(memory, address, self.size().into())?.start;
        let (mut head, mut next) = (vec![self.rows], start + self.head_size());
        for buffer in &self.buffers {
            head.push(buffer.as_ref().map_or(0, |_| next));
            let bytes = buffer.as_deref().unwrap_or_default();
            memory[next..next + bytes.len()].copy_from_slice(bytes);
            next += bytes.len().next_multiple_of(ALIGNMENT);
        }
        for (place, word) in memory[start..].chunks_exact_mut(WORD).zip(head) {
            place.copy_from_slice(&(word as u32).to_le_bytes());
        }
        Ok(())
    }
}

/// They hold the column's own rows only, also if it is a slice.
fn buffers_of(column: &ArrayRef) -> [Option<Buffer>; 3] {
    let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
    let validity = nulls.map(|nulls| nulls.inner().sliced());
    let (data, rows) = (column.to_data(), column.len());
    let (offsets, values) = match data.data_type().primitive_width() {
        Some(width) => {
            let values = data.buffers()[0].slice_with_length(data.offset() * width, rows * width);
            (None, values)
        }
        None if data.data_type() == &DataType::Boolean => {
            (None, column.as_boolean().values().sliced())
        }
        None => {
            let offsets = &data.buffer::<i32>(0)[..=rows];
            let (first, last) = (offsets[0], offsets[rows]);
            let values =
                data.buffers()[1].slice_with_length(first as usize, (last - first) as usize);
            let from_zero = offsets.iter().map(|offset| offset - first);
            (Some(Buffer::from_iter(from_zero)), values)
        }
    };
    [validity, offsets, Some(values)]
}

/// Copies and checks the `rows` of the columns at `address`. Also gives their bytes.
pub(crate) fn read(
    memory: &[u8],
    address: u32,
    rows: u32,
    types: &[Type],
) -> Result<(Vec<ArrayRef>, u64)> {
    let table = within(memory, address, (types.len() * COLUMN_BYTES) as u64)?;
    let words = memory[table].as_chunks::<WORD>().0;
    let mut reader = LayoutReader { memory, bytes: 0 };
    let columns = words.as_chunks::<3>().0.iter().zip(types);
    let columns =
        columns.map(|(column, of)| reader.column(column.map(u32::from_le_bytes), rows, *of));
    Ok((columns.collect::<Result<_>>()?, reader.bytes))
}

struct LayoutReader<'a> {
    memory: &'a [u8],
    bytes: u64,
}

impl LayoutReader<'_> {
    fn column(
        &mut self,
        [validity, offsets, values]: [u32; 3],
        rows: u32,
        of: Type,
    ) -> Result<ArrayRef> {
        let malformed = |cause: &dyn std::fmt::Display| {
            Error::Failed(format!("emitted a malformed column of {of}: {cause}"))
        };
        let (data_type, count) = (of.data_type(), u64::from(rows));
        let buffers = match data_type.primitive_width() {
            Some(width) => vec![self.copy(values, count * width as u64)?],
            None if data_type == &DataType::Boolean => vec![self.copy(values, count.div_ceil(8))?],
            None => {
                let offsets = self.copy(offsets, (count + 1) * WORD as u64)?;
                let last = u64::try_from(offsets.typed_data::<i32>()[rows as usize]);
                let last = last.map_err(|_| malformed(&"an offset is negative"))?;
                vec![offsets, self.copy(values, last)?]
            }
        };
        let validity = (validity != 0).then(|| self.copy(validity, count.div_ceil(8)));
        let (length, validity) = (rows as usize, validity.transpose()?);
        let data = ArrayData::try_new(data_type.clone(), length, validity, 0, buffers, vec![]);
        data.map(make_array).map_err(|error| match error {
            arrow::error::ArrowError::InvalidArgumentError(cause) => malformed(&cause),
            other => malformed(&other),
        })
    }

    fn copy(&mut self, address: u32, length: u64) -> Result<Buffer> {
        let bytes = &self.memory[within(self.memory, address, length)?];
        self.bytes += length;
        if self.bytes > MAX_BATCH_BYTES {
            let most = mebibytes(MAX_BATCH_BYTES);
            return Err(Error::Limit(format!(
                "emitted a batch of more than {most}; emit fewer rows at a time"
            )));
        }
        let mut aligned = MutableBuffer::with_capacity(bytes.len());
        aligned.extend_from_slice(bytes);
        Ok(aligned.into())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{BinaryArray, BooleanArray, Date32Array, Float64Array, StringArray};
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    const PLACE: u32 = 16;

    /// Slices, in a memory that they fill.
    fn example() -> (Vec<ArrayRef>, Vec<u8>) {
        let some = |n: i32| Some(n).filter(|n| n % 3 != 0);
        let numbers = || (0..30).map(some);
        let columns: [ArrayRef; 5] = [
            Arc::new(BooleanArray::from_iter(
                numbers().map(|n| Some(n? % 2 == 0)),
            )),
            Arc::new(Date32Array::from_iter(numbers())),
            Arc::new(Float64Array::from_iter_values((0..30).map(f64::from))),
            Arc::new(StringArray::from_iter(
                numbers().map(|n| Some(format!("é{}", n?))),
            )),
            Arc::new(BinaryArray::from_iter_values(
                (0..30).map(|n| vec![0xff; n]),
            )),
        ];
        let columns: Vec<_> = columns.iter().map(|column| column.slice(5, 19)).collect();
        let offered = Offered::new(&columns, 19);
        let mut memory = vec![0; (PLACE + offered.size()) as usize];
        assert!(offered.write(&mut memory, PLACE + 1).is_err());
        offered.write(&mut memory, PLACE).unwrap();
        (columns, memory)
    }

    fn read_back(memory: &[u8], like: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let types = like
            .iter()
            .map(|column| Type::of(column.data_type()).unwrap());
        let rows = u32::from_le_bytes(*memory[PLACE as usize..].first_chunk().unwrap());
        Ok(read(
            memory,
            PLACE + WORD as u32,
            rows,
            &types.collect::<Vec<_>>(),
        )?
        .0)
    }

    #[test]
    fn a_batch_reads_back_as_it_was_written() {
        let (columns, memory) = example();
        assert_eq!(read_back(&memory, &columns).unwrap(), columns);
    }

    #[test]
    fn a_damaged_batch_is_refused_or_is_valid_arrow() {
        let ((columns, sound), mut random) = (example(), StdRng::seed_from_u64(10));
        let mut refused = 0;
        for _ in 0..5000 {
            let mut memory = sound.clone();
            for _ in 0..random.random_range(1..4) {
                memory[random.random_range(0..sound.len())] = random.random();
            }
            match read_back(&memory, &columns) {
                Ok(read) => read
                    .iter()
                    .for_each(|column| column.to_data().validate_full().unwrap()),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 1000, "{refused}");
    }
}
