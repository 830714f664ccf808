//! Parquet's hybrid of repeated and bit-packed runs, in which levels and dictionary codes are stored.

use arrow::array::BooleanBufferBuilder;
use multiversion::multiversion;

/// Numbers are packed in groups of this many, so a group has as many bytes as a number has bits.
const GROUP: usize = 8;
/// The bytes that unpacking a group may touch.
const WINDOW: usize = 40;

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for shift in (0..35).step_by(7) {
        let byte = bytes.split_off_first()?;
        number |= usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

/// Whether numbers of up to eight bits start with a single run of `count` times `number`.
pub(super) fn is_all(mut bytes: &[u8], number: u8, count: usize) -> bool {
    varint(&mut bytes).is_some_and(|head| head % 2 == 0 && head / 2 >= count)
        && bytes.first() == Some(&number)
}

/// Puts `count` numbers of `width` bits at the start of `out`, and returns the greatest.
pub(super) fn decode(mut bytes: &[u8], width: u8, count: usize, out: &mut Vec<u32>) -> Option<u32> {
    let width = usize::from(width);
    let unpack = UNPACKERS.get(width)?;
    out.resize(out.len().max(count + GROUP), 0);
    let mut done = 0;
    while done < count {
        let head = varint(&mut bytes)?;
        let length = head / 2;
        if head % 2 == 0 {
            let value = bytes.split_off(..width.div_ceil(8))?.iter().rev();
            let value = value.fold(0, |value, &byte| value << 8 | u32::from(byte));
            let end = count.min(done + length);
            out[done..end].fill(value);
            done = end;
        } else {
            let wanted = (length * GROUP).min(count - done);
            // Some writers leave out the padding of the last group.
            ((wanted * width).div_ceil(8) <= bytes.len()).then_some(())?;
            let groups = out[done..].as_chunks_mut().0;
            unpack(bytes, &mut groups[..wanted.div_ceil(GROUP)]);
            bytes = bytes.get(length * width..).unwrap_or_default();
            done += wanted;
        }
    }
    Some(greatest(&out[..count]))
}

#[multiversion(targets("x86_64+avx2"))]
fn greatest(numbers: &[u32]) -> u32 {
    numbers.iter().copied().fold(0, u32::max)
}

type Unpacker = fn(&[u8], &mut [[u32; GROUP]]);

macro_rules! unpackers {
    ($($width:literal)*) => { [$(unpack::<$width>),*] };
}
const UNPACKERS: [Unpacker; 33] = unpackers!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
);

fn unpack<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; GROUP]]) {
    #[inline(always)]
    fn numbers<const WIDTH: usize>(window: &[u8; WINDOW], group: &mut [u32; GROUP]) {
        for (index, number) in group.iter_mut().enumerate() {
            let mut word = [0; 8];
            word.copy_from_slice(&window[index * WIDTH / 8..][..8]);
            *number = (u64::from_le_bytes(word) >> (index * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32;
        }
    }
    for (index, group) in groups.iter_mut().enumerate() {
        let rest = bytes.get(index * WIDTH..).unwrap_or_default();
        match rest.first_chunk() {
            Some(window) => numbers::<WIDTH>(window, group),
            None => numbers::<WIDTH>(&padded(rest), group),
        }
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; WINDOW] {
    let mut window = [0; WINDOW];
    window[..rest.len()].copy_from_slice(rest);
    window
}

/// Appends numbers that are each 0 or 1.
pub(super) fn append_bits(numbers: &[u32], bits: &mut BooleanBufferBuilder) {
    for numbers in numbers.chunks(32) {
        let word = (numbers.iter().rev()).fold(0, |word, &number| word << 1 | number);
        bits.append_word(word.into(), numbers.len());
    }
}
