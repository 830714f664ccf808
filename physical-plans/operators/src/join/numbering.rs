//! Numbers a set of integers from 0, with no gaps.

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;

use multiversion::multiversion;

use crate::yield_if_due;

/// A bitmap of this many places is at home in the processor's caches, however few its keys.
const FREE_PLACES: u64 = 1 << 21;
/// Up to here the bitmap is within three times a hash table's size. It is still the faster for
/// keys that come in order.
const MAX_PLACES_PER_KEY: u64 = 256;
const TOUCHED_KEYS: usize = 128;
/// So many rows are indexed between two chances to yield.
pub(super) const PIECE: usize = 8192;
pub(super) const ABSENT: u32 = u32::MAX;

pub(super) enum Numbering {
    /// A key's number is the count of the bits before its own. The last block has none set.
    Ranked {
        low: i64,
        blocks: Vec<Block>,
    },
    Hashed(Hashed),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Block {
    bits: u32,
    before: u32,
}

pub(super) struct Hashed {
    seed: u64,
    /// At most half are taken.
    slots: Vec<Slot>,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot {
    key: i64,
    number: u32,
}

fn ranked_bytes(span: u64) -> usize {
    (span / 32 + 2) as usize * size_of::<Block>()
}

pub(super) fn mixed(seed: u64, key: i64) -> u64 {
    let product = u128::from(seed ^ key as u64) * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

#[multiversion(targets("x86_64+avx2+avx512f+avx512vl", "x86_64+avx2"))]
pub(super) fn extremes(keys: &[i64]) -> (i64, i64) {
    let (mut low, mut high) = (i64::MAX, i64::MIN);
    for &key in keys {
        (low, high) = (low.min(key), high.max(key));
    }
    (low, high)
}

#[multiversion(targets("x86_64+popcnt"))]
fn count_bits(blocks: &mut [Block]) -> u32 {
    let mut count = 0;
    for block in blocks {
        block.before = count;
        count += block.bits.count_ones();
    }
    count
}

#[multiversion(targets("x86_64+popcnt+bmi1+bmi2"))]
fn rank(low: i64, blocks: &[Block], keys: &[i64], numbers: &mut [u32]) {
    let last = blocks.len() as u64 - 1;
    for (number, key) in numbers.iter_mut().zip(keys) {
        let place = key.wrapping_sub(low) as u64;
        let (block, bit) = (blocks[(place / 32).min(last) as usize], place % 32);
        let before = block.before + (block.bits & ((1 << bit) - 1)).count_ones();
        *number = before | (block.bits >> bit & 1).wrapping_sub(1);
    }
}

impl Hashed {
    fn home_of(&self, key: i64) -> usize {
        ((u128::from(mixed(self.seed, key)) * self.slots.len() as u128) >> 64) as usize
    }

    /// Where `key` is, or else where it would go.
    #[inline(always)]
    fn place_of(&self, key: i64) -> usize {
        let mut place = self.home_of(key);
        loop {
            let slot = self.slots[place];
            if slot.number == ABSENT || { slot.key } == key {
                return place;
            }
            place = Some(place + 1)
                .filter(|&next| next < self.slots.len())
                .unwrap_or(0);
        }
    }

    /// Loads that depend on nothing overlap, which those of a search do not.
    fn touch(&self, keys: &[i64]) {
        let homes = keys.iter().map(|&key| self.slots[self.home_of(key)].number);
        black_box(homes.fold(0, u32::wrapping_add));
    }

    /// Gives new keys the numbers from `number` on, and returns the next.
    fn insert(&mut self, keys: &[i64], mut number: u32) -> u32 {
        for keys in keys.chunks(TOUCHED_KEYS) {
            self.touch(keys);
            for &key in keys {
                let place = self.place_of(key);
                if self.slots[place].number == ABSENT {
                    self.slots[place] = Slot { key, number };
                    number += 1;
                }
            }
        }
        number
    }

    /// Numbers at most [`TOUCHED_KEYS`]. Each round takes all open searches one slot further, so
    /// that no branch depends on what a slot holds.
    fn find(&self, keys: &[i64], numbers: &mut [u32]) {
        let slots = self.slots.as_slice();
        let mut searches = [(0_usize, 0_usize); TOUCHED_KEYS];
        for (nth, (search, &key)) in searches.iter_mut().zip(keys).enumerate() {
            *search = (nth, self.home_of(key));
        }
        let mut open = keys.len();
        // As in `touch`.
        let homes = searches[..open].iter().map(|&(_, home)| slots[home].number);
        black_box(homes.fold(0, u32::wrapping_add));
        while open > 0 {
            for at in 0..std::mem::take(&mut open) {
                let (nth, place) = searches[at];
                let Slot { key, number } = slots[place];
                numbers[nth] = number;
                let next = if place + 1 < slots.len() {
                    place + 1
                } else {
                    0
                };
                searches[open] = (nth, next);
                open += usize::from((number != ABSENT) & (key != keys[nth]));
            }
        }
    }
}

impl Numbering {
    /// At most what it takes for so many `keys`, which lie within `span` if that is known.
    pub(super) fn bytes_for(keys: usize, span: Option<u64>) -> usize {
        let hashed = (2 * keys + 1) * size_of::<Slot>();
        span.map_or(hashed, |span| hashed.min(ranked_bytes(span)))
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Ranked { blocks, .. } => size_of_val(blocks.as_slice()),
            Self::Hashed(table) => size_of_val(table.slots.as_slice()),
        }
    }

    /// Also gives how many keys are distinct. `reserve` is asked for more than [`Self::bytes_for`].
    pub(super) async fn new(keys: &[i64], reserve: impl Fn(usize) -> bool) -> (Self, usize) {
        let (low, high) = extremes(keys);
        let span = high.abs_diff(low);
        let more = ranked_bytes(span).saturating_sub(Self::bytes_for(keys.len(), None));
        if span <= FREE_PLACES + keys.len() as u64 * MAX_PLACES_PER_KEY
            && (more == 0 || reserve(more))
        {
            let mut blocks = vec![Block::default(); ranked_bytes(span) / size_of::<Block>()];
            for keys in keys.chunks(PIECE) {
                for key in keys {
                    let place = key.abs_diff(low) as usize;
                    blocks[place / 32].bits |= 1 << (place % 32);
                }
                yield_if_due().await;
            }
            let count = count_bits(&mut blocks);
            return (Self::Ranked { low, blocks }, count as usize);
        }

        let slots = 2 * keys.len() + 1;
        let (key, number) = (0, ABSENT);
        let mut table = Hashed {
            seed: RandomState::new().hash_one(0),
            slots: vec![Slot { key, number }; slots],
        };
        let mut count = 0;
        for keys in keys.chunks(PIECE) {
            count = table.insert(keys, count);
            yield_if_due().await;
        }
        (Self::Hashed(table), count as usize)
    }

    /// Each key's number, or [`ABSENT`].
    pub(super) fn numbers(&self, keys: &[i64]) -> Vec<u32> {
        let mut numbers = vec![0; keys.len()];
        match self {
            Self::Ranked { low, blocks } => rank(*low, blocks, keys, &mut numbers),
            Self::Hashed(table) => {
                let pieces = numbers.chunks_mut(TOUCHED_KEYS);
                for (numbers, keys) in pieces.zip(keys.chunks(TOUCHED_KEYS)) {
                    table.find(keys, numbers);
                }
            }
        }
        numbers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn scattered_keys_are_numbered_in_their_order() {
        for count in [2_i64, 3, 129, 1000] {
            let keys: Vec<i64> = (0..count).map(|nth| nth << 40).collect();
            let (numbering, _) = Numbering::new(&keys, |_| true).await;
            assert!(matches!(numbering, Numbering::Hashed(_)));
            let asked: Vec<i64> = keys.iter().flat_map(|&key| [key, key + 1]).collect();
            let expected: Vec<u32> = (0..count as u32).flat_map(|nth| [nth, ABSENT]).collect();
            assert_eq!(numbering.numbers(&asked), expected);
        }
    }
}
