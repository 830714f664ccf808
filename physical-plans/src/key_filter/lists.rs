//! Keys that are not yet a filter. Bloom filters of different sizes cannot be
//! merged, so a task's part travels exactly: as a bitmap, or key by key.

use bytes::{BufMut, Bytes};
use datafusion::common::{Result, exec_datafusion_err};

use super::KeyFilter;
use super::set::KeySet;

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
    pub(super) fn filter(&self) -> KeyFilter {
        KeyFilter::new(&self.lists, self.keeps_null)
    }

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

    /// Adds one list.
    pub(super) fn add_part(&mut self, part: &[u8]) -> Result<()> {
        let read = || {
            let (flags, keys) = part.split_first()?;
            let keys = match (flags & IS_SET, keys.as_chunks()) {
                (0, (keys, [])) => keys.iter().copied().map(i64::from_le_bytes).collect(),
                (0, _) => return None,
                _ => KeySet::read(keys)?.keys(MAX_PART_KEYS)?,
            };
            Some((flags & KEEPS_NULL != 0, keys))
        };
        let (keeps_null, keys) =
            read().ok_or_else(|| exec_datafusion_err!("a part of a key filter is malformed"))?;
        self.keeps_null |= keeps_null;
        self.lists.push(keys);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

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
        assert_eq!(exact, keys.filter());
        assert!(small.set.words.len() < exact.set.words.len() / 2);
        assert!(!small.rules_out(Some((400, 400))));
    }

    #[test]
    fn parts_hold_exactly_their_keys_and_damage_never_panics() {
        let mut random = StdRng::seed_from_u64(3);
        for span in [0, 3, 1000, 1 << 22, i64::MAX] {
            for count in [0, 1, 10, 5000] {
                let mut list = || {
                    (0..count)
                        .map(|_| random.random_range(-span..=span))
                        .collect()
                };
                let sent = KeyLists {
                    lists: vec![list(), list()],
                    keeps_null: count == 10,
                };
                let mut part = sent.to_part().unwrap().to_vec();
                let mut received = KeyLists::default();
                received.add_part(&part).unwrap();
                let keys = |all: &KeyLists| BTreeSet::from_iter(all.lists.concat());
                assert_eq!(keys(&received), keys(&sent));
                assert_eq!(received.keeps_null, sent.keeps_null);

                assert!(received.add_part(&part[..part.len() - 1]).is_err());
                let position = random.random_range(0..part.len());
                part[position] = random.random();
                let _ = received.add_part(&part);
            }
        }
    }
}
