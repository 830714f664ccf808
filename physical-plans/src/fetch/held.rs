//! Ranges of a file that have been asked for. Any read finds them while somebody holds them.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_plan::metrics::Count;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, ready, try_join_all};
use nearside_qat_io::ChunkBytes;
use nearside_stores::{Queue, ReadSizes};
use parking_lot::Mutex;

use super::memory::{Allowance, Share};
use crate::object::Object;

/// Without a link, ranges closer than this are read as one.
const LOCAL_GAP: u64 = 32 << 10;

/// One range, which is on its way or has come. Dropping it stops the download.
pub(crate) struct Fetch {
    pub(crate) range: Range<u64>,
    bytes: Shared<BoxFuture<'static, Option<Bytes>>>,
    /// For the first reader. Any other asks the store itself.
    error: Arc<Mutex<Option<DataFusionError>>>,
    _memory: Option<Share>,
}

pub(crate) type Held = Vec<Arc<Fetch>>;

impl fmt::Debug for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fetch").field(&self.range).finish()
    }
}

impl Fetch {
    pub(crate) async fn bytes(&self, object: &Object) -> Result<Bytes> {
        if let Some(bytes) = self.bytes.clone().await {
            return Ok(bytes);
        }
        let error = self.error.lock().take();
        match error {
            Some(error) => Err(error),
            None => object.read(self.range.clone()).await,
        }
    }
}

/// Those of one version of one file.
#[derive(Debug, Default)]
pub(crate) struct Fetches(Mutex<Vec<(Range<u64>, Weak<Fetch>)>>);

impl Fetches {
    fn add(
        &self,
        range: Range<u64>,
        read: impl Future<Output = Result<Bytes>> + Send + 'static,
        memory: Option<Share>,
    ) -> Arc<Fetch> {
        let error = Arc::new(Mutex::new(None));
        let failed = error.clone();
        let bytes = read.map(move |read| read.map_err(|it| *failed.lock() = Some(it)).ok());
        let fetch = Arc::new(Fetch {
            range: range.clone(),
            bytes: bytes.boxed().shared(),
            error,
            _memory: memory,
        });
        let mut known = self.0.lock();
        known.retain(|(_, fetch)| fetch.strong_count() > 0);
        known.push((range, Arc::downgrade(&fetch)));
        fetch
    }

    pub(crate) fn add_bytes(&self, start: u64, bytes: Bytes, memory: Option<Share>) -> Arc<Fetch> {
        self.add(start..start + bytes.len() as u64, ready(Ok(bytes)), memory)
    }

    /// Removes those of `ranges` that are held, and returns what holds them.
    pub(crate) fn take_held(&self, ranges: &mut Vec<Range<u64>>) -> Held {
        let (known, mut held) = (self.0.lock(), Held::new());
        ranges.retain(|range| {
            let covers = |it: &Range<u64>| it.start <= range.start && range.end <= it.end;
            if held.iter().any(|fetch| covers(&fetch.range)) {
                return false;
            }
            let mut covering = known.iter().filter(|(it, _)| covers(it));
            let found = covering.find_map(|(_, fetch)| fetch.upgrade());
            found.map(|fetch| held.push(fetch)).is_none()
        });
        held
    }

    /// Starts to fetch `ranges`, unless `memory` is given and refuses them.
    pub(crate) fn start(
        &self,
        object: &Object,
        ranges: Vec<Range<u64>>,
        memory: Option<&Arc<Allowance>>,
        queue: Option<&Queue>,
        requests: &Count,
    ) -> Option<Held> {
        let ranges = coalesced(ranges, object.store.sizes());
        let share = |range: &Range<u64>| match memory {
            Some(memory) => memory.try_take(range.end - range.start).map(Some),
            None => Some(None),
        };
        let shares: Vec<_> = ranges.iter().map(share).collect::<Option<_>>()?;
        let start = |(range, share): (Range<u64>, _)| {
            let read = object.start_read(range.clone(), queue, requests);
            self.add(range, read, share)
        };
        Some(ranges.into_iter().zip(shares).map(start).collect())
    }

    /// `ranges`, from what is held or else from the store.
    pub(crate) async fn read(
        &self,
        object: &Object,
        mut ranges: Vec<Range<u64>>,
        requests: &Count,
    ) -> Result<ChunkBytes> {
        let held = self.take_held(&mut ranges);
        let ranges = coalesced(ranges, object.store.sizes());
        let reads = ranges.into_iter().map(|range| {
            let (start, read) = (range.start, object.start_read(range, None, requests));
            read.map(move |bytes| Result::<_>::Ok((start, bytes?)))
        });
        let mut parts = try_join_all(reads).await?;
        for fetch in held {
            parts.push((fetch.range.start, fetch.bytes(object).await?));
        }
        Ok(ChunkBytes::new(parts))
    }
}

pub(crate) fn total_bytes(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// Sorted ranges, each of which has one or more of `ranges` whole.
pub(crate) fn coalesced(mut ranges: Vec<Range<u64>>, sizes: Option<ReadSizes>) -> Vec<Range<u64>> {
    let (gap, most) = sizes.map_or((LOCAL_GAP, u64::MAX), |it| (it.gap, it.max_request));
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, merged| {
        let joins = next.start <= merged.end.saturating_add(gap)
            && (next.end - merged.start <= most || next.start < merged.end);
        if joins {
            merged.end = merged.end.max(next.end);
        }
        joins
    });
    ranges
}
