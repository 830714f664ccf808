//! Hashes keys, a column at a time. The high half picks a partition and the low half a slot.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use datafusion::common::hash_utils::RandomState;

use super::raw::{
    RECENT_VIEWS, by_width, bytes_of, fixed_width, head_of, is_inline, long_rows, nulls_of,
    recent_slot, tail_of, text_of, value_of, views_of,
};

/// It differs by process, so that no input is slow every time. No hash leaves the process.
static SEED: LazyLock<u64> = LazyLock::new(|| std::hash::RandomState::new().hash_one(0));
const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
const NULL: u128 = 0x1319_8a2e_0370_7344;

/// Appends the hash of each row to `hashes`.
pub(super) fn hash_keys(keys: &[ArrayRef], rows: usize, hashes: &mut Vec<u64>) {
    let start = hashes.len();
    hashes.resize(start + rows, *SEED);
    let hashes = &mut hashes[start..];
    for key in keys {
        let nulls = nulls_of(key);
        match fixed_width(key.data_type()) {
            Some(width) => {
                let bytes = bytes_of(key, width);
                by_width!(width, mix_fixed(hashes, bytes.as_slice(), nulls));
            }
            None => mix_views(hashes, key, nulls),
        }
    }
}

pub(super) fn hashes_of(keys: &[ArrayRef], rows: usize) -> Vec<u64> {
    let mut hashes = Vec::with_capacity(rows);
    hash_keys(keys, rows, &mut hashes);
    hashes
}

pub(super) fn tags_of(keys: &[ArrayRef], rows: usize) -> Vec<u32> {
    let hashes = hashes_of(keys, rows);
    hashes.iter().map(|&hash| hash as u32).collect()
}

/// Tags by a slow hash with a random key, so that no input can make many of them equal.
pub(super) fn secret_tags_of(keys: &[ArrayRef], rows: usize) -> Vec<u32> {
    static SECRET: LazyLock<std::hash::RandomState> = LazyLock::new(std::hash::RandomState::new);
    let mut hashes = vec![0_u64; rows];
    for key in keys {
        let fixed = fixed_width(key.data_type()).map(|width| (bytes_of(key, width), width));
        for (row, hash) in hashes.iter_mut().enumerate() {
            let value: &[u8] = match &fixed {
                Some((bytes, width)) => &bytes.as_slice()[row * *width..][..*width],
                None => {
                    let (views, buffers) = views_of(key);
                    value_of(&views[row], buffers)
                }
            };
            *hash = SECRET.hash_one((*hash, key.is_valid(row).then_some(value)));
        }
    }
    hashes.iter().map(|&hash| hash as u32).collect()
}

#[inline(always)]
fn mix(hash: u64, word: u128) -> u64 {
    let product = u128::from(hash ^ word as u64) * u128::from(FACTOR ^ (word >> 64) as u64);
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
fn mix_all<T>(
    hashes: &mut [u64],
    values: &[T],
    nulls: Option<&NullBuffer>,
    mut word_of: impl FnMut(&T) -> u128,
) {
    let Some(nulls) = nulls else {
        for (hash, value) in hashes.iter_mut().zip(values) {
            *hash = mix(*hash, word_of(value));
        }
        return;
    };
    let masks = nulls.inner().bit_chunks();
    let strides = hashes.chunks_mut(64).zip(values.chunks(64));
    for ((hashes, values), mut mask) in strides.zip(masks.iter_padded()) {
        for (hash, value) in hashes.iter_mut().zip(values) {
            let word = select_unpredictable(mask & 1 == 1, word_of(value), NULL);
            *hash = mix(*hash, word);
            mask >>= 1;
        }
    }
}

fn mix_fixed<const N: usize>(hashes: &mut [u64], bytes: &[u8], nulls: Option<&NullBuffer>) {
    mix_all(hashes, bytes.as_chunks::<N>().0, nulls, |value| {
        let mut word = [0; 16];
        word[..N].copy_from_slice(value);
        u128::from_le_bytes(word)
    });
}

/// Long strings get a second pass, since a branch between them and inline ones is mispredicted.
fn mix_views(hashes: &mut [u64], key: &ArrayRef, nulls: Option<&NullBuffer>) {
    let (views, buffers) = views_of(key);
    if buffers.is_empty() {
        return mix_all(hashes, views, nulls, |&view| view);
    }
    let mut has_long = false;
    mix_all(hashes, views, nulls, |&view| {
        has_long |= !is_inline(view);
        head_of(view)
    });
    if !has_long {
        return;
    }
    let hasher = RandomState::with_seed(*SEED);
    let mut recent = [(0_u128, 0_u64); RECENT_VIEWS];
    for row in long_rows(views, nulls) {
        let (view, hash) = (views[row as usize], &mut hashes[row as usize]);
        let text = text_of(view, buffers);
        if let Some([first, second]) = tail_of(text) {
            *hash = mix(mix(*hash, first), second);
            continue;
        }
        let known = &mut recent[recent_slot(view)];
        if known.0 != view {
            *known = (view, hasher.hash_one(text));
        }
        *hash = mix(*hash, u128::from(known.1));
    }
}
