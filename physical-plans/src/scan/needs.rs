//! What a row group will take from the store, and in memory, judged before it is read.

use std::ops::Range;

use nearside_columns::SLICE_ROWS;

use super::prepared::type_name;
use super::{PreparedFragment, RowGroup};
use crate::filter::AppliedKeys;

/// What a string takes beside its text.
const VIEW_BYTES: u64 = 16;
/// Decimals are decoded in this.
const MAX_VALUE_BYTES: u64 = 8;

/// Columns, each by its place in the fragment and in the file.
pub(super) type Columns = [(usize, usize)];

/// The bytes of a row group's uncached columns.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Footprint {
    pub(super) stored: u64,
    pub(super) decoded: u64,
    /// What is decoded before the first row is asked for.
    pub(super) decoded_early: u64,
}

impl Footprint {
    pub(super) fn total(&self) -> u64 {
        self.stored.saturating_add(self.decoded)
    }
}

impl RowGroup {
    pub(super) fn chunk_ranges(&self, columns: &Columns) -> Vec<Range<u64>> {
        let chunks =
            (columns.iter()).flat_map(|&(_, stored)| self.data().chunks(self.index, stored));
        let ranges = chunks.map(|chunk| chunk.byte_range());
        ranges.map(|(start, bytes)| start..start + bytes).collect()
    }
}

impl PreparedFragment {
    /// This counts as no demand for them.
    pub(super) fn uncached_columns(&self, group: &RowGroup) -> Vec<(usize, usize)> {
        let is_cached = |&(column, stored): &(usize, usize)| {
            let of_struct = || {
                let (_, mapping, field) = self.fragment.mapped_type(column);
                let root = &field?.root;
                let stored = group.file.stored_column(&self.fragment, root)?;
                let name = type_name(root.data_type(), mapping);
                self.key_as(group, stored, root.data_type(), &name)
            };
            self.context.cache().is_some_and(|cache| {
                let has = |key: Option<_>| key.is_some_and(|key| cache.contains(key));
                has(self.chunk_key(group, column, stored)) || has(of_struct())
            })
        };
        let columns = group.file.stored_columns(&self.fragment).into_iter();
        let columns = (columns.enumerate()).filter_map(|(column, stored)| Some((column, stored?)));
        columns.filter(|column| !is_cached(column)).collect()
    }

    pub(super) fn footprint(&self, group: &RowGroup) -> Footprint {
        let (file, rows) = (group.data(), group.rows() as u64);
        let mut footprint = Footprint::default();
        for (column, stored) in self.uncached_columns(group) {
            let chunks = file.chunks(group.index, stored).iter();
            let inflated = chunks.map(|it| it.uncompressed_size().max(0) as u64);
            let decoded = match self.fragment.data_type(column).primitive_width() {
                // Its columns are used as they are stored.
                _ if file.flat.is_some() => 0,
                Some(width) => rows * MAX_VALUE_BYTES.min(width as u64),
                None => inflated.fold(rows * VIEW_BYTES, u64::saturating_add),
            };
            footprint.stored += file.stored_bytes(group.index, stored);
            footprint.decoded = footprint.decoded.saturating_add(decoded);
            if self.tests(column) || self.context.cache().is_some() {
                footprint.decoded_early = footprint.decoded_early.saturating_add(decoded);
            }
        }
        footprint
    }

    /// Whether reading `group` is likely to ask for so much of its `missing` columns that they are
    /// best fetched whole and together.
    pub(super) fn needs_whole_chunks(&self, group: &RowGroup, missing: &Columns) -> bool {
        let file = group.data();
        let gap = file.object.store.sizes().map_or(0, |sizes| sizes.gap);
        let bytes = missing
            .iter()
            .map(|it| file.stored_bytes(group.index, it.1));
        let drops_no_row =
            self.fragment.filters.is_empty() && self.keys.is_empty() && self.bound.is_none();
        if drops_no_row || bytes.sum::<u64>() <= gap {
            return true;
        }
        let will_be_cached = || !self.may_prune_within(group) && self.admits(group, missing);
        self.usage.is_dense(gap).unwrap_or_else(will_be_cached)
    }

    /// Whether the cache would take all of `columns`.
    pub(super) fn admits(&self, group: &RowGroup, columns: &Columns) -> bool {
        columns.iter().all(|&(column, stored)| {
            let key = self.chunk_key(group, column, stored);
            let bytes = group.data().compact_bytes(group.index, stored);
            (self.context.cache().zip(key))
                .is_some_and(|(cache, key)| cache.would_admit(key, bytes))
        })
    }

    fn may_prune_within(&self, group: &RowGroup) -> bool {
        let by_filters = self.fragment.pruner.as_ref().is_some_and(|pruner| {
            let (file, stored) = (group.data(), group.file.stored_columns(&self.fragment));
            pruner.has_bloom_filters(file, &stored, group.index)
                || (group.rows() > SLICE_ROWS
                    && pruner.has_page_statistics(file, &stored, group.index))
        });
        by_filters || !self.sparse_keys(group).is_empty()
    }

    /// The key filters that would rule out most pages if the row group were sorted by their
    /// column, each with that column's place in the file.
    pub(super) fn sparse_keys(&self, group: &RowGroup) -> Vec<(&AppliedKeys, usize)> {
        let slices = group.rows().div_ceil(SLICE_ROWS) as i128;
        let sparse = |keys: &AppliedKeys| {
            let field = self.fragment.schema.field(keys.column);
            let stored = group.file.stored_column(&self.fragment, field)?;
            let chunk = group.data().chunks(group.index, stored).first()?;
            chunk.column_index_offset().filter(|_| slices > 1)?;
            let (low, high) = group.integer_bounds(&self.fragment, field)?;
            let edge = |n| (low as i128 + (high as i128 - low as i128) * n / slices) as i64;
            let empty =
                (0..slices).filter(|&n| keys.filter.rules_out(Some((edge(n), edge(n + 1)))));
            (empty.count() as i128 * 2 > slices).then_some(stored)
        };
        let keys = self.keys.iter();
        keys.filter_map(|keys| Some((keys, sparse(keys)?)))
            .collect()
    }
}
