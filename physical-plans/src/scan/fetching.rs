//! Gets the bytes of one row group: all together if they are likely to be needed, or else as asked.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::common::Result;
use datafusion::execution::disk_manager::DiskManager;
use nearside_qat_io::ChunkBytes;
use parking_lot::Mutex;

use super::{PreparedFragment, RowGroup};
use crate::fetch::{Held, coalesced, spilled, total_bytes};

/// The bytes of a row group that is read in several passes, so that each is fetched once.
pub(super) struct KeptBetweenPasses {
    pub(super) held: Mutex<Held>,
    /// Set if they wait there, and not in memory.
    pub(super) disk: Option<Arc<DiskManager>>,
    pub(super) memory_bytes: u64,
}

pub(super) struct Fetcher<'a> {
    prepared: &'a PreparedFragment,
    group: &'a RowGroup,
    pub(super) kept: Option<&'a KeptBetweenPasses>,
    /// Whether the row group is filtered and then read here, as a whole.
    pub(super) is_whole_scan: bool,
    together: Held,
    /// The bytes of the missing chunks, and those of them that were asked for.
    missing: u64,
    asked: AtomicU64,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(prepared: &'a PreparedFragment, group: &'a RowGroup) -> Self {
        Self {
            prepared,
            group,
            kept: None,
            is_whole_scan: true,
            together: vec![],
            missing: 0,
            asked: AtomicU64::new(0),
        }
    }

    /// Asks for the `missing` columns at once if that is likely to save requests and waste little.
    /// Each has its place in the fragment and in the file.
    pub(super) fn expect(&mut self, missing: impl Iterator<Item = (usize, usize)>) {
        let (prepared, group, file) = (self.prepared, self.group, self.group.data());
        if !self.is_whole_scan || !file.is_remote() {
            return;
        }
        let missing: Vec<_> = missing.collect();
        let mut ranges = group.chunk_ranges(&missing);
        self.missing = total_bytes(&ranges);
        let cache = prepared.context.cache();
        self.together = file.take_held(cache, &mut ranges);
        if prepared.needs_whole_chunks(group, &missing) {
            let ranges = file.widened(cache, ranges);
            let requests = &prepared.counters.store_requests;
            let started = (file.fetches).start(&file.object, ranges, None, None, requests);
            self.together.extend(started.into_iter().flatten());
        }
    }

    /// Whether a Bloom filter or the page index could save more of `missing` than a request costs.
    pub(super) fn may_gain_by_index(&self, missing: impl Iterator<Item = (usize, usize)>) -> bool {
        let file = self.group.data();
        file.object.store.sizes().is_none_or(|sizes| {
            let mut ranges = self.group.chunk_ranges(&missing.collect::<Vec<_>>());
            file.take_held(self.prepared.context.cache(), &mut ranges);
            total_bytes(&ranges) > sizes.gap
        })
    }

    pub(super) async fn fetch(&self, ranges: Vec<Range<u64>>) -> Result<ChunkBytes> {
        let (prepared, file) = (self.prepared, self.group.data());
        let (counters, bytes) = (&prepared.counters, total_bytes(&ranges));
        if bytes == 0 {
            return Ok(ChunkBytes::new(vec![]));
        }
        self.asked.fetch_add(bytes, Relaxed);
        if let Some(whole) = file.cached_whole(prepared.context.cache(), &prepared.file_label) {
            counters.cache_bytes.add(bytes as usize);
            prepared.context.cache_bytes.fetch_add(bytes, Relaxed);
            return Ok(ChunkBytes::new(vec![(0, whole)]));
        }
        let _reading = counters.store_wait.reading();
        if let Some(kept) = self.kept {
            let held = self.keep(kept, ranges.clone()).await?;
            kept.held.lock().extend(held);
        } else {
            counters.store_bytes.add(bytes as usize);
        }
        if let Some(cache) = prepared.context.cache().filter(|_| file.is_remote()) {
            file.offer_whole(cache, &prepared.file_label).await?;
        }
        let requests = &counters.store_requests;
        file.fetches.read(&file.object, ranges, requests).await
    }

    async fn keep(&self, kept: &KeptBetweenPasses, mut ranges: Vec<Range<u64>>) -> Result<Held> {
        let (file, requests) = (self.group.data(), &self.prepared.counters.store_requests);
        let (object, fetches) = (&file.object, &file.fetches);
        let mut held = fetches.take_held(&mut ranges);
        let ranges = coalesced(ranges, object.store.sizes());
        let new_bytes = total_bytes(&ranges);
        self.prepared.counters.store_bytes.add(new_bytes as usize);
        let Some(disk) = kept.disk.as_ref().filter(|_| new_bytes > 0) else {
            held.extend((fetches.start(object, ranges, None, None, requests)).unwrap_or_default());
            return Ok(held);
        };
        let mut rest = spilled(object, &ranges, disk, kept.memory_bytes, requests).await?;
        for range in ranges {
            let bytes = rest.split_to((range.end - range.start) as usize);
            held.push(fetches.add_bytes(range.start, bytes, None));
        }
        Ok(held)
    }
}

impl Drop for Fetcher<'_> {
    fn drop(&mut self) {
        if self.missing > 0 {
            let asked = self.asked.load(Relaxed);
            self.prepared.usage.add(self.missing, asked);
        }
    }
}
