//! Rewrites a page's values as plain ones, so that a decoder of values knows one encoding.

use arrow::buffer::Buffer;
use parquet::basic::{Encoding, Type};
use parquet::schema::types::ColumnDescriptor;

use super::hybrid::{bits, varint};
use super::unpack::{GROUP, MAX_WIDTH, unpack, window};
use super::values::MAX_DECODED_BYTES;
use crate::Lane;

/// The `count` values of `body`. `None` if `encoding` is not one for the column's type.
pub(super) fn plain(
    body: Buffer,
    encoding: Encoding,
    column: &ColumnDescriptor,
    count: usize,
) -> Option<Buffer> {
    use Encoding::*;
    use Type::*;
    let fixed_width = usize::try_from(column.type_length()).ok();
    Some(match (encoding, column.physical_type()) {
        (PLAIN, _) => body,
        (RLE, BOOLEAN) => {
            let length = u32::from_le_bytes(*body.first_chunk()?) as usize;
            (length <= body.len() - 4).then_some(())?;
            bits(body.slice_with_length(4, length), 1, count)?.into_inner()
        }
        (DELTA_BINARY_PACKED, INT32) => Buffer::from_vec(deltas::<i32>(&mut &body[..], count)?),
        (DELTA_BINARY_PACKED, INT64) => Buffer::from_vec(deltas::<i64>(&mut &body[..], count)?),
        (DELTA_LENGTH_BYTE_ARRAY, BYTE_ARRAY) => strings(&body, std::iter::repeat(0), count, None)?,
        (DELTA_BYTE_ARRAY, of @ (BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY)) => {
            let mut rest = &body[..];
            let shared = deltas::<i32>(&mut rest, count)?;
            let width = fixed_width.filter(|_| of == FIXED_LEN_BYTE_ARRAY);
            strings(rest, shared.iter().copied(), count, width)?
        }
        (BYTE_STREAM_SPLIT, INT32 | FLOAT) => interleaved(&body, 4, count)?,
        (BYTE_STREAM_SPLIT, INT64 | DOUBLE) => interleaved(&body, 8, count)?,
        (BYTE_STREAM_SPLIT, FIXED_LEN_BYTE_ARRAY) => interleaved(&body, fixed_width?, count)?,
        _ => return None,
    })
}

fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

/// Takes `count` numbers, at least one, from the start of `bytes`.
fn deltas<T: Lane>(bytes: &mut &[u8], count: usize) -> Option<Vec<T>> {
    let mut size = || Some(u32::try_from(varint(bytes)?).ok()? as usize);
    let (block, miniblocks, stated) = (size()?, size()?, size()?);
    let miniblock = block.checked_div(miniblocks)?;
    let is_regular = miniblock > 0 && miniblock % GROUP == 0 && miniblock * miniblocks == block;
    (is_regular && stated == count).then_some(())?;

    let mut last = zigzag(bytes)?;
    let mut numbers = Vec::with_capacity(count);
    numbers.push(T::truncate(last));
    let mut groups = vec![[0; GROUP]; miniblock.min(count).div_ceil(GROUP)];
    while numbers.len() < count {
        let least = zigzag(bytes)?;
        for &width in bytes.split_off(..miniblocks)? {
            let (width, wanted) = (usize::from(width), miniblock.min(count - numbers.len()));
            // The widths of miniblocks after the last number may be anything.
            if wanted == 0 {
                break;
            }
            (width <= 64 && wanted * width <= bytes.len() * 8).then_some(())?;
            let mut next = |delta: u64| {
                last = last.wrapping_add(least.wrapping_add_unsigned(delta));
                T::truncate(last)
            };
            if width <= MAX_WIDTH {
                unpack(bytes, width, &mut groups[..wanted.div_ceil(GROUP)]);
                let deltas = groups.as_flattened()[..wanted].iter();
                numbers.extend(deltas.map(|&delta| next(delta.into())));
            } else {
                numbers.extend((0..wanted).map(|nth| {
                    let word = u128::from_le_bytes(window(&bytes[nth * width / 8..]));
                    next((word >> (nth * width % 8)) as u64 & u64::MAX >> (64 - width))
                }));
            }
            *bytes = bytes.get(miniblock / GROUP * width..).unwrap_or_default();
        }
    }
    Some(numbers)
}

/// Strings of which each starts with `shared` bytes of the one before it. `bytes` has the lengths
/// of the rest, and then the rest. Each goes behind its length, unless all are of one `width`.
fn strings(
    mut bytes: &[u8],
    shared: impl Iterator<Item = i32> + Clone,
    count: usize,
    width: Option<usize>,
) -> Option<Buffer> {
    let own = deltas::<i32>(&mut bytes, count)?;
    // A negative length becomes too long.
    let lengths = (shared.zip(own.iter())).map(|(a, &b)| (a as u32 as usize, b as u32 as usize));
    let total: usize = lengths.clone().map(|(shared, own)| 4 + shared + own).sum();
    (total <= MAX_DECODED_BYTES).then_some(())?;
    let (mut plain, mut last) = (Vec::<u8>::with_capacity(total), 0..0);
    for (shared, own) in lengths {
        (shared <= last.len() && width.is_none_or(|width| width == shared + own)).then_some(())?;
        if width.is_none() {
            plain.extend_from_slice(&((shared + own) as u32).to_le_bytes());
        }
        let start = plain.len();
        if shared > 0 {
            plain.extend_from_within(last.start..last.start + shared);
        }
        plain.extend_from_slice(bytes.split_off(..own)?);
        last = start..plain.len();
    }
    Some(Buffer::from_vec(plain))
}

/// Values of `width` bytes, from a stream for each of those bytes.
fn interleaved(streams: &[u8], width: usize, count: usize) -> Option<Buffer> {
    fn of_width<const WIDTH: usize>(streams: &[u8], count: usize) -> Vec<u8> {
        let streams: [_; WIDTH] = std::array::from_fn(|nth| &streams[nth * count..][..count]);
        let value = |at: usize| std::array::from_fn::<_, WIDTH, _>(|nth| streams[nth][at]);
        (0..count).map(value).collect::<Vec<_>>().into_flattened()
    }
    (streams.len() == count.checked_mul(width)?).then_some(())?;
    Some(Buffer::from_vec(match width {
        4 => of_width::<4>(streams, count),
        8 => of_width::<8>(streams, count),
        _ => (0..count)
            .flat_map(|at| streams[at..].iter().step_by(count).copied())
            .collect(),
    }))
}
