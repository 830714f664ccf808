//! Reads cut into pieces, which pass through the slots of the receiving pool in turn.

use std::collections::VecDeque;
use std::{io, slice};

use bytes::Bytes;
use nearside_rpc::RemoteBody;
use tokio::sync::oneshot;

use super::memory::BufferPool;
use super::queue_pair::QueuePair;

const ALIGNMENT: usize = 64;
const LARGEST_PIECE: usize = 256 << 10;
/// Even a small pool keeps the wire busy while a piece is copied out.
const FEWEST_SLOTS: usize = 8;

/// The reads that are not yet answered, oldest first.
#[derive(Default)]
pub(super) struct Reads {
    queue: VecDeque<Read>,
    /// How many at the front have no piece left to post.
    fully_posted: usize,
}

pub(super) struct Read {
    unposted: RemoteBody,
    pieces_in_flight: usize,
    body: Option<AlignedBody>,
    reply: oneshot::Sender<Bytes>,
}

impl Read {
    pub(super) fn new(remote: RemoteBody, reply: oneshot::Sender<Bytes>) -> Read {
        Read {
            unposted: remote,
            pieces_in_flight: 0,
            body: None,
            reply,
        }
    }

    /// `None` once all are posted, or nobody waits for the body any longer.
    fn next_piece(&mut self, largest: usize) -> io::Result<Option<RemoteBody>> {
        if self.reply.is_closed() {
            return Ok(None);
        }
        if self.body.is_none() {
            self.body = Some(AlignedBody::for_remote(self.unposted)?);
        }
        let length = self.unposted.length.min(largest as u64);
        if length == 0 {
            return Ok(None);
        }
        let piece = RemoteBody {
            length,
            ..self.unposted
        };
        self.unposted.address += length;
        self.unposted.length -= length;
        self.pieces_in_flight += 1;
        Ok(Some(piece))
    }
}

impl Reads {
    pub(super) fn push(&mut self, read: Read) {
        self.queue.push_back(read);
    }

    fn next_piece(&mut self, largest: usize) -> io::Result<Option<RemoteBody>> {
        while let Some(read) = self.queue.get_mut(self.fully_posted) {
            if let Some(piece) = read.next_piece(largest)? {
                return Ok(Some(piece));
            }
            self.fully_posted += 1;
        }
        Ok(None)
    }

    fn receive(&mut self, piece: &[u8]) {
        if let Some(read) = self.queue.iter_mut().find(|read| read.pieces_in_flight > 0) {
            read.pieces_in_flight -= 1;
            if let Some(body) = &mut read.body {
                body.padded.extend_from_slice(piece);
            }
        }
    }

    fn answer_finished(&mut self) {
        while self.fully_posted > 0
            && let Some(read) = self.queue.pop_front_if(|read| read.pieces_in_flight == 0)
        {
            self.fully_posted -= 1;
            if let Some(body) = read.body {
                // It is cut short only if nobody is there to take it.
                let _ = read.reply.send(Bytes::from_owner(body));
            }
        }
    }
}

pub(super) struct ReadPipeline<'a> {
    queue_pair: &'a QueuePair,
    pool: BufferPool,
    slots: usize,
    slot_bytes: usize,
    oldest_slot: usize,
    lengths_in_flight: VecDeque<usize>,
}

impl ReadPipeline<'_> {
    pub(super) fn new(queue_pair: &QueuePair) -> io::Result<ReadPipeline<'_>> {
        let largest_read = queue_pair.largest_read()?.min(LARGEST_PIECE);
        let pool = BufferPool::for_receiving(&queue_pair.domain)?;
        let slot_bytes = largest_read.min(pool.len() / FEWEST_SLOTS);
        Ok(ReadPipeline {
            queue_pair,
            slots: queue_pair.depth.min(pool.len() / slot_bytes),
            slot_bytes,
            pool,
            oldest_slot: 0,
            lengths_in_flight: VecDeque::new(),
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.lengths_in_flight.is_empty()
    }

    /// Fills the free slots, and answers the reads that are whole.
    pub(super) fn advance(&mut self, reads: &mut Reads) -> io::Result<()> {
        while self.lengths_in_flight.len() < self.slots
            && let Some(piece) = reads.next_piece(self.slot_bytes)?
        {
            let slot = self.slot(self.lengths_in_flight.len());
            let key = self.pool.region.lkey();
            // SAFETY: the slot fits a piece, and is next touched when `complete_oldest` reaches it.
            unsafe { self.queue_pair.post_read(piece, slot, key) }?;
            self.lengths_in_flight.push_back(piece.length as usize);
        }
        reads.answer_finished();
        Ok(())
    }

    /// Copies the oldest piece out, which frees its slot.
    ///
    /// # Safety
    ///
    /// The device has reported that piece complete.
    pub(super) unsafe fn complete_oldest(&mut self, reads: &mut Reads) {
        if let Some(length) = self.lengths_in_flight.pop_front() {
            // SAFETY: the slot holds this many bytes, and the device is done with it.
            reads.receive(unsafe { slice::from_raw_parts(self.slot(0), length) });
            self.oldest_slot = (self.oldest_slot + 1) % self.slots;
        }
    }

    fn slot(&self, after_oldest: usize) -> *mut u8 {
        let slot = (self.oldest_slot + after_oldest) % self.slots;
        self.pool.at(slot * self.slot_bytes)
    }
}

impl Drop for ReadPipeline<'_> {
    // The device must stop writing to the pool before the pool goes.
    fn drop(&mut self) {
        if !self.is_idle() {
            self.queue_pair.abort();
        }
    }
}

/// Has its full capacity from the start, so it never moves.
struct AlignedBody {
    padded: Vec<u8>,
    padding: usize,
}

impl AlignedBody {
    /// The peer chose the length, so too large a one must not abort the process.
    fn for_remote(remote: RemoteBody) -> io::Result<AlignedBody> {
        let mut padded = Vec::<u8>::new();
        let capacity = (remote.length as usize).saturating_add(ALIGNMENT);
        if remote.address.checked_add(remote.length).is_none()
            || padded.try_reserve_exact(capacity).is_err()
        {
            let message = format!("an RDMA body of {} bytes is too large", remote.length);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let padding = padded.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        padded.resize(padding, 0);
        Ok(AlignedBody { padded, padding })
    }
}

impl AsRef<[u8]> for AlignedBody {
    fn as_ref(&self) -> &[u8] {
        &self.padded[self.padding..]
    }
}
