//! Offered values on their way to the pool. They can be read while they wait.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;

use crate::{Key, Label};

pub(crate) struct Offer {
    pub(crate) key: Key,
    pub(crate) label: Label,
    pub(crate) parts: Vec<Bytes>,
    pub(crate) bytes: u64,
}

pub(crate) struct Queue {
    limit: u64,
    order: Mutex<VecDeque<Arc<Offer>>>,
    by_key: DashMap<Key, Arc<Offer>>,
    bytes: AtomicU64,
}

impl Queue {
    pub(crate) fn new(limit: u64) -> Queue {
        Queue {
            limit,
            order: Mutex::default(),
            by_key: DashMap::new(),
            bytes: AtomicU64::new(0),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.order.lock().len()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub(crate) fn limit(&self) -> u64 {
        self.limit
    }

    /// Counts bytes that wait elsewhere.
    pub(crate) fn reserve(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn release(&self, bytes: u64) {
        self.bytes.fetch_sub(bytes, Relaxed);
    }

    pub(crate) fn has_room_for(&self, bytes: u64) -> bool {
        self.bytes().saturating_add(bytes) <= self.limit
    }

    pub(crate) fn get(&self, key: Key) -> Option<Arc<Offer>> {
        self.by_key.get(&key).map(|offer| Arc::clone(&offer))
    }

    /// Drops `offer` if the queue is full or has its key.
    pub(crate) fn push(&self, offer: Offer) {
        self.push_if(offer, |offer| self.has_room_for(offer.bytes));
    }

    /// For an offer whose room has been seen to.
    pub(crate) fn push_beyond_limit(&self, offer: Offer) {
        self.push_if(offer, |_| true);
    }

    fn push_if(&self, offer: Offer, fits: impl FnOnce(&Offer) -> bool) {
        let mut order = self.order.lock();
        if fits(&offer) && !self.by_key.contains_key(&offer.key) {
            let offer = Arc::new(offer);
            self.bytes.fetch_add(offer.bytes, Relaxed);
            self.by_key.insert(offer.key, Arc::clone(&offer));
            order.push_back(offer);
        }
    }

    /// Hands the oldest offer to `write`, and keeps it readable until that
    /// returns. Only one thread at a time may call this or `remove`.
    pub(crate) fn pop_with<T>(&self, write: impl FnOnce(&Offer) -> T) -> Option<T> {
        let offer = Arc::clone(self.order.lock().front()?);
        let outcome = write(&offer);
        self.order.lock().pop_front();
        self.forget(&offer);
        Some(outcome)
    }

    /// Drops the matching offers, and returns their bytes.
    pub(crate) fn remove(&self, matches: impl Fn(&Offer) -> bool) -> u64 {
        let mut freed = 0;
        self.order.lock().retain(|offer| {
            let doomed = matches(offer);
            if doomed {
                self.forget(offer);
                freed += offer.bytes;
            }
            !doomed
        });
        freed
    }

    fn forget(&self, offer: &Offer) {
        self.by_key.remove(&offer.key);
        self.bytes.fetch_sub(offer.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(name: u8, bytes: u64) -> Offer {
        Offer {
            key: Key::of(&[&[name]]),
            label: Label::new("t", "c"),
            parts: Vec::new(),
            bytes,
        }
    }

    #[test]
    fn drops_what_exceeds_the_limit_or_repeats_a_key() {
        let queue = Queue::new(100);
        for (name, bytes) in [(1, 60), (2, 60), (1, 10), (3, 40)] {
            queue.push(offer(name, bytes));
        }
        assert_eq!((queue.len(), queue.bytes()), (2, 100));
        assert!(queue.get(offer(2, 0).key).is_none());
    }

    #[test]
    fn an_offer_is_readable_until_it_is_written() {
        let queue = Queue::new(100);
        queue.push(offer(1, 60));
        assert_eq!(
            queue.pop_with(|offer| queue.get(offer.key).is_some()),
            Some(true)
        );
        assert!(queue.get(offer(1, 0).key).is_none());
        assert_eq!(queue.bytes(), 0);
    }
}
