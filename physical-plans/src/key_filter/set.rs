//! A set of integers as a range, an exact bitmap or a blocked Bloom filter.

use bytes::{Buf, BufMut};

/// A bitmap this small is always worth its exactness.
const SMALL_BITMAP_BITS: u64 = 1 << 22;
const MAX_BITMAP_BITS_PER_KEY: u64 = 256;
const MAX_BITMAP_BITS: u64 = 1 << 30;
/// With four bits set in one word, about one stranger in 200 passes.
const BLOOM_BITS_PER_KEY: usize = 16;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct KeySet {
    pub(super) form: Form,
    /// Greater than `high` when the set is empty.
    pub(super) low: i64,
    pub(super) high: i64,
    pub(super) count: u64,
    pub(super) words: Vec<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Range,
    Bitmap,
    Bloom,
}

/// Evaluates `$body` with `$contains` bound to the test for the set's form, so
/// that the choice of form stays out of the row loop.
macro_rules! with_membership {
    ($set:expr, $contains:ident => $body:expr) => {{
        use $crate::key_filter::set::{Form, bloom_bits};
        let (low, high, words): (i64, i64, &[u64]) = ($set.low, $set.high, &$set.words);
        match $set.form {
            Form::Range => {
                let $contains = move |key: i64| (key >= low) & (key <= high);
                $body
            }
            Form::Bitmap => {
                // The last word is empty and answers for every key outside the range.
                let last = words.len() - 1;
                let $contains = move |key: i64| {
                    let bit = key.wrapping_sub(low) as u64;
                    words[((bit / 64) as usize).min(last)] >> (bit % 64) & 1 == 1
                };
                $body
            }
            Form::Bloom => {
                let $contains = move |key: i64| {
                    let (word, bits) = bloom_bits(key, words.len());
                    words[word] & bits == bits
                };
                $body
            }
        }
    }};
}
pub(super) use with_membership;

#[inline(always)]
pub(super) fn bloom_bits(key: i64, words: usize) -> (usize, u64) {
    let product = (key as u64 ^ 0x2d35_8dcc_aa6c_78a5) as u128 * 0x9e37_79b9_7f4a_7c15;
    let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93);
    let word = ((hash >> 32) * words as u64) >> 32;
    let bit = |shift: u32| 1_u64 << (hash >> shift & 63);
    (word as usize, bit(8) | bit(14) | bit(20) | bit(26))
}

fn bitmap_words(low: i64, high: i64) -> u64 {
    high.abs_diff(low) / 64 + 2
}

/// How many keys there are, the least and the greatest.
fn extent(lists: &[Vec<i64>]) -> (usize, i64, i64) {
    let widen = |(low, high): (i64, i64), &key: &i64| (low.min(key), high.max(key));
    let (low, high) = lists.iter().flatten().fold((i64::MAX, i64::MIN), widen);
    (lists.iter().map(Vec::len).sum(), low, high)
}

impl KeySet {
    /// `None` if the keys lie too far apart for a bitmap.
    pub(super) fn exact(lists: &[Vec<i64>]) -> Option<Self> {
        Self::exact_within(lists, |_| true)
    }

    /// Also `None` unless `admits` the bytes of the bitmap.
    pub(super) fn exact_within(lists: &[Vec<i64>], admits: impl Fn(usize) -> bool) -> Option<Self> {
        Self::exact_union(lists, &[], admits)
    }

    /// As [`Self::exact_within`], with the keys of exact `sets` too.
    pub(super) fn exact_union(
        lists: &[Vec<i64>],
        sets: &[Self],
        admits: impl Fn(usize) -> bool,
    ) -> Option<Self> {
        let sets = || sets.iter().filter(|set| set.low <= set.high);
        let (mut listed, mut low, mut high) = extent(lists);
        for set in sets() {
            listed = listed.saturating_add(set.count.max(1) as usize);
            (low, high) = (low.min(set.low), high.max(set.high));
        }
        let set = |form, count, words| Self {
            form,
            low,
            high,
            count,
            words,
        };
        if listed == 0 {
            return Some(set(Form::Range, 0, vec![]));
        }
        let span = high.abs_diff(low);
        let affordable = (listed as u64).saturating_mul(MAX_BITMAP_BITS_PER_KEY);
        let affordable = affordable.clamp(SMALL_BITMAP_BITS, MAX_BITMAP_BITS);
        (span < affordable && admits((span / 8) as usize)).then_some(())?;
        let mut words = vec![0_u64; bitmap_words(low, high) as usize];
        lists.iter().flatten().for_each(|key| {
            let bit = key.abs_diff(low);
            words[(bit / 64) as usize] |= 1 << (bit % 64);
        });
        sets().for_each(|set| set.add_to(&mut words, set.low.abs_diff(low)));
        let count = words.iter().map(|word| word.count_ones() as u64).sum();
        Some(match count > span {
            true => set(Form::Range, count, vec![]),
            false => set(Form::Bitmap, count, words),
        })
    }

    /// Sets its bits in a `bitmap` that has its least key at `start`.
    fn add_to(&self, bitmap: &mut [u64], start: u64) {
        let span = self.high.abs_diff(self.low);
        let (last, shift) = ((span / 64) as usize, start % 64);
        let bitmap = &mut bitmap[(start / 64) as usize..];
        for at in 0..=last {
            // A range has no words.
            let mut word = self.words.get(at).copied().unwrap_or(u64::MAX);
            if at == last {
                word &= u64::MAX >> (63 - span % 64);
            }
            let shifted = u128::from(word) << shift;
            bitmap[at] |= shifted as u64;
            bitmap[at + 1] |= (shifted >> 64) as u64;
        }
    }

    /// The keys of an exact set, unless it is not exact or has more than `most`.
    pub(super) fn keys(&self, most: u64) -> Option<Vec<i64>> {
        match self.form {
            Form::Range if self.low > self.high || self.high.abs_diff(self.low) < most => {
                Some((self.low..=self.high).collect())
            }
            Form::Bitmap => {
                let mut keys = Vec::with_capacity(self.count.min(most) as usize);
                for (index, mut word) in self.words.iter().copied().enumerate() {
                    while word != 0 {
                        let bit = index as i64 * 64 + i64::from(word.trailing_zeros());
                        keys.push(self.low.wrapping_add(bit));
                        word &= word - 1;
                    }
                }
                Some(keys)
            }
            _ => None,
        }
    }

    pub(super) fn bloom(lists: &[Vec<i64>]) -> Self {
        let (listed, low, high) = extent(lists);
        // A short list gets room to spare: it costs nothing, and fewer strangers pass.
        let mut words = vec![0_u64; (listed * BLOOM_BITS_PER_KEY / 64).max(1024)];
        let mut count = 0;
        lists.iter().flatten().for_each(|&key| {
            let (word, bits) = bloom_bits(key, words.len());
            count += u64::from(words[word] & bits != bits);
            words[word] |= bits;
        });
        Self {
            form: Form::Bloom,
            low,
            high,
            count,
            words,
        }
    }

    pub(super) fn may_overlap(&self, low: i64, high: i64) -> bool {
        let (low, high) = (low.max(self.low), high.min(self.high));
        if low > high || self.form != Form::Bitmap {
            return low <= high;
        }
        let word = |key: i64| (key.abs_diff(self.low) / 64) as usize;
        self.words[word(low)..=word(high)]
            .iter()
            .any(|&word| word != 0)
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.put_u8(self.form as u8);
        out.put_i64_le(self.low);
        out.put_i64_le(self.high);
        out.put_u64_le(self.count);
        out.extend(self.words.iter().flat_map(|word| word.to_le_bytes()));
    }

    pub(super) fn read(mut bytes: &[u8]) -> Option<Self> {
        let form =
            *[Form::Range, Form::Bitmap, Form::Bloom].get(bytes.try_get_u8().ok()? as usize)?;
        let (low, high) = (bytes.try_get_i64_le().ok()?, bytes.try_get_i64_le().ok()?);
        let count = bytes.try_get_u64_le().ok()?;
        let (words, []) = bytes.as_chunks::<8>() else {
            return None;
        };
        let consistent = match form {
            Form::Range => words.is_empty(),
            Form::Bitmap => low <= high && words.len() as u64 == bitmap_words(low, high),
            Form::Bloom => !words.is_empty(),
        };
        consistent.then(|| Self {
            form,
            low,
            high,
            count,
            words: words.iter().copied().map(u64::from_le_bytes).collect(),
        })
    }
}
