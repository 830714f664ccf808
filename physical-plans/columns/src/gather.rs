//! Turns chosen rows of slices into an Arrow array.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::builder::make_view;
use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BooleanBufferBuilder, StringViewArray,
    UInt16Array, make_array, new_empty_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::error::{ArrowError, Result};
use multiversion::multiversion;

use crate::{Lane, Narrow, Slice, Text, is_view, with_lanes};

/// Strings up to this long live inside their view.
pub const INLINE_BYTES: usize = 12;

/// Some rows of one slice, in ascending order.
#[derive(Debug, Clone)]
pub enum Rows<'a> {
    /// Neighbours.
    Run(Range<usize>),
    /// Any rows.
    Picked(&'a [u16]),
}

impl Rows<'_> {
    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Picked(rows) => rows.len(),
        }
    }

    /// The lowest.
    #[inline]
    pub fn first(&self) -> Option<usize> {
        match self {
            Self::Run(run) => run.clone().next(),
            Self::Picked(rows) => rows.first().map(|&row| row as usize),
        }
    }

    /// The rows before `end`, and the others.
    #[inline]
    pub fn split_before(self, end: usize) -> (Self, Self) {
        match self {
            Self::Run(run) => {
                let end = end.clamp(run.start, run.end);
                (Self::Run(run.start..end), Self::Run(end..run.end))
            }
            Self::Picked(rows) => {
                let (before, after) = rows.split_at(rows.partition_point(|&r| (r as usize) < end));
                (Self::Picked(before), Self::Picked(after))
            }
        }
    }

    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(usize)) {
        match self {
            Self::Run(run) => run.clone().for_each(visit),
            Self::Picked(rows) => rows.iter().for_each(|&row| visit(row as usize)),
        }
    }
}

type Piece<'a> = (&'a Slice, Rows<'a>);

/// One array with the rows of all `pieces`, which are of one chunk.
pub fn gather(data_type: &DataType, pieces: &[Piece<'_>]) -> Result<ArrayRef> {
    let all = |is: fn(&Slice) -> bool| pieces.iter().all(|(slice, _)| is(slice));
    match pieces {
        [] => Ok(new_empty_array(data_type)),
        [(Slice::Plain(array), Rows::Run(run))] => Ok(array.slice(run.start, run.len())),
        [(Slice::Plain(array), Rows::Picked(rows))] => {
            Ok(take(array, &UInt16Array::from(rows.to_vec()), None)?)
        }
        _ if all(|slice| matches!(slice, Slice::Narrow(_))) => integers(data_type, pieces),
        _ if all(|slice| matches!(slice, Slice::Coded { .. } | Slice::Text(_))) => {
            strings(data_type, pieces)
        }
        _ => {
            let arrays: Vec<ArrayRef> = pieces
                .chunks(1)
                .map(|piece| gather(data_type, piece))
                .collect::<Result<_>>()?;
            Ok(concat(&arrays.iter().map(Arc::as_ref).collect::<Vec<_>>())?)
        }
    }
}

fn row_count(pieces: &[Piece<'_>]) -> usize {
    pieces.iter().map(|(_, rows)| rows.len()).sum()
}

fn nulls_of(pieces: &[Piece<'_>]) -> Option<NullBuffer> {
    fn of(slice: &Slice) -> Option<&NullBuffer> {
        match slice {
            Slice::Narrow(values) | Slice::Coded { codes: values, .. } => values.nulls.as_ref(),
            Slice::Text(text) => text.nulls.as_ref(),
            Slice::Plain(array) => array.nulls(),
        }
    }
    pieces.iter().find_map(|(slice, _)| of(slice))?;
    let mut valid = BooleanBufferBuilder::new(row_count(pieces));
    for (slice, rows) in pieces {
        match (of(slice), rows) {
            (None, _) => valid.append_n(rows.len(), true),
            (Some(nulls), Rows::Run(run)) => {
                valid.append_buffer(&nulls.inner().slice(run.start, run.len()));
            }
            (Some(nulls), Rows::Picked(rows)) => {
                let picked = picked_bits(nulls.validity(), nulls.offset(), rows);
                valid.append_packed_range(0..rows.len(), &picked);
            }
        }
    }
    Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0)
}

/// The bits of `rows`, packed. That of row 0 is `offset` bits into `bytes`.
#[multiversion(targets("x86_64+bmi1+bmi2"))]
pub(crate) fn picked_bits(bytes: &[u8], offset: usize, rows: &[u16]) -> Vec<u8> {
    #[inline(always)]
    fn packed(bytes: &[u8], offset: usize, rows: &[u16]) -> u8 {
        let mut byte = 0_u32;
        for (nth, &row) in rows.iter().enumerate() {
            let place = offset + row as usize;
            byte |= ((u32::from(bytes[place / 8]) >> (place % 8)) & 1) << nth;
        }
        byte as u8
    }
    let (eights, tail) = rows.as_chunks::<8>();
    let mut picked = vec![0_u8; eights.len() + 1];
    for (byte, eight) in picked.iter_mut().zip(eights) {
        *byte = packed(bytes, offset, eight);
    }
    picked[eights.len()] = packed(bytes, offset, tail);
    picked
}

fn integers(data_type: &DataType, pieces: &[Piece<'_>]) -> Result<ArrayRef> {
    fn widened<T: ArrowNativeType>(pieces: &[Piece<'_>], cast: impl Fn(i64) -> T) -> Buffer {
        let mut out = Vec::with_capacity(row_count(pieces));
        for (slice, rows) in pieces {
            if let Slice::Narrow(values) = slice {
                append(&mut out, values, rows, &cast);
            }
        }
        Buffer::from_vec(out)
    }
    let values = match data_type.primitive_width() {
        Some(1) => widened(pieces, |v| v as i8),
        Some(2) => widened(pieces, |v| v as i16),
        Some(4) => widened(pieces, |v| v as i32),
        Some(8) => widened(pieces, |v| v),
        _ => widened(pieces, |v| v as i128),
    };
    let data = ArrayData::builder(data_type.clone())
        .len(row_count(pieces))
        .nulls(nulls_of(pieces))
        .add_buffer(values);
    Ok(make_array(data.build()?))
}

fn append<T>(out: &mut Vec<T>, values: &Narrow, rows: &Rows<'_>, map: impl Fn(i64) -> T) {
    with_lanes!(&values.lanes, lanes => append_lanes(out, lanes, values.base, rows, map));
}

#[multiversion(targets("x86_64+avx2"))]
fn append_lanes<L: Lane, T, F: Fn(i64) -> T>(
    out: &mut Vec<T>,
    lanes: &[L],
    base: i64,
    rows: &Rows<'_>,
    map: F,
) {
    let value = |lane: L| map(base.wrapping_add(lane.widen()));
    match rows {
        Rows::Run(run) => out.extend(lanes[run.clone()].iter().map(|&lane| value(lane))),
        Rows::Picked(rows) => out.extend(rows.iter().map(|&row| value(lanes[row as usize]))),
    }
}

fn views_of(dictionary: &ArrayRef) -> (&[u128], &[Buffer]) {
    match dictionary.as_string_view_opt() {
        Some(strings) => (strings.views(), strings.data_buffers()),
        None => {
            let binary = dictionary.as_binary_view();
            (binary.views(), binary.data_buffers())
        }
    }
}

fn strings(data_type: &DataType, pieces: &[Piece<'_>]) -> Result<ArrayRef> {
    let shared = pieces.iter().find_map(|(slice, _)| match slice {
        Slice::Coded { dictionary, .. } => Some(dictionary),
        _ => None,
    });
    let belongs = |(slice, _): &Piece<'_>| match (slice, shared) {
        (Slice::Coded { dictionary, .. }, Some(shared)) => {
            Arc::ptr_eq(dictionary, shared) && dictionary.data_type() == data_type
        }
        (Slice::Text(text), _) => text.is_utf8 || data_type != &DataType::Utf8View,
        _ => false,
    };
    if !is_view(data_type) || !pieces.iter().all(belongs) {
        let message = format!("the slices are not those of one chunk of {data_type}");
        return Err(ArrowError::InvalidArgumentError(message));
    }
    let mut views = Vec::with_capacity(row_count(pieces));
    // The dictionary's views number their buffers from zero, so those go first.
    let mut buffers = shared.map_or(vec![], |dictionary| views_of(dictionary).1.to_vec());

    for (slice, rows) in pieces {
        match slice {
            Slice::Coded { codes, dictionary } => {
                let entries = views_of(dictionary).0;
                // A NULL row's code may be anything; it becomes the empty string.
                let view = |code: i64| entries.get(code as usize).copied().unwrap_or(0);
                append(&mut views, codes, rows, view);
            }
            Slice::Text(text) => append_text(&mut views, &mut buffers, text, rows),
            Slice::Narrow(_) | Slice::Plain(_) => {}
        }
    }

    let (views, nulls) = (views.into(), nulls_of(pieces));
    // SAFETY: each view was made from a checked range of the buffer that it
    // names, or copied from a valid array whose buffers keep their numbers. For
    // `Utf8View`, `belongs` has shown that all of them are UTF-8.
    Ok(unsafe {
        match data_type {
            DataType::Utf8View => Arc::new(StringViewArray::new_unchecked(views, buffers, nulls)),
            _ => Arc::new(BinaryViewArray::new_unchecked(views, buffers, nulls)),
        }
    })
}

/// As `make_view`, without a branch on the length, which would often be mispredicted.
#[inline(always)]
fn view_of(data: &[u8], place: Range<usize>, buffer: u32) -> u128 {
    /// By length, the bits of a view that hold bytes of its string.
    const KEPT: [u128; INLINE_BYTES + 2] = {
        let (mut kept, mut length) = ([(u32::MAX as u128) << 32; INLINE_BYTES + 2], 0);
        while length <= INLINE_BYTES {
            kept[length] = ((1 << (8 * length)) - 1) << 32;
            length += 1;
        }
        kept
    };
    let (start, length) = (place.start, place.len());
    let (Some(bytes), true) = (data[start..].first_chunk(), place.end <= data.len()) else {
        return make_view(&data[place], buffer, start as u32);
    };
    let inline = u128::from_le_bytes(*bytes) << 32 & KEPT[length.min(INLINE_BYTES + 1)];
    let address = (start as u64) << 32 | u64::from(buffer);
    let address = select_unpredictable(length > INLINE_BYTES, address, 0);
    u128::from(address) << 64 | inline | length as u128
}

fn append_text(views: &mut Vec<u128>, buffers: &mut Vec<Buffer>, text: &Text, rows: &Rows<'_>) {
    let buffer = buffers.len() as u32;
    if rows.len() * 4 >= text.len() {
        let (data, mut longest) = (text.data.as_slice(), 0);
        let mut view = |row: usize| {
            let place = text.place(row);
            longest = longest.max(place.len());
            view_of(data, place, buffer)
        };
        match rows {
            Rows::Run(run) => views.extend(run.clone().map(view)),
            Rows::Picked(rows) => views.extend(rows.iter().map(|&row| view(row as usize))),
        }
        if longest > INLINE_BYTES {
            buffers.push(text.data.clone());
        }
        return;
    }
    // A few survivors are copied, so that they do not keep the whole slice pinned.
    let mut copied = Vec::new();
    rows.for_each(|row| {
        let value = text.value(row);
        views.push(make_view(value, buffer, copied.len() as u32));
        if value.len() > INLINE_BYTES {
            copied.extend_from_slice(value);
        }
    });
    if !copied.is_empty() {
        buffers.push(Buffer::from_vec(copied));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Chunk, Validation, encode};

    fn chunk(values: impl Iterator<Item = Vec<u8>>) -> Chunk {
        let array: ArrayRef = Arc::new(BinaryViewArray::from_iter_values(values));
        let parts = encode(&DataType::BinaryView, &[array]).unwrap();
        Chunk::parse(&DataType::BinaryView, parts, Validation::FULL).unwrap()
    }

    #[test]
    fn picked_rows_keep_their_nulls() {
        let values = (0..300_u16).map(|row| (row % 7 != 2).then_some(row));
        let array: ArrayRef = Arc::new(values.collect::<UInt16Array>().slice(5, 290));
        let slice = Slice::Plain(array.clone());
        for count in [0_u16, 1, 8, 13, 64, 95] {
            let rows: Vec<u16> = (0..count).map(|nth| nth * 3 + 1).collect();
            let pieces = [(&slice, Rows::Run(0..5)), (&slice, Rows::Picked(&rows))];
            let all = (0..5).chain(rows.iter().map(|&row| row as usize));
            let expected = all.map(|row| array.is_valid(row));
            assert!(nulls_of(&pieces).unwrap().iter().eq(expected));
        }
    }

    #[test]
    fn bytes_never_become_strings() {
        for distinct in [1, 200] {
            let chunk = chunk((0..200).map(|row| vec![0xff, row % distinct]));
            let pieces = [(&chunk.slices[0], Rows::Run(0..200))];
            assert_eq!(gather(&DataType::BinaryView, &pieces).unwrap().len(), 200);
            assert!(gather(&DataType::Utf8View, &pieces).is_err());
        }
    }

    #[test]
    fn the_codes_of_two_dictionaries_are_not_mixed() {
        let chunks = [1, 2].map(|byte| chunk(std::iter::repeat_n(vec![byte; 20], 200)));
        let pieces = chunks
            .each_ref()
            .map(|it| (&it.slices[0], Rows::Run(0..200)));
        assert!(gather(&DataType::BinaryView, &pieces).is_err());
    }
}
