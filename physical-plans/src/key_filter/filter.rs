//! A filter that holds for the join keys that it was built from.

use arrow::array::{Array, ArrayRef};
use bytes::{Buf, BufMut, Bytes};
use datafusion::common::{Result, exec_datafusion_err};
use nearside_columns::{Selection, Slice, key_of_bytes, keys_of};

use super::set::{KeySet, with_membership};

/// Holds for every key that it was built from, and perhaps for a few others.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct KeyFilter {
    pub(super) set: KeySet,
    /// A NULL key was seen, in a join where NULL equals NULL.
    pub(super) keeps_null: bool,
}

impl KeyFilter {
    #[cfg(test)]
    pub(crate) fn new(keys: &[Vec<i64>], keeps_null: bool) -> Self {
        Self {
            set: KeySet::exact(keys).unwrap_or_else(|| KeySet::bloom(keys)),
            keeps_null,
        }
    }

    /// About how many distinct keys it holds.
    pub(crate) fn key_count(&self) -> u64 {
        self.set.count
    }

    /// Whether no row can pass among integers within `bounds`, or among any values if unknown.
    pub(crate) fn rules_out(&self, bounds: Option<(i64, i64)>) -> bool {
        let (low, high) = bounds.unwrap_or((i64::MIN, i64::MAX));
        !self.keeps_null && !self.set.may_overlap(low, high)
    }

    /// Whether the one row of `value` cannot pass.
    pub(crate) fn rules_out_value(&self, value: ArrayRef) -> bool {
        let mut selection = Selection::All(1);
        self.refine(&mut selection, &Slice::wrap(value), &mut None);
        selection.len() == 0
    }

    /// Drops rows whose key is absent. `verdicts` remembers the answers for a chunk's dictionary.
    pub(crate) fn refine(
        &self,
        selection: &mut Selection,
        slice: &Slice,
        verdicts: &mut Option<Option<Vec<bool>>>,
    ) {
        let keeps_null = self.keeps_null;
        with_membership!(&self.set, contains => match slice {
            Slice::Narrow(values) => selection.retain_values(values, keeps_null, contains),
            Slice::Text(text) => selection.retain_valid(text.nulls(), keeps_null, |row| {
                contains(key_of_bytes(text.value(row)))
            }),
            Slice::Coded { codes, dictionary } => {
                let on_entries = || Some(keys_of(dictionary.as_ref())?.into_iter().map(contains).collect());
                if let Some(verdicts) = verdicts.get_or_insert_with(on_entries) {
                    let keep = |code: i64| verdicts.get(code as usize).is_some_and(|&keep| keep);
                    selection.retain_values(codes, keeps_null, keep);
                }
            }
            Slice::Plain(array) => {
                if let Some(keys) = keys_of(array.as_ref()) {
                    selection.retain_valid(array.nulls(), keeps_null, |row| contains(keys[row]));
                }
            }
        })
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        let mut out = vec![];
        out.put_u8(u8::from(self.keeps_null));
        self.set.write(&mut out);
        out.into()
    }

    pub(crate) fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        let keeps_null = bytes.try_get_u8().is_ok_and(|flag| flag != 0);
        let set =
            KeySet::read(bytes).ok_or_else(|| exec_datafusion_err!("a key filter is malformed"))?;
        Ok(Self { set, keeps_null })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn holds(filter: &KeyFilter, key: i64) -> bool {
        with_membership!(&filter.set, contains => contains(key))
    }

    #[test]
    fn holds_every_key_in_every_form_and_after_a_round_trip() {
        let mut random = StdRng::seed_from_u64(1);
        for span in [0, 3, 1000, 1 << 22, 1 << 40, i64::MAX] {
            for count in [1, 10, 5000] {
                let keys: Vec<i64> = (0..count)
                    .map(|_| random.random_range(-span..=span))
                    .collect();
                let filter = KeyFilter::new(std::slice::from_ref(&keys), false);
                assert_eq!(KeyFilter::from_bytes(&filter.to_bytes()).unwrap(), filter);
                for &key in &keys {
                    assert!(holds(&filter, key));
                    assert!(!filter.rules_out(Some((key, key))));
                    assert!(
                        !filter.rules_out(Some((key.saturating_sub(70), key.saturating_add(70))))
                    );
                }
            }
        }
    }

    #[test]
    fn a_bloom_filter_passes_few_strangers() {
        let keys: Vec<i64> = (0..20_000).map(|n| n << 20).collect();
        let filter = KeyFilter::new(&[keys], false);
        let strangers = (0..20_000)
            .filter(|n| holds(&filter, (n << 20) + 1))
            .count();
        assert!(strangers < 400, "{strangers}");
    }

    #[test]
    fn no_keys_rule_out_everything_unless_null_matches() {
        assert!(KeyFilter::new(&[], false).rules_out(None));
        assert!(!KeyFilter::new(&[], true).rules_out(None));
    }

    #[test]
    fn damaged_bytes_are_refused_or_harmless() {
        let mut random = StdRng::seed_from_u64(2);
        for keys in [vec![1, 2, 3], vec![1, 900], vec![1, 1 << 50]] {
            let bytes = KeyFilter::new(&[keys], false).to_bytes();
            assert!(KeyFilter::from_bytes(&bytes[..bytes.len() - 1]).is_err());
            for _ in 0..2000 {
                let mut damaged = bytes.to_vec();
                damaged[random.random_range(0..bytes.len())] = random.random();
                if let Ok(filter) = KeyFilter::from_bytes(&damaged) {
                    holds(&filter, random.random_range(-5..1000));
                    filter.rules_out(Some((-5, random.random_range(0..i64::MAX))));
                }
            }
        }
    }
}
