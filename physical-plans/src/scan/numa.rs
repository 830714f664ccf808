//! Keeps a row group's chunks in one of the cache's pools, and reads them on that pool's NUMA node.
//!
//! A thread moves there for each stretch of work that has no await, so this holds on any runtime.

use std::sync::Arc;

use nearside_pmem_cache::{NumaNode, OnNode};
use xxhash_rust::xxh3::xxh3_64;

use super::{RowGroup, ScanContext};
use crate::batches::Batches;

impl RowGroup {
    /// What the cache chooses its pool by. A Parquet file's row groups take the pools in turn.
    pub(super) fn cache_group(&self) -> u64 {
        let parsed = (self.data().flat.as_ref()).and_then(|flat| flat.cache_group(self.index));
        parsed.unwrap_or_else(|| {
            let path = self.data().meta().location.as_ref();
            xxh3_64(path.as_bytes()).wrapping_add(self.index as u64)
        })
    }
}

impl ScanContext {
    fn node_of(&self, group: &RowGroup) -> Option<&Arc<NumaNode>> {
        self.cache()?.node_of(|| group.cache_group())
    }

    /// The first and the step of the partitions, among `count`, that may be given `group`. A
    /// partition that keeps to one node seldom has to move.
    pub(super) fn partitions_for(&self, group: &RowGroup, count: usize) -> (usize, usize) {
        let nodes = self.cache().map_or(&[][..], |cache| cache.nodes());
        let own = self.node_of(group).filter(|_| count >= nodes.len());
        let first = own.and_then(|own| nodes.iter().position(|node| node.id() == own.id()));
        first.map_or((0, 1), |first| (first, nodes.len()))
    }
}

/// What a row group's reader has taken from a pool that is on a NUMA node.
pub(super) struct NodeReads {
    node: Arc<NumaNode>,
    filtered_bytes: u64,
    output_bytes: u64,
}

impl NodeReads {
    pub(super) fn of(context: &ScanContext, group: &RowGroup) -> Option<Self> {
        Some(Self {
            node: context.node_of(group)?.clone(),
            filtered_bytes: 0,
            output_bytes: 0,
        })
    }

    /// For a lookup, which reads the chunk if it is due to be verified.
    pub(super) fn enter(&self) -> OnNode<'_> {
        self.node.enter()
    }

    pub(super) fn add(&mut self, bytes: usize, is_filtered: bool) {
        match is_filtered {
            true => self.filtered_bytes += bytes as u64,
            false => self.output_bytes += bytes as u64,
        }
    }

    pub(super) fn filter<T>(&self, run: impl FnOnce() -> T) -> T {
        if self.filtered_bytes == 0 {
            return run();
        }
        let on_node = self.node.enter();
        let outcome = run();
        on_node.count(self.filtered_bytes);
        outcome
    }

    /// `batches`, which have `rows` rows in all, each made on the node.
    pub(super) fn output(self, mut batches: Batches, rows: usize) -> Batches {
        if self.filtered_bytes + self.output_bytes == 0 {
            return batches;
        }
        Box::new(std::iter::from_fn(move || {
            let on_node = self.node.enter();
            let batch = batches.next()?;
            let made = batch.as_ref().map_or(0, |batch| batch.num_rows());
            on_node.count(self.output_bytes * made as u64 / rows.max(1) as u64);
            Some(batch)
        }))
    }
}
