//! Narrows what is fetched and decoded of a row group: by its indexes, or to one of several passes.

use std::ops::Range;

use datafusion::common::Result;
use nearside_columns::{Selection, slice_lengths};

use super::{Missing, RowGroupReader};
use crate::scan::fetching::KeptBetweenPasses;

/// A Bloom filter is read if it is at most this share of the bytes that it may save.
const BLOOM_SHARE: u64 = 2;

impl Missing {
    pub(super) fn places(&self) -> (usize, usize) {
        (self.column, self.stored)
    }
}

impl<'a> RowGroupReader<'a> {
    /// Makes this one of several passes over the row group, which reads only `slices`.
    pub(in crate::scan) fn limit_to(&mut self, slices: Range<usize>, kept: &'a KeptBetweenPasses) {
        let all = self.selections.iter_mut().enumerate();
        (all.filter(|(slice, _)| !slices.contains(slice))).for_each(|it| *it.1 = Selection::NONE);
        self.missing.iter_mut().for_each(|it| it.admitted = None);
        (self.fetcher.kept, self.fetcher.is_whole_scan) = (Some(kept), false);
    }

    /// [`Self::filter`] for a caller that will not ask for the output.
    pub(in crate::scan) async fn filter_only(&mut self) -> Result<()> {
        self.fetcher.is_whole_scan = false;
        self.filter().await
    }

    /// Decodes the output's slices that have a match, one column after another. Decoding them side
    /// by side would hold a page and a dictionary of each.
    pub(in crate::scan) async fn load_output(&mut self) -> Result<()> {
        if self.selected_rows() == 0 {
            return Ok(());
        }
        let slices = self.selections.iter().zip(slice_lengths(self.group.rows()));
        let whole = slices.map(|(selection, rows)| match selection.len() {
            0 => Selection::NONE,
            _ => Selection::All(rows),
        });
        let whole = whole.collect();
        let matching = std::mem::replace(&mut self.selections, whole);
        let projection = &self.prepared.fragment.projection;
        let late = self.take_missing(|missing| projection.contains(&missing.column));
        let bytes = self.fetch(&self.pages(!late.is_empty()), &late).await?;
        self.decode_selected_slices(&late, &bytes)?;
        self.selections = matching;
        Ok(())
    }

    pub(super) async fn prune(&mut self) -> Result<()> {
        let (prepared, group) = (self.prepared, self.group);
        if !(self.fetcher).may_gain_by_index(self.missing.iter().map(Missing::places)) {
            return Ok(());
        }
        self.prune_by_filters().await?;
        for (keys, stored) in prepared.sparse_keys(group) {
            self.load_page_index().await?;
            if let Some(indexed) = &self.indexed {
                keys.prune_pages(
                    group.data(),
                    stored,
                    indexed,
                    group.index,
                    &mut self.selections,
                );
            }
        }
        Ok(())
    }

    async fn prune_by_filters(&mut self) -> Result<()> {
        let (prepared, file, index) = (self.prepared, self.group.data(), self.group.index);
        let Some(pruner) = &prepared.fragment.pruner else {
            return Ok(());
        };
        let at_stake: u64 = self
            .missing
            .iter()
            .map(|m| file.stored_bytes(index, m.stored))
            .sum();
        let most_bytes = (at_stake / BLOOM_SHARE).max(4096);
        let (cache, label) = (prepared.context.cache(), &prepared.metadata_label);
        let stored = self.group.file.stored_columns(&prepared.fragment);
        if pruner
            .bloom_rules_out(file, &stored, index, most_bytes, cache, label)
            .await?
        {
            self.selections.fill(Selection::NONE);
        } else if self.selections.len() > 1 && pruner.has_page_statistics(file, &stored, index) {
            self.load_page_index().await?;
            if let Some(indexed) = &self.indexed {
                pruner.pages(file, &stored, indexed, index, &mut self.selections);
            }
        }
        Ok(())
    }

    pub(super) async fn load_page_index(&mut self) -> Result<()> {
        let (cache, label) = (self.prepared.context.cache(), &self.prepared.metadata_label);
        let _reading = self.prepared.counters.store_wait.reading();
        self.indexed = self.group.data().indexed(cache, label).await?.cloned();
        Ok(())
    }
}
