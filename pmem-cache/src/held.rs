//! A value that is set aside before it is read.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::Key;
use crate::entry::Hold;
use crate::store::PoolStore;

/// Keeps a value from eviction, and readable even if it is removed.
pub struct Held(HeldValue);

enum HeldValue {
    Entry(Arc<PoolStore>, Hold),
    Queued(Vec<Bytes>),
}

impl Held {
    pub(crate) fn of(store: &Arc<PoolStore>, key: Key) -> Option<Held> {
        // The queue comes first, since a value leaves it only once it is in the pool.
        let value = match store.queued(key) {
            Some(parts) => HeldValue::Queued(parts),
            None => HeldValue::Entry(Arc::clone(store), store.hold(key)?),
        };
        store.pool().demand().count(key);
        Some(Held(value))
    }

    /// The value, unless it turns out to be damaged.
    pub fn parts(&self) -> Option<Vec<Bytes>> {
        match &self.0 {
            HeldValue::Entry(store, hold) => store.read(hold.clone()),
            HeldValue::Queued(parts) => Some(parts.clone()),
        }
    }
}

impl fmt::Debug for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Held")
    }
}
