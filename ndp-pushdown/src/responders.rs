//! The fragments that a node has prepared, by their digests.

use std::sync::Arc;

use bytes::Bytes;
use nearside_physical_plans::Responder;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

/// A small fragment still stands for plans and tables many times its size.
const MIN_WEIGHT: usize = 64 << 10;

/// Each responder with the bytes of its fragment.
pub(crate) type Responders = Cache<Bytes, (Arc<Responder>, usize), FragmentBytes>;

#[derive(Clone)]
pub(crate) struct FragmentBytes;

impl Weighter<Bytes, (Arc<Responder>, usize)> for FragmentBytes {
    fn weight(&self, _: &Bytes, (_, bytes): &(Arc<Responder>, usize)) -> u64 {
        MIN_WEIGHT.max(*bytes) as u64
    }
}

pub(crate) fn responders_within(bytes: usize) -> Responders {
    // Few expected entries give one shard, which holds the largest fragment.
    Cache::with_weighter(32, bytes as u64, FragmentBytes)
}
