//! Lookups that are buffered until a writer adds them to the pool's counters.
//!
//! As in vmemcache, a hit increments its own entry, and only the first since the
//! last collection also posts the entry to a lock-free channel.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;

use crate::Label;
use crate::entry::CacheEntry;
use crate::key::LabelId;
use crate::pool::labels::Counter;
use crate::pool::records::Descriptor;

enum UsageEvent {
    FirstHit(Arc<CacheEntry>),
    Damage(Arc<CacheEntry>),
    /// A lookup that has no entry to count on.
    Lookup(Label, Counter),
}

pub(crate) struct UsageLog {
    sender: Sender<UsageEvent>,
    receiver: Mutex<Receiver<UsageEvent>>,
}

/// What happened since the last collection.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) hits: HashMap<LabelId, u64>,
    pub(crate) without_entry: HashMap<(Label, Counter), u64>,
    pub(crate) damaged: Vec<Descriptor>,
}

impl UsageLog {
    pub(crate) fn new() -> UsageLog {
        let (sender, receiver) = channel();
        UsageLog {
            sender,
            receiver: Mutex::new(receiver),
        }
    }

    pub(crate) fn hit(&self, entry: Arc<CacheEntry>) {
        if entry.unsettled_hits.fetch_add(1, Relaxed) == 0 {
            self.post(UsageEvent::FirstHit(entry));
        }
    }

    pub(crate) fn queued_hit(&self, label: &Label) {
        self.post(UsageEvent::Lookup(label.clone(), Counter::Hits));
    }

    pub(crate) fn miss(&self, label: &Label) {
        self.post(UsageEvent::Lookup(label.clone(), Counter::Misses));
    }

    /// Has `entry` dropped, unless it is pinned.
    pub(crate) fn damage(&self, entry: Arc<CacheEntry>) {
        if !entry.descriptor.pinned {
            self.post(UsageEvent::Damage(entry));
        }
    }

    pub(crate) fn collect(&self) -> Tally {
        let mut tally = Tally::default();
        // Taken before any count is reset, since a reset lets its entry be posted again.
        let events: Vec<_> = self.receiver.lock().try_iter().collect();
        for event in events {
            match event {
                UsageEvent::FirstHit(entry) => {
                    *tally.hits.entry(entry.descriptor.label).or_default() +=
                        entry.unsettled_hits.swap(0, Relaxed)
                }
                UsageEvent::Damage(entry) => tally.damaged.push(entry.descriptor.clone()),
                UsageEvent::Lookup(label, counter) => {
                    *tally.without_entry.entry((label, counter)).or_default() += 1
                }
            }
        }
        tally
    }

    fn post(&self, event: UsageEvent) {
        // Sending cannot fail, as `self` has the receiver.
        let _ = self.sender.send(event);
    }
}

impl Tally {
    pub(crate) fn lookups(&self) -> u64 {
        self.hits.values().chain(self.without_entry.values()).sum()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lookups() == 0 && self.damaged.is_empty()
    }
}
