//! Values of a fixed width: integers, floats, dates, times and decimals.

use std::ops::Range;

use arrow::array::{ArrayData, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;

use super::unpack::window;
use super::values::{Form, ValueDecoder, are_below, spread};
use crate::Slice;

/// `None` unless `column` stores `data_type` as a number.
pub(super) fn numbers(
    column: &ColumnDescriptor,
    data_type: &DataType,
    form: Form,
) -> Option<Box<dyn ValueDecoder>> {
    use DataType::*;
    let (of_32, of_64) = (i32::from_le_bytes, i64::from_le_bytes);
    let mut kind = NumberKind {
        data_type: data_type.clone(),
        form,
        big_endian_width: None,
    };
    let mut stored = column.physical_type();
    if let (Type::FIXED_LEN_BYTE_ARRAY, Decimal128(..)) = (stored, data_type) {
        let width = usize::try_from(column.type_length()).ok()?;
        kind.big_endian_width = Some(width);
        match width {
            1..=8 => stored = Type::INT64,
            9..=16 => return Some(kind.decoder(i128::from_le_bytes)),
            _ => return None,
        }
    }
    // A narrow slice has no type of its own, so a decimal need not be widened on its way there.
    let is_compact = form == Form::Compact;
    Some(match (stored, data_type) {
        (Type::INT32, Int8 | UInt8) => kind.decoder(move |bytes| of_32(bytes) as i8),
        (Type::INT32, Int16 | UInt16) => kind.decoder(move |bytes| of_32(bytes) as i16),
        (Type::INT32, Decimal128(..)) if is_compact => kind.with_type(Int32).decoder(of_32),
        (Type::INT32, Decimal128(..)) => kind.decoder(move |bytes| i128::from(of_32(bytes))),
        (Type::INT64, Decimal128(..)) if is_compact => kind.with_type(Int64).decoder(of_64),
        (Type::INT64, Decimal128(..)) => kind.decoder(move |bytes| i128::from(of_64(bytes))),
        (Type::INT32, Int32 | UInt32 | Date32 | Time32(_)) | (Type::FLOAT, Float32) => {
            kind.decoder(of_32)
        }
        (Type::INT64, Int64 | UInt64 | Time64(_) | Timestamp(..) | Duration(_))
        | (Type::DOUBLE, Float64) => kind.decoder(of_64),
        _ => return None,
    })
}

struct NumberKind {
    data_type: DataType,
    form: Form,
    /// Set if the values are stored with their highest byte first.
    big_endian_width: Option<usize>,
}

impl NumberKind {
    fn with_type(self, data_type: DataType) -> Self {
        Self { data_type, ..self }
    }

    fn decoder<const WIDTH: usize, T: ArrowNativeType>(
        self,
        value: impl Fn([u8; WIDTH]) -> T + Send + 'static,
    ) -> Box<dyn ValueDecoder> {
        Box::new(Numbers {
            kind: self,
            value,
            dictionary: Buffer::default(),
            page: Buffer::default(),
            slice: vec![],
        })
    }
}

struct Numbers<const WIDTH: usize, T, F> {
    kind: NumberKind,
    value: F,
    /// Both hold values of `WIDTH` bytes, the lowest first.
    dictionary: Buffer,
    page: Buffer,
    slice: Vec<T>,
}

impl<const WIDTH: usize, T, F> Numbers<WIDTH, T, F> {
    fn little_endian(&self, plain: Buffer, count: usize) -> Option<Buffer> {
        let width = self.kind.big_endian_width.unwrap_or(WIDTH);
        (count.checked_mul(width)? <= plain.len()).then_some(())?;
        if self.kind.big_endian_width.is_none() {
            return Some(plain.slice_with_length(0, count * WIDTH));
        }
        let values = (0..count).map(|nth| {
            let value = i128::from_be_bytes(window(&plain[nth * width..])) >> (128 - 8 * width);
            window::<WIDTH>(&value.to_le_bytes())
        });
        Some(Buffer::from_vec(
            values.collect::<Vec<_>>().into_flattened(),
        ))
    }
}

impl<const WIDTH: usize, T, F> ValueDecoder for Numbers<WIDTH, T, F>
where
    T: ArrowNativeType,
    F: Fn([u8; WIDTH]) -> T + Send,
{
    fn set_dictionary(&mut self, plain: Buffer, count: usize) -> Option<()> {
        self.dictionary = self.little_endian(plain, count)?;
        Some(())
    }

    fn set_page(&mut self, plain: Buffer, count: usize) -> Option<()> {
        self.page = self.little_endian(plain, count)?;
        Some(())
    }

    fn start_slice(&mut self, rows: usize) {
        self.slice.reserve_exact(rows);
    }

    fn append_plain(&mut self, run: Range<usize>, picked: Option<&[u32]>) -> Option<()> {
        let (stored, value) = (self.page.as_chunks().0.get(run)?, &self.value);
        match picked {
            None => self.slice.extend(stored.iter().map(|&bytes| value(bytes))),
            Some(picked) => {
                (self.slice).extend(picked.iter().map(|&at| value(stored[at as usize])))
            }
        }
        Some(())
    }

    fn append_coded(&mut self, codes: &[u32]) -> Option<()> {
        let (entries, value) = (self.dictionary.as_chunks().0, &self.value);
        are_below(codes, entries.len()).then_some(())?;
        // SAFETY: every code has just been checked.
        let entry = |&code: &u32| value(unsafe { *entries.get_unchecked(code as usize) });
        self.slice.extend(codes.iter().map(entry));
        Some(())
    }

    fn finish_slice(&mut self, nulls: Option<NullBuffer>) -> Option<Slice> {
        let mut values = std::mem::take(&mut self.slice);
        spread(&mut values, nulls.as_ref(), T::default());
        let data = ArrayData::builder(self.kind.data_type.clone())
            .len(values.len())
            .nulls(nulls)
            .add_buffer(Buffer::from_vec(values));
        let array = make_array(data.build().ok()?);
        Some(match self.kind.form {
            Form::Compact => Slice::wrap(array),
            Form::Arrow => Slice::Plain(array),
        })
    }
}
