//! What a query holds of a table while it scans it: the footers, and bytes that planning fetched.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::ScanContext;
use crate::fetch::{Fetch, Held, Share};

/// A table that is defined or prepared may never be scanned.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct KeptForScans {
    waiting: Arc<Mutex<Held>>,
    in_use: Mutex<Weak<InUse>>,
}

/// Every running partition of the table's scans holds it.
#[derive(Debug, Default)]
pub(super) struct InUse {
    bytes: Mutex<Held>,
    footers: Mutex<(u64, Option<Share>)>,
}

impl KeptForScans {
    pub(super) fn keep(&self, fetches: impl IntoIterator<Item = Arc<Fetch>>) {
        let mut waiting = self.waiting.lock();
        let was_empty = waiting.is_empty();
        waiting.extend(fetches);
        if was_empty
            && !waiting.is_empty()
            && let Ok(runtime) = nearside_stores::io_runtime()
        {
            let waiting = Arc::downgrade(&self.waiting);
            runtime.spawn(async move {
                tokio::time::sleep(LONGEST_WAIT).await;
                waiting.upgrade().inspect(|waiting| waiting.lock().clear());
            });
        }
    }

    pub(super) fn start(&self, context: &ScanContext, footers: impl FnOnce() -> u64) -> Arc<InUse> {
        let mut known = self.in_use.lock();
        let in_use = known.upgrade().unwrap_or_else(|| {
            let in_use = Arc::<InUse>::default();
            in_use.add_footers(context, footers());
            in_use
        });
        *known = Arc::downgrade(&in_use);
        in_use.bytes.lock().append(&mut self.waiting.lock());
        in_use
    }
}

impl InUse {
    /// Remembered footers have a part of the limit of their own, so only the rest is counted.
    pub(super) fn add_footers(&self, context: &ScanContext, bytes: u64) {
        let (total, share) = &mut *self.footers.lock();
        *total += bytes;
        *share = None;
        let excess = total.checked_sub(context.footer_capacity());
        *share = excess.map(|bytes| context.memory.reading.take(bytes));
    }
}
