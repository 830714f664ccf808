//! Offers whose values are yet to be made. A thread of idle priority makes them, unless a lookup
//! or a flush comes first.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;
use dashmap::{DashMap, Entry};

use crate::pool::value::PoolValue;
use crate::queue::{Offer, Queue};
use crate::{Key, Label};

/// How long the thread waits before it looks again whether the queue has room.
const CROWDED_PAUSE: Duration = Duration::from_millis(5);

pub(crate) struct Deferred {
    pub(crate) label: Label,
    /// What `make` holds.
    pub(crate) bytes: u64,
    /// Called with no lock, and perhaps twice, so that nobody waits for a thread that hardly runs.
    pub(crate) make: Box<dyn Fn() -> Option<Vec<Bytes>> + Send + Sync>,
}

/// It may have half of the queue's bytes, so that what it makes has somewhere to go.
pub(crate) struct Backlog {
    queue: Arc<Queue>,
    by_key: DashMap<Key, Arc<Deferred>>,
    bytes: AtomicU64,
}

impl Backlog {
    pub(crate) fn new(queue: Arc<Queue>) -> Backlog {
        Backlog {
            queue,
            by_key: DashMap::new(),
            bytes: AtomicU64::new(0),
        }
    }

    pub(crate) fn has_room_for(&self, bytes: u64) -> bool {
        self.bytes.load(Relaxed).saturating_add(bytes) <= self.queue.limit() / 2
            && self.queue.has_room_for(bytes)
    }

    pub(crate) fn contains(&self, key: Key) -> bool {
        self.by_key.contains_key(&key)
    }

    pub(crate) fn keys(&self) -> Vec<Key> {
        self.by_key.iter().map(|entry| *entry.key()).collect()
    }

    /// Returns whether `key` is now waiting.
    pub(crate) fn push(&self, key: Key, deferred: Deferred) -> bool {
        if let Entry::Vacant(place) = self.by_key.entry(key) {
            if !self.has_room_for(deferred.bytes) {
                return false;
            }
            self.bytes.fetch_add(deferred.bytes, Relaxed);
            self.queue.reserve(deferred.bytes);
            place.insert(Arc::new(deferred));
        }
        true
    }

    /// Makes the value of `key`, and moves it to the queue. While that is full, `make_room` is
    /// called; if it gives up, the offer stays here. A value that can never be queued is dropped.
    pub(crate) fn make(&self, key: Key, mut make_room: impl FnMut() -> bool) -> Option<Vec<Bytes>> {
        let deferred = Arc::clone(&*self.by_key.get(&key)?);
        let parts = catch_unwind(AssertUnwindSafe(&deferred.make))
            .ok()
            .flatten();
        let bytes = parts.as_ref().map(|parts| PoolValue::new(parts).bytes());
        let bytes = bytes.filter(|&bytes| bytes <= self.queue.limit());
        let growth = bytes.unwrap_or(0).saturating_sub(deferred.bytes);
        // Only what the writer is about to take is worth waiting for.
        while !self.queue.has_room_for(growth) && self.queue.len() > 0 {
            if !make_room() {
                return parts;
            }
        }
        // Under the map's lock, so that the key is always in one of the two, and a removal holds.
        self.by_key.remove_if(&key, |_, waiting| {
            if let Some((parts, bytes)) = parts.clone().zip(bytes) {
                self.queue.push_beyond_limit(Offer {
                    key,
                    label: waiting.label.clone(),
                    parts,
                    bytes,
                });
            }
            self.forget(waiting);
            true
        });
        parts
    }

    /// Drops the matching offers, and returns their bytes.
    pub(crate) fn remove(&self, matches: impl Fn(Key, &Label) -> bool) -> u64 {
        let mut freed = 0;
        self.by_key.retain(|&key, deferred| {
            let doomed = matches(key, &deferred.label);
            if doomed {
                self.forget(deferred);
                freed += deferred.bytes;
            }
            !doomed
        });
        freed
    }

    fn forget(&self, deferred: &Deferred) {
        self.bytes.fetch_sub(deferred.bytes, Relaxed);
        self.queue.release(deferred.bytes);
    }

    /// Starts the thread, which makes the values of the keys that are sent to it and calls
    /// `wake_writer`. Nobody waits for it: it ends by itself once the sender is dropped.
    pub(crate) fn start(
        self: Arc<Self>,
        wake_writer: impl Fn() + Send + 'static,
    ) -> io::Result<Sender<Key>> {
        let (sender, keys) = channel();
        let run = move || {
            become_idle();
            for key in keys {
                self.make(key, || {
                    wake_writer();
                    thread::sleep(CROWDED_PAUSE);
                    self.contains(key)
                });
                wake_writer();
            }
        };
        maker_thread("nearside-idle").spawn(run).map(|_| sender)
    }
}

/// A thread that may make values, which can take a deep recursion.
pub(crate) fn maker_thread(name: &str) -> thread::Builder {
    let thread = thread::Builder::new().name(name.into());
    thread.stack_size(16 << 20)
}

/// From now on this thread runs only on a core that has nothing else to do, where the system allows.
fn become_idle() {
    #[cfg(target_os = "linux")]
    // SAFETY: the parameters are integers, of which this policy wants zeros.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed());
    }
}
