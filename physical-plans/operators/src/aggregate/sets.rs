//! The grouping sets of an aggregate, and which is made from which.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::physical_plan::aggregates::PhysicalGroupBy;

/// The rest of a grouping id's 64 bits tell equal sets apart.
const MAX_KEYS: usize = 48;

/// A plain `GROUP BY` is one set of all keys.
#[derive(Debug)]
pub(super) struct GroupingSet {
    /// Ascending.
    pub(super) keys: Vec<usize>,
    /// The earlier set whose states it merges. Without one it reads the input.
    pub(super) source: Option<usize>,
    pub(super) id: Option<ScalarValue>,
}

impl GroupingSet {
    pub(super) fn plain(key_count: usize) -> Self {
        Self {
            keys: (0..key_count).collect(),
            source: None,
            id: None,
        }
    }

    /// Its own among all keys.
    pub(super) fn pick(&self, all: &[ArrayRef]) -> Vec<ArrayRef> {
        self.keys.iter().map(|&key| all[key].clone()).collect()
    }

    /// The finest come first. Their ids are those that DataFusion gives them.
    pub(super) fn all_of(
        group_by: &PhysicalGroupBy,
        id_type: &DataType,
        merges_states: bool,
    ) -> Option<Vec<Self>> {
        let (key_count, masks) = (group_by.expr().len(), group_by.groups());
        (key_count <= MAX_KEYS).then_some(())?;
        let mut sets = vec![];
        for (at, is_null) in masks.iter().enumerate() {
            let bits = (is_null.iter()).fold(0_u64, |bits, &null| (bits << 1) | u64::from(null));
            let repeats = masks[..at].iter().filter(|&mask| mask == is_null).count() as u64;
            let id = ScalarValue::UInt64(Some(bits | (repeats << key_count)));
            sets.push(Self {
                keys: (0..key_count).filter(|&key| !is_null[key]).collect(),
                source: None,
                id: Some(id.cast_to(id_type).ok()?),
            });
        }
        sets.sort_by_key(|set| std::cmp::Reverse(set.keys.len()));
        if merges_states {
            let bits = |set: &Self| set.keys.iter().map(|&key| 1_u64 << key).sum::<u64>();
            let bits: Vec<u64> = sets.iter().map(bits).collect();
            for (at, set) in sets.iter_mut().enumerate() {
                let finer = (0..at).filter(|&other| bits[at] & !bits[other] == 0);
                set.source = finer.min_by_key(|&other| bits[other].count_ones());
            }
        }
        Some(sets)
    }
}
