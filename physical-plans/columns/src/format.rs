//! The bytes of a chunk.
//!
//! A part is a 16-byte header (form, lane width, whether there are NULLs, a
//! spare byte, rows as `u32`, base as `i64`), then the validity bitmap if there
//! are NULLs, then the body. Each section starts at a multiple of 16 bytes, and
//! numbers are little-endian.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, RecordBatch, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Field, Schema};
use arrow::error::{ArrowError, Result};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;

use crate::{
    Chunk, Lanes, Narrow, Rows, SLICE_ROWS, Slice, Text, gather, is_integer, is_view, with_lanes,
};

const _: () = assert!(cfg!(target_endian = "little"));

/// Part of every cache key and of the node protocol. Raise it when the bytes change.
pub const FORMAT_VERSION: u32 = 1;

const ALIGNMENT: usize = 16;
const NARROW: u8 = 1;
const CODED: u8 = 2;
const TEXT: u8 = 3;
const FIXED: u8 = 4;
const ARROW_IPC: u8 = 5;

/// Whether encoded bytes are checked before they are used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Validation {
    is_full: bool,
}

impl Validation {
    /// Every offset, code and string is checked.
    pub const FULL: Self = Self { is_full: true };

    /// Only lengths and types are checked.
    ///
    /// # Safety
    ///
    /// The bytes must be those that [`encode`](crate::encode) gave for the same type. Any others
    /// may become strings that are not UTF-8.
    pub const unsafe fn skipped() -> Self {
        Self { is_full: false }
    }
}

struct PartWriter(MutableBuffer);

impl PartWriter {
    fn new(form: u8, rows: usize, nulls: Option<&NullBuffer>, body_bytes: usize) -> Self {
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let bitmap_bytes = nulls.map_or(0, |_| rows.div_ceil(8));
        let mut part = Self(MutableBuffer::new(
            3 * ALIGNMENT + bitmap_bytes + body_bytes,
        ));
        part.0
            .extend_from_slice(&[form, 0, u8::from(nulls.is_some()), 0]);
        part.0.push(rows as u32);
        part.0.push(0_i64);
        if let Some(nulls) = nulls {
            part.0
                .extend_from_slice(&nulls.inner().sliced()[..bitmap_bytes]);
            part.pad();
        }
        part
    }

    fn pad(&mut self) {
        self.0.resize(self.0.len().next_multiple_of(ALIGNMENT), 0);
    }

    fn finish(self) -> Bytes {
        aligned_bytes(self.0)
    }
}

/// Hands an Arrow allocation over without losing its alignment.
pub fn aligned_bytes(buffer: MutableBuffer) -> Bytes {
    struct Owner(MutableBuffer);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Owner(buffer))
}

/// `frames` end to end, aligned for the encoding.
pub fn joined(frames: &[Bytes]) -> Bytes {
    let mut joined = MutableBuffer::new(frames.iter().map(Bytes::len).sum());
    for frame in frames {
        joined.extend_from_slice(frame);
    }
    aligned_bytes(joined)
}

pub(crate) fn narrow_part(values: &Narrow) -> Bytes {
    lanes_part(NARROW, values)
}

pub(crate) fn coded_part(codes: &Narrow) -> Bytes {
    lanes_part(CODED, codes)
}

fn lanes_part(form: u8, values: &Narrow) -> Bytes {
    fn width_of<T: ArrowNativeType>(_: &[T]) -> u8 {
        size_of::<T>() as u8
    }
    let (width, body) = with_lanes!(&values.lanes, lanes => (width_of(lanes), lanes.inner()));
    let mut part = PartWriter::new(form, values.len(), values.nulls.as_ref(), body.len());
    part.0[1] = width;
    part.0[8..16].copy_from_slice(&values.base.to_le_bytes());
    part.0.extend_from_slice(body);
    part.finish()
}

pub(crate) fn text_part<'a>(
    values: impl Iterator<Item = &'a [u8]>,
    nulls: Option<&NullBuffer>,
) -> Result<Bytes> {
    let values: Vec<&[u8]> = values.collect();
    let bytes: usize = values.iter().map(|value| value.len()).sum();
    if i32::try_from(bytes).is_err() {
        return Err(ArrowError::ComputeError(format!(
            "{} strings in a row hold more than 2 GiB",
            values.len()
        )));
    }
    let mut part = PartWriter::new(TEXT, values.len(), nulls, 4 * (values.len() + 1) + bytes);
    let mut end = 0_u32;
    part.0.push(end);
    for value in &values {
        end += value.len() as u32;
        part.0.push(end);
    }
    part.pad();
    for value in values {
        part.0.extend_from_slice(value);
    }
    Ok(part.finish())
}

pub(crate) fn array_part(array: &ArrayRef) -> Result<Bytes> {
    let data = array.to_data();
    if let (Some(width), [values]) = (array.data_type().primitive_width(), data.buffers()) {
        let body = &values[data.offset() * width..][..data.len() * width];
        let mut part = PartWriter::new(FIXED, array.len(), array.nulls(), body.len());
        part.0.extend_from_slice(body);
        return Ok(part.finish());
    }
    let schema = Schema::new(vec![Field::new("", array.data_type().clone(), true)]);
    let batch = RecordBatch::try_new(Arc::new(schema), vec![array.clone()])?;
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&batch)?;
    let body = writer.into_inner()?;
    let mut part = PartWriter::new(ARROW_IPC, array.len(), None, body.len());
    part.0.extend_from_slice(&body);
    Ok(part.finish())
}

pub(crate) fn malformed() -> ArrowError {
    ArrowError::ParseError("an encoded column is malformed".to_owned())
}

fn ensure(condition: bool) -> Result<()> {
    condition.then_some(()).ok_or_else(malformed)
}

/// The sections of a part that have not been read yet.
struct PartReader(Buffer);

impl PartReader {
    fn take(&mut self, bytes: usize) -> Result<Buffer> {
        ensure(bytes <= self.0.len())?;
        let section = self.0.slice_with_length(0, bytes);
        self.0
            .advance(bytes.next_multiple_of(ALIGNMENT).min(self.0.len()));
        Ok(section)
    }

    fn values<T: ArrowNativeType>(&mut self, count: usize) -> Result<ScalarBuffer<T>> {
        let section = self.take(count * size_of::<T>())?;
        ensure(section.as_ptr().cast::<T>().is_aligned())?;
        Ok(section.into())
    }

    fn lanes(&mut self, width: u8, rows: usize) -> Result<Lanes> {
        Ok(match width {
            1 => Lanes::I8(self.values(rows)?),
            2 => Lanes::I16(self.values(rows)?),
            4 => Lanes::I32(self.values(rows)?),
            8 => Lanes::I64(self.values(rows)?),
            _ => return Err(malformed()),
        })
    }
}

impl Chunk {
    /// Reads what [`encode`](crate::encode) wrote. The slices point into `parts`.
    pub fn parse(data_type: &DataType, parts: Vec<Bytes>, validation: Validation) -> Result<Self> {
        let mut parts = parts.into_iter();
        let first = parts.next().ok_or_else(malformed)?;
        let dictionary = if first.is_empty() {
            None
        } else {
            let entries = parse_slice(data_type, first, None, validation)?;
            ensure(matches!(entries, Slice::Text(_)))?;
            Some(gather(
                data_type,
                &[(&entries, Rows::Run(0..entries.len()))],
            )?)
        };
        let slices: Vec<Slice> = parts
            .map(|part| parse_slice(data_type, part, dictionary.as_ref(), validation))
            .collect::<Result<_>>()?;
        ensure(slices.iter().all(|slice| slice.len() <= SLICE_ROWS))?;
        Ok(Self {
            data_type: data_type.clone(),
            slices,
        })
    }
}

fn parse_slice(
    data_type: &DataType,
    part: Bytes,
    dictionary: Option<&ArrayRef>,
    validation: Validation,
) -> Result<Slice> {
    let mut part = PartReader(Buffer::from(part));
    let header: ScalarBuffer<i64> = part.values(2)?;
    let [form, width, has_nulls, _, rows @ ..] = header[0].to_le_bytes();
    let (rows, base) = (u32::from_le_bytes(rows) as usize, header[1]);
    let nulls = match has_nulls {
        0 => None,
        _ => Some(BooleanBuffer::new(part.take(rows.div_ceil(8))?, 0, rows).into()),
    };

    match form {
        NARROW if is_integer(data_type) => {
            let lanes = part.lanes(width, rows)?;
            Ok(Slice::Narrow(Narrow { base, lanes, nulls }))
        }
        CODED => {
            let dictionary = dictionary.ok_or_else(malformed)?.clone();
            let lanes = part.lanes(width, rows)?;
            let codes = Narrow { base, lanes, nulls };
            if validation.is_full
                && let Some((low, high)) = codes.bounds()
            {
                ensure(0 <= low && low <= high && high < dictionary.len() as i64)?;
            }
            Ok(Slice::Coded { codes, dictionary })
        }
        TEXT if is_view(data_type) => {
            let offsets: ScalarBuffer<u32> = part.values(rows + 1)?;
            let data = part.take(offsets[rows] as usize)?;
            if validation.is_full {
                ensure(offsets.is_sorted())?;
                if data_type == &DataType::Utf8View {
                    let text = std::str::from_utf8(&data).map_err(|_| malformed())?;
                    ensure(offsets.iter().all(|&at| text.is_char_boundary(at as usize)))?;
                }
            }
            Ok(Slice::Text(Text {
                offsets,
                gap: 0,
                data,
                nulls,
                is_utf8: data_type == &DataType::Utf8View,
            }))
        }
        FIXED => {
            let width = data_type.primitive_width().ok_or_else(malformed)?;
            let data = ArrayData::builder(data_type.clone())
                .len(rows)
                .nulls(nulls)
                .add_buffer(part.take(rows * width)?);
            Ok(Slice::Plain(make_array(data.build()?)))
        }
        ARROW_IPC => {
            // Arrow panics on some lengths that do not fit their buffers.
            let decoding =
                std::panic::AssertUnwindSafe(|| StreamDecoder::new().decode(&mut part.0));
            let batch = std::panic::catch_unwind(decoding).map_err(|_| malformed())??;
            let array = batch.and_then(|batch| batch.columns().first().cloned());
            let array = array.ok_or_else(malformed)?;
            ensure(array.len() == rows && array.data_type() == data_type)?;
            Ok(Slice::Plain(array))
        }
        _ => Err(malformed()),
    }
}
