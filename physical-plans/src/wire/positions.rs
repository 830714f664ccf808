//! Match hints: which rows of a row group passed.
//!
//! Each slice has its count as a `u16`. Unless that is all its rows, a list of
//! `u16` or a bitmap follows, whichever is shorter.

use arrow::util::bit_iterator::BitIndexIterator;
use arrow::util::bit_util::set_bit;
use bytes::{Buf, BufMut};
use nearside_columns::{Selection, slice_lengths};

fn is_listed(count: usize, rows: usize) -> bool {
    count * 2 <= rows.div_ceil(8)
}

pub(crate) fn write_positions(selections: &[Selection], rows: usize, out: &mut Vec<u8>) {
    for (selection, rows) in selections.iter().zip(slice_lengths(rows)) {
        out.put_u16_le(selection.len() as u16);
        match selection {
            Selection::Some(picked) if is_listed(picked.len(), rows) => {
                picked.iter().for_each(|&row| out.put_u16_le(row));
            }
            Selection::Some(picked) if picked.len() < rows => {
                let start = out.len();
                out.resize(start + rows.div_ceil(8), 0);
                for &row in picked {
                    set_bit(&mut out[start..], row as usize);
                }
            }
            _ => {}
        }
    }
}

/// `None` unless `bytes` are exactly the positions of a row group of `rows` rows.
pub(crate) fn read_positions(mut bytes: &[u8], rows: usize) -> Option<Vec<Selection>> {
    let selections = slice_lengths(rows).map(|rows| {
        let count = bytes.try_get_u16_le().ok()? as usize;
        if count == rows {
            return Some(Selection::All(rows));
        }
        let picked: Vec<u16> = if is_listed(count, rows) {
            let list = bytes.split_off(..count * 2)?.as_chunks().0;
            list.iter().copied().map(u16::from_le_bytes).collect()
        } else {
            let bitmap = bytes.split_off(..rows.div_ceil(8))?;
            let set = BitIndexIterator::new(bitmap, 0, rows);
            set.map(|row| row as u16).collect()
        };
        let is_sound = picked.len() == count
            && picked.is_sorted_by(|a, b| a < b)
            && picked.last().is_none_or(|&last| (last as usize) < rows);
        is_sound.then_some(Selection::Some(picked))
    });
    let selections = selections.collect::<Option<_>>()?;
    bytes.is_empty().then_some(selections)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn positions_round_trip_and_damage_never_points_outside() {
        let mut random = StdRng::seed_from_u64(1);
        for (rows, share) in [
            (1, 0.5),
            (9, 0.3),
            (20_000, 0.0),
            (20_000, 0.06),
            (16_384, 0.9),
            (9000, 1.0),
        ] {
            let selections: Vec<_> = slice_lengths(rows)
                .map(|rows| {
                    let mut selection = Selection::All(rows);
                    selection.retain(|_| random.random_bool(share));
                    selection
                })
                .collect();
            let mut bytes = vec![];
            write_positions(&selections, rows, &mut bytes);
            assert_eq!(read_positions(&bytes, rows), Some(selections));
            assert_eq!(read_positions(&bytes[1..], rows), None);
            for _ in 0..200 {
                let mut damaged = bytes.clone();
                damaged[random.random_range(0..bytes.len())] = random.random();
                let read = read_positions(&damaged, rows).unwrap_or_default();
                for (mut selection, rows) in read.into_iter().zip(slice_lengths(rows)) {
                    selection.retain(|row| row < rows || panic!("row {row} of {rows}"));
                }
            }
        }
    }
}
