//! Filter loops over narrowed values, with vector instructions chosen at run time.
//!
//! A mask has one byte a row, 1 to keep it and 0 to drop it.

use arrow::buffer::NullBuffer;
use multiversion::multiversion;

use crate::{Lane, Narrow, with_lanes};

/// Which outcomes of comparing two values keep a row.
#[derive(Debug, Clone, Copy)]
pub struct Outcomes {
    /// The left value is less.
    pub less: bool,
    /// The two are equal.
    pub equal: bool,
    /// The left value is greater.
    pub greater: bool,
}

/// Keeps the rows whose value is in `low..=high`.
pub fn keep_between(mask: &mut [u8], values: &Narrow, low: i128, high: i128) {
    let base = values.base as i128;
    with_lanes!(&values.lanes, lanes => between(mask, lanes, low - base, high - base));
    keep_valid(mask, values.nulls.as_ref());
}

#[multiversion(targets("x86_64+avx2+avx512f+avx512bw", "x86_64+avx2"))]
fn between<L: Lane>(mask: &mut [u8], lanes: &[L], low: i128, high: i128) {
    let (low, high) = (low.max(L::LOWEST as i128), high.min(L::HIGHEST as i128));
    if low > high {
        return mask.fill(0);
    }
    let (low, high) = (L::truncate(low as i64), L::truncate(high as i64));
    for (keep, &lane) in mask.iter_mut().zip(lanes) {
        *keep &= u8::from((lane >= low) & (lane <= high));
    }
}

/// Keeps the rows where `left` compares to `right` with one of `outcomes`.
pub fn keep_ordered(mask: &mut [u8], left: &Narrow, right: &Narrow, outcomes: Outcomes) {
    let bases = (left.base, right.base);
    with_lanes!(&left.lanes, a => with_lanes!(&right.lanes, b => ordered(mask, a, b, bases, outcomes)));
    keep_valid(mask, left.nulls.as_ref());
    keep_valid(mask, right.nulls.as_ref());
}

#[multiversion(targets("x86_64+avx2"))]
fn ordered<A: Lane, B: Lane>(
    mask: &mut [u8],
    left: &[A],
    right: &[B],
    bases: (i64, i64),
    outcomes: Outcomes,
) {
    #[inline(always)]
    fn wanted<T: Ord>(a: T, b: T, outcomes: Outcomes) -> u8 {
        u8::from(
            (outcomes.less & (a < b)) | (outcomes.equal & (a == b)) | (outcomes.greater & (a > b)),
        )
    }
    let rows = mask.iter_mut().zip(left.iter().zip(right));
    let shift = bases.0 as i128 - bases.1 as i128;
    if size_of::<A>() <= 2 && size_of::<B>() <= 2 && shift.abs() < 1 << 30 {
        // Twice the rows in each instruction.
        for (keep, (a, b)) in rows {
            *keep &= wanted(a.widen() as i32 + shift as i32, b.widen() as i32, outcomes);
        }
    } else {
        for (keep, (a, b)) in rows {
            let (a, b) = (
                bases.0.wrapping_add(a.widen()),
                bases.1.wrapping_add(b.widen()),
            );
            *keep &= wanted(a, b, outcomes);
        }
    }
}

fn keep_valid(mask: &mut [u8], nulls: Option<&NullBuffer>) {
    if let Some(nulls) = nulls {
        for row in (!nulls.inner()).set_indices() {
            mask[row] = 0;
        }
    }
}

/// For each byte, the places of its set bits.
static SET_BITS: [[u16; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut bits, mut nth) = (byte, 0);
        while bits != 0 {
            table[byte][nth] = bits.trailing_zeros() as u16;
            (bits, nth) = (bits & (bits - 1), nth + 1);
        }
        byte += 1;
    }
    table
};

/// The numbers of the rows that `mask` keeps, or `None` if it keeps all.
#[multiversion(targets("x86_64+avx2+bmi1+popcnt"))]
pub fn kept_rows(mask: &[u8]) -> Option<Vec<u16>> {
    let kept = mask
        .iter()
        .map(|&keep| keep as u16)
        .fold(0, u16::wrapping_add) as usize;
    if kept == mask.len() {
        return None;
    }
    if kept == 0 {
        return Some(vec![]);
    }
    // Eight rows are written at a time, and the next eight overwrite those that were not kept.
    let (mut rows, mut count) = (vec![0; kept + 8], 0);
    let (blocks, tail) = mask.as_chunks::<64>();
    for (block, bytes) in blocks.iter().enumerate() {
        let mut bits = 0;
        for (index, eight) in bytes.as_chunks::<8>().0.iter().enumerate() {
            // The multiplication moves each byte's low bit into the top byte.
            let packed = u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
            bits |= packed << (8 * index);
        }
        if bits == 0 {
            continue;
        }
        for (index, byte) in bits.to_le_bytes().into_iter().enumerate() {
            let first = (block * 64 + index * 8) as u16;
            let eight = SET_BITS[byte as usize].map(|place| first + place);
            rows[count..count + 8].copy_from_slice(&eight);
            count += byte.count_ones() as usize;
        }
    }
    rows.truncate(count);
    let in_tail = (blocks.len() * 64..)
        .zip(tail)
        .filter(|(_, keep)| **keep == 1);
    rows.extend(in_tail.map(|(row, _)| row as u16));
    Some(rows)
}
