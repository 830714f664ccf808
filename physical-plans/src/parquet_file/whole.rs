//! A small remote file, which is fetched whole and kept as it is stored.

use std::iter::once;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use nearside_pmem_cache::{Cache, Key, Label};

use super::DataFile;
use crate::fetch::{Fetch, Held, Share};

/// What such files are listed under in the cache's status.
pub(crate) fn file_label(table: &str) -> Label {
    Label::new(table, "(small files)")
}

impl DataFile {
    /// Whether it is a Parquet file whose bytes come over a network.
    pub(crate) fn is_remote(&self) -> bool {
        self.object.store.is_remote() && self.flat.is_none()
    }

    fn whole_key(&self) -> Option<Key> {
        self.is_remote().then(|| self.object.key(&[b"whole"]))?
    }

    /// Puts its `bytes` in the cache, where later queries find their other columns too. If the
    /// cache does not take them, they stay in `memory` while the result is held.
    pub(crate) fn keep_whole(
        &self,
        bytes: Bytes,
        memory: Share,
        cache: Option<&Cache>,
        label: &Label,
    ) -> Option<Arc<Fetch>> {
        if let Some((cache, key)) = cache.zip(self.whole_key())
            && cache.would_admit(key, bytes.len() as u64)
        {
            cache.offer(key, label, vec![bytes.clone()]);
            if cache.contains(key) {
                return None;
            }
        }
        Some(self.fetches.add_bytes(0, bytes, Some(memory)))
    }

    /// Its key, if it is small and the cache lacks it and would take it.
    fn admitted_key(&self, cache: &Cache) -> Option<Key> {
        let size = self.object.meta.size;
        (size <= self.object.store.sizes()?.small_file).then_some(())?;
        (self.whole_key()).filter(|&key| !cache.contains(key) && cache.would_admit(key, size))
    }

    /// The whole file in place of `ranges`, if that will spare later queries their requests.
    pub(crate) fn widened(
        &self,
        cache: Option<&Cache>,
        ranges: Vec<Range<u64>>,
    ) -> Vec<Range<u64>> {
        match cache.and_then(|cache| self.admitted_key(cache)) {
            Some(_) if !ranges.is_empty() => once(0..self.object.meta.size).collect(),
            _ => ranges,
        }
    }

    /// Offers the cache the whole file, if a [widened](Self::widened) fetch holds it.
    pub(crate) async fn offer_whole(&self, cache: &Cache, label: &Label) -> Result<()> {
        let mut whole = once(0..self.object.meta.size).collect();
        if let Some(fetch) = self.fetches.take_held(&mut whole).pop() {
            let bytes = fetch.bytes(&self.object).await?;
            if let Some(key) = self.admitted_key(cache) {
                cache.offer(key, label, vec![bytes]);
            }
        }
        Ok(())
    }

    pub(crate) fn cached_whole(&self, cache: Option<&Cache>, label: &Label) -> Option<Bytes> {
        let (cache, key) = (cache?, self.whole_key()?);
        cache.contains(key).then(|| cache.get(key, label)?.pop())?
    }

    pub(crate) fn is_cached_whole(&self, cache: Option<&Cache>) -> bool {
        cache.is_some_and(|cache| self.whole_key().is_some_and(|key| cache.contains(key)))
    }

    /// Removes those of `ranges` that need no request, and returns what holds them in memory.
    pub(crate) fn take_held(&self, cache: Option<&Cache>, ranges: &mut Vec<Range<u64>>) -> Held {
        if self.is_cached_whole(cache) {
            ranges.clear();
        }
        self.fetches.take_held(ranges)
    }
}
