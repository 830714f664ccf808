//! Keys that are not yet a filter. Bloom filters of different sizes cannot be
//! merged, so a task's part travels exactly: as a bitmap, or key by key.

use bytes::{BufMut, Bytes};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};

use super::KeyFilter;
use super::set::{Form, KeySet};

/// A larger part would cost more to move than its filter is likely to save.
const MAX_PART_BYTES: usize = 64 << 20;
const MAX_PART_KEYS: u64 = 1 << 27;

const KEEPS_NULL: u8 = 1;
const IS_SET: u8 = 2;

#[derive(Debug, Default)]
pub(super) struct KeyLists {
    pub(super) lists: Vec<Vec<i64>>,
    pub(super) keeps_null: bool,
}

impl KeyLists {
    /// A Bloom filter, unless `admits` the bytes of an exact one.
    pub(super) fn filter_within(&self, admits: impl Fn(usize) -> bool) -> KeyFilter {
        let exact = KeySet::exact_within(&self.lists, admits);
        KeyFilter {
            set: exact.unwrap_or_else(|| KeySet::bloom(&self.lists)),
            keeps_null: self.keeps_null,
        }
    }

    /// All the lists as one part. `None` if that is too large.
    pub(super) fn to_part(&self) -> Option<Bytes> {
        let listed: usize = self.lists.iter().map(Vec::len).sum();
        let set = KeySet::exact(&self.lists).filter(|set| set.words.len() < listed);
        let words = set.as_ref().map_or(listed, |set| set.words.len());
        if words * size_of::<u64>() > MAX_PART_BYTES || listed as u64 > MAX_PART_KEYS {
            return None;
        }
        let mut part =
            vec![u8::from(self.keeps_null) * KEEPS_NULL + u8::from(set.is_some()) * IS_SET];
        match set {
            Some(set) => set.write(&mut part),
            None => self
                .lists
                .iter()
                .flatten()
                .for_each(|&key| part.put_i64_le(key)),
        }
        Some(part.into())
    }
}

/// The parts that tasks have sent. Bitmaps stay bitmaps, unless their union is too sparse for one.
#[derive(Debug, Default)]
pub(super) struct KeyUnion {
    listed: KeyLists,
    sets: Vec<KeySet>,
}

fn malformed() -> DataFusionError {
    exec_datafusion_err!("a part of a key filter is malformed")
}

impl KeyUnion {
    pub(super) fn parts(&self) -> usize {
        self.listed.lists.len() + self.sets.len()
    }

    pub(super) fn add(&mut self, part: &[u8]) -> Result<()> {
        let (flags, keys) = part.split_first().ok_or_else(malformed)?;
        self.listed.keeps_null |= flags & KEEPS_NULL != 0;
        match (flags & IS_SET, keys.as_chunks()) {
            (0, (keys, [])) => {
                let keys = keys.iter().copied().map(i64::from_le_bytes);
                self.listed.lists.push(keys.collect());
            }
            (0, _) => return Err(malformed()),
            _ => {
                let set = KeySet::read(keys).filter(|set| set.form != Form::Bloom);
                self.sets.push(set.ok_or_else(malformed)?);
            }
        }
        Ok(())
    }

    pub(super) fn into_filter(self) -> Result<KeyFilter> {
        let (mut lists, keeps_null) = (self.listed.lists, self.listed.keeps_null);
        if let Some(set) = KeySet::exact_union(&lists, &self.sets, |_| true) {
            return Ok(KeyFilter { set, keeps_null });
        }
        for set in self.sets {
            lists.push(set.keys(MAX_PART_KEYS).ok_or_else(malformed)?);
        }
        let set = KeySet::bloom(&lists);
        Ok(KeyFilter { set, keeps_null })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_bitmap_without_memory_becomes_a_smaller_filter() {
        let keys = KeyLists {
            lists: vec![(0..1000).map(|n| n * 200).collect()],
            keeps_null: false,
        };
        let [exact, small] = [25_000, 20_000].map(|most| keys.filter_within(|bytes| bytes <= most));
        assert_eq!(exact, KeyFilter::new(&keys.lists, false));
        assert!(small.set.words.len() < exact.set.words.len() / 2);
        assert!(!small.rules_out(Some((400, 400))));
    }

    #[test]
    fn parts_hold_exactly_their_keys_and_damage_never_panics() {
        let mut random = StdRng::seed_from_u64(3);
        for span in [0, 3, 1000, 1 << 22, i64::MAX] {
            for count in [0, 1, 10, 5000] {
                let mut list = |shift: i64| -> Vec<i64> {
                    let key = |_| random.random_range(-span..=span).saturating_add(shift);
                    (0..count).map(key).collect()
                };
                let lists = [list(0), list(37), list(-1001), vec![], vec![5, 6, 7]];
                let keeps_null = count == 10;
                let part = |list: &Vec<i64>| {
                    let lists = vec![list.clone()];
                    KeyLists { lists, keeps_null }.to_part().unwrap().to_vec()
                };
                let (mut received, mut part) = (KeyUnion::default(), lists.each_ref().map(part));
                part.iter().for_each(|part| received.add(part).unwrap());
                assert_eq!(received.parts(), lists.len());
                assert_eq!(
                    received.into_filter().unwrap(),
                    KeyFilter::new(&lists, keeps_null)
                );

                let (mut damaged, part) = (KeyUnion::default(), &mut part[0]);
                assert!(damaged.add(&part[..part.len() - 1]).is_err());
                let position = random.random_range(0..part.len());
                part[position] = random.random();
                let _ = damaged.add(part).and_then(|()| damaged.into_filter());
            }
        }
    }
}
