//! An entry as one process reads it: held, verified, and lent without a copy.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::pool::records::Descriptor;
use crate::pool::session::PoolSession;

pub(crate) struct CacheEntry {
    session: Arc<PoolSession>,
    pub(crate) descriptor: Descriptor,
    /// Where the parts lie, once they have been verified.
    parts: OnceLock<Vec<Range<u64>>>,
    verified_at: Mutex<Option<Instant>>,
    damaged: AtomicBool,
    /// Hits that the pool's counters do not have yet.
    pub(crate) unsettled_hits: AtomicU64,
}

/// Keeps every writer, in any process, off an entry's bytes.
pub(crate) struct Hold(Arc<CacheEntry>);

impl CacheEntry {
    pub(crate) fn new(session: Arc<PoolSession>, descriptor: Descriptor) -> CacheEntry {
        CacheEntry {
            session,
            damaged: AtomicBool::new(descriptor.has_damaged_records()),
            descriptor,
            parts: OnceLock::new(),
            verified_at: Mutex::new(None),
            unsettled_hits: AtomicU64::new(0),
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.session.pool().records().is_live(&self.descriptor)
    }

    pub(crate) fn is_known_damaged(&self) -> bool {
        self.damaged.load(Relaxed)
    }

    /// Fails if the entry has been removed.
    pub(crate) fn hold(self: Arc<CacheEntry>) -> Option<Hold> {
        self.session.hold(self.descriptor.id);
        let hold = Hold(self);
        hold.0.is_live().then_some(hold)
    }
}

impl Hold {
    pub(crate) fn entry(&self) -> &Arc<CacheEntry> {
        &self.0
    }

    /// Reads the value anew, and says whether it is intact.
    pub(crate) fn verify(&self) -> bool {
        let CacheEntry {
            session,
            descriptor,
            parts,
            damaged,
            ..
        } = &*self.0;
        // SAFETY: `self` holds the entry.
        match unsafe { session.pool().verify_value(descriptor) } {
            Some(found) => drop(parts.set(found)),
            None => damaged.store(true, Relaxed),
        }
        *self.0.verified_at.lock() = Some(Instant::now());
        !self.0.is_known_damaged()
    }

    /// The parts, unless they are damaged. The hold lasts until all are dropped.
    pub(crate) fn into_parts(self, verification_interval: Duration) -> Option<Vec<Bytes>> {
        let verified_at = *self.0.verified_at.lock();
        let is_due = verified_at.is_none_or(|then| then.elapsed() >= verification_interval);
        if self.0.is_known_damaged() || (is_due && !self.verify()) {
            return None;
        }
        let hold = Arc::new(self);
        let lend = |range: &Range<u64>| {
            Bytes::from_owner(EntryPart {
                hold: Arc::clone(&hold),
                range: range.clone(),
            })
        };
        Some(hold.0.parts.get()?.iter().map(lend).collect())
    }
}

impl Clone for Hold {
    fn clone(&self) -> Hold {
        self.0.session.hold(self.0.descriptor.id);
        Hold(Arc::clone(&self.0))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.session.release(self.0.descriptor.id);
    }
}

struct EntryPart {
    hold: Arc<Hold>,
    range: Range<u64>,
}

impl AsRef<[u8]> for EntryPart {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: verification located the range in the entry, which `self.hold` holds.
        unsafe { self.hold.0.session.pool().data(self.range.clone()) }
    }
}
