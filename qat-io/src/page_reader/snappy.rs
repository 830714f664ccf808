//! Snappy's raw format, decoded into memory that was not initialized.
//!
//! Short literals and copies alternate unpredictably, so, as in Google's decoder, both are one
//! copy of a fixed size whose source is chosen without a branch.

use std::hint::select_unpredictable;
use std::ptr;

/// How far a copy may read and write beyond its last byte.
pub(super) const SLACK: usize = 64;
/// The longest element that the quick loop takes.
const SHORT: usize = 64;

const LITERAL: usize = 0;

/// For each tag, the element's length, and above that byte what the tag gives of its offset. A short
/// literal has an offset that is not below its length, and what the quick loop leaves has none.
const TAGS: [u16; 256] = {
    let (mut tags, mut tag) = ([0; 256], 0);
    while tag < 256 {
        let high = tag as u16 >> 2;
        tags[tag] = match tag & 3 {
            LITERAL if high < 60 => (high + 1) | 1 << 8,
            1 => ((high & 7) + 4) | (high >> 3) << 8,
            2 => high + 1,
            _ => 0xff,
        };
        tag += 1;
    }
    tags
};

/// Appends the `size` bytes that `input` holds. `None` if it is damaged or holds another number.
pub(super) fn decompress(mut input: &[u8], size: usize, output: &mut Vec<u8>) -> Option<()> {
    (stated_size(&mut input)? == size).then_some(())?;
    output.try_reserve_exact(size.checked_add(SLACK)?).ok()?;
    let start = output.spare_capacity_mut().as_mut_ptr().cast::<u8>();
    let mut done = 0;
    while !input.is_empty() {
        // SAFETY: `size + SLACK` bytes were reserved at `start`, of which `done` have been written.
        unsafe {
            (input, done) = short_elements(input, start, done, size);
            done = any_element(&mut input, start, done, size)?;
        }
    }
    // SAFETY: the elements follow each other, so all `size` bytes have been written.
    (done == size).then(|| unsafe { output.set_len(output.len() + size) })
}

fn stated_size(input: &mut &[u8]) -> Option<usize> {
    let mut size = 0_u64;
    for shift in (0..35).step_by(7) {
        let byte = input.split_off_first()?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return size.try_into().ok();
        }
    }
    None
}

/// # Safety
///
/// `BYTES` must be readable at `from` and writable at `to`. They may overlap.
#[inline(always)]
unsafe fn copy<const BYTES: usize>(from: *const u8, to: *mut u8) {
    // SAFETY: as above. The bytes are not looked at, so they need not be initialized.
    unsafe { ptr::copy(from, to, BYTES) }
}

/// Decodes up to an element that is long, overlaps itself, is damaged or is near an end.
/// Returns the rest of `input`, which is not empty unless it was, and the new `done`.
///
/// # Safety
///
/// `start` must be writable for `size + SLACK` bytes, of which `done <= size` are initialized.
#[inline(always)]
unsafe fn short_elements(
    input: &[u8],
    start: *mut u8,
    mut done: usize,
    size: usize,
) -> (&[u8], usize) {
    let input_end = input.len().saturating_sub(SHORT + 2);
    let output_end = size.saturating_sub(SHORT);
    let (bytes, mut at) = (input.as_ptr(), 0);
    let mut tag = input.first().map_or(0, |&tag| usize::from(tag));
    while at < input_end && done < output_end {
        // SAFETY: `SHORT + 2` bytes follow the tag, and `SHORT` more fit the output. A copy's source
        // starts within what is done, and its `length` bytes end there too.
        unsafe {
            let (kind, entry) = (tag & 3, usize::from(TAGS[tag & 0xff]));
            let body = bytes.add(at + 1);
            let stated = usize::from(u16::from_le_bytes(body.cast::<[u8; 2]>().read()));
            let mask = (0x0000_ffff_00ff_0000_u64 >> (16 * kind)) as usize;
            let (length, offset) = (entry & 0xff, (entry & !0xff) | (stated & mask));
            if offset < length || offset > done {
                break;
            }
            let to = start.add(done);
            let from = select_unpredictable(kind == LITERAL, body, to.sub(offset).cast_const());
            // Both candidates for the next tag are loaded before it is known which one it is.
            let (after_literal, after_copy) = ((tag >> 2) + 1, kind);
            let next_tags = (
                body.add(after_literal).read_volatile(),
                body.add(after_copy).read_volatile(),
            );
            tag = select_unpredictable(kind == LITERAL, next_tags.0 as usize, next_tags.1 as usize);
            at += 1 + select_unpredictable(kind == LITERAL, after_literal, after_copy);
            copy::<32>(from, to);
            if length > 32 {
                copy::<32>(from.add(32), to.add(32));
            }
            done += length;
        }
    }
    (&input[at..], done)
}

/// Decodes the first element of `input`, and returns the new `done`.
///
/// # Safety
///
/// As for [`short_elements`].
#[inline(always)]
unsafe fn any_element(
    input: &mut &[u8],
    start: *mut u8,
    done: usize,
    size: usize,
) -> Option<usize> {
    fn number(input: &mut &[u8], bytes: usize) -> Option<usize> {
        let bytes = input.split_off(..bytes)?.iter().rev();
        Some(bytes.fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }
    let tag = usize::from(*input.split_off_first()?);
    let high = tag >> 2;
    let (length, offset) = match tag & 3 {
        LITERAL => {
            let length = match high {
                ..60 => high + 1,
                _ => number(input, high - 59)?.checked_add(1)?,
            };
            let literal = input
                .split_off(..length)
                .filter(|_| length <= size - done)?;
            // SAFETY: it fits, and the output is not the input.
            unsafe { ptr::copy_nonoverlapping(literal.as_ptr(), start.add(done), length) };
            return Some(done + length);
        }
        1 => ((high & 7) + 4, (high >> 3) << 8 | number(input, 1)?),
        2 => (high + 1, number(input, 2)?),
        _ => (high + 1, number(input, 4)?),
    };
    ((1..=done).contains(&offset) && length <= size - done).then_some(())?;
    // SAFETY: the source starts within what is done, and each step starts before the element's end.
    unsafe {
        let (mut from, mut copied) = (start.add(done - offset), 0);
        // A pattern that repeats is doubled until it is as long as a step.
        while copied < length && offset + copied < 16 {
            copy::<16>(from, start.add(done + copied));
            copied = 2 * copied + offset;
        }
        while copied < length {
            copy::<16>(from, start.add(done + copied));
            (from, copied) = (from.add(16), copied + 16);
        }
    }
    Some(done + length)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// Elements of every kind, also those that no compressor writes, and the size that they give.
    fn random_stream(random: &mut StdRng) -> (Vec<u8>, usize) {
        let (mut elements, mut size) = (vec![], 0_usize);
        for _ in 0..random.random_range(0..150) {
            let reach = [3, 20, 70, 2047][random.random_range(0..4)];
            let offset = random.random_range(1..=size.clamp(1, reach));
            let mut length: usize = random.random_range(1..=64);
            match random.random_range(0..5).min(size * 4) {
                0 | 1 => {
                    if length > 56 {
                        let bytes = random.random_range(1..=4);
                        length = random.random_range(1..=256);
                        elements.push((59 + bytes as u8) << 2);
                        elements.extend(&(length - 1).to_le_bytes()[..bytes]);
                    } else {
                        elements.push((length as u8 - 1) << 2);
                    }
                    elements.extend((0..length).map(|_| random.random::<u8>()));
                }
                2 => {
                    length = 4 + length % 8;
                    let tag = (offset >> 8) << 5 | (length - 4) << 2 | 1;
                    elements.extend([tag as u8, offset as u8]);
                }
                kind => {
                    elements.push(((length - 1) << 2 | (kind - 1)) as u8);
                    elements.extend(&offset.to_le_bytes()[..2 * (kind - 2)]);
                }
            }
            size += length;
        }
        let stated = [
            size as u8 | 0x80,
            (size >> 7) as u8 | 0x80,
            (size >> 14) as u8,
        ];
        ([&stated[..], &elements].concat(), size)
    }

    #[test]
    fn whole_and_damaged_streams_give_what_the_snap_crate_gives() {
        for seed in 0..300 {
            let random = &mut StdRng::seed_from_u64(seed);
            let (whole, size) = random_stream(random);
            for damage in 0..10 {
                let (mut stream, at) = (whole.clone(), random.random_range(0..whole.len()));
                match damage {
                    0 => {}
                    1 => stream.truncate(at.max(1)),
                    2 => stream.extend_from_slice(&whole[at..]),
                    _ => stream[at] ^= 1 << random.random_range(0..8),
                }
                let mut expected = vec![0; size];
                let written = snap::raw::Decoder::new().decompress(&stream, &mut expected);
                let expected = (written == Ok(size)).then_some(&expected[..]);
                assert!(damage > 0 || expected.is_some(), "seed {seed}");

                // What lies before the output and after its slack must stay as it is.
                let mut output = vec![7; 3 + size + SLACK + 100];
                output.truncate(3);
                let found = decompress(&stream, size, &mut output).map(|()| &output[3..]);
                assert!(found == expected, "seed {seed}, damage {damage}");
                assert_eq!(output[..3], [7; 3]);
                let beyond = output.spare_capacity_mut().last_chunk::<100>().unwrap();
                // SAFETY: they were initialized above.
                assert_eq!(beyond.map(|byte| unsafe { byte.assume_init() }), [7; 100]);
            }
        }
    }
}
