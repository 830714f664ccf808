//! Lending memory to the peer. Each lease keeps the queue pair that serves it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io, ptr};

use bytes::Bytes;
use nearside_rpc::{Exposed, RemoteBody};
use parking_lot::Mutex;
use sideway::ibverbs::AccessFlags;
use sideway::ibverbs::memory_region::MemoryRegion;

use super::memory::{self, BufferPool, LockedBudget};
use super::queue_pair::QueuePair;

const ALIGNMENT: usize = 64;
const PAUSE_AFTER_SHORTAGE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Exposer {
    queue_pair: Arc<QueuePair>,
    arena: Mutex<Option<Arc<Arena>>>,
    arena_refusal: Refusal,
    in_place_refusal: Refusal,
}

impl Exposer {
    pub(super) fn new(queue_pair: Arc<QueuePair>) -> Exposer {
        Exposer {
            queue_pair,
            arena: Mutex::default(),
            arena_refusal: Refusal::default(),
            in_place_refusal: Refusal::default(),
        }
    }

    pub(super) fn copy(&self, body: &[u8]) -> Option<Exposed> {
        let arena = self.arena()?;
        let offset = arena.reserve(body.len())?;
        let start = arena.pool.at(offset);
        // SAFETY: the extent lies in the pool, has room for the body, and is ours alone.
        unsafe { ptr::copy_nonoverlapping(body.as_ptr(), start, body.len()) };
        Some(Exposed {
            remote: remote(start, body.len(), arena.pool.region.rkey()),
            lease: Box::new(CopyLease { arena, offset }),
        })
    }

    pub(super) fn in_place(&self, body: &Bytes) -> Option<Exposed> {
        let (start, length) = (body.as_ptr(), body.len());
        if body.is_empty() {
            // No device registers nothing, and no read asks for it.
            return Some(Exposed {
                remote: remote(start, 0, 0),
                lease: Box::new(()),
            });
        }
        let allowance = LockedBudget::take(length)?;
        let domain = &self.queue_pair.domain;
        let region = self.in_place_refusal.unless_remembered(|| {
            // SAFETY: the device only reads, and the lease keeps the body for longer than the region.
            unsafe { memory::register(domain, start, length, AccessFlags::RemoteRead) }
        })?;
        Some(Exposed {
            remote: remote(start, length, region.rkey()),
            lease: Box::new(InPlaceLease {
                region,
                _body: body.clone(),
                _allowance: allowance,
                _queue_pair: Arc::clone(&self.queue_pair),
            }),
        })
    }

    fn arena(&self) -> Option<Arc<Arena>> {
        let mut arena = self.arena.lock();
        if arena.is_none() {
            let register = || BufferPool::for_exposing(&self.queue_pair.domain);
            *arena = Some(Arc::new(Arena {
                _queue_pair: Arc::clone(&self.queue_pair),
                pool: self.arena_refusal.unless_remembered(register)?,
                ends_by_start: Mutex::default(),
            }));
        }
        arena.clone()
    }
}

fn remote(start: *const u8, length: usize, key: u32) -> RemoteBody {
    RemoteBody {
        address: start as u64,
        length: length as u64,
        key,
    }
}

/// The pool for copies, and the extents of it that are lent.
#[derive(Debug)]
struct Arena {
    _queue_pair: Arc<QueuePair>,
    pool: BufferPool,
    ends_by_start: Mutex<BTreeMap<usize, usize>>,
}

impl Arena {
    /// First fit: the pool holds few bodies, and copying one costs more than the search.
    fn reserve(&self, bytes: usize) -> Option<usize> {
        let bytes = bytes.max(1).next_multiple_of(ALIGNMENT);
        let mut lent = self.ends_by_start.lock();
        let mut offset = 0;
        for (start, end) in lent.iter() {
            if start - offset >= bytes {
                break;
            }
            offset = *end;
        }
        (self.pool.len() - offset >= bytes).then(|| {
            lent.insert(offset, offset + bytes);
            offset
        })
    }
}

#[derive(Debug)]
struct CopyLease {
    arena: Arc<Arena>,
    offset: usize,
}

impl Drop for CopyLease {
    fn drop(&mut self) {
        self.arena.ends_by_start.lock().remove(&self.offset);
    }
}

struct InPlaceLease {
    // Declared first, so that the peer loses the memory before it is reused.
    region: Arc<MemoryRegion>,
    _body: Bytes,
    _allowance: LockedBudget,
    _queue_pair: Arc<QueuePair>,
}

impl fmt::Debug for InPlaceLease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("InPlaceLease").field(&self.region).finish()
    }
}

/// Spares each body a registration that would fail again. A shortage passes,
/// while any other refusal is about the kind of memory, and is final.
#[derive(Debug, Default)]
struct Refusal(Mutex<Option<(io::ErrorKind, Instant)>>);

impl Refusal {
    fn unless_remembered<T>(&self, register: impl FnOnce() -> io::Result<T>) -> Option<T> {
        if self.0.lock().is_some_and(|(kind, when)| {
            kind != io::ErrorKind::OutOfMemory || when.elapsed() < PAUSE_AFTER_SHORTAGE
        }) {
            return None;
        }
        register()
            .inspect_err(|error| {
                log::debug!("the RDMA device refuses to expose memory: {error}");
                *self.0.lock() = Some((error.kind(), Instant::now()));
            })
            .ok()
    }
}
