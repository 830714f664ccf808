//! A stream of pieces that can be looked at as one run of bytes.

use std::mem;

use bytes::{Bytes, BytesMut};
use futures::stream::{BoxStream, Fuse};
use futures::{StreamExt, TryStreamExt};
use object_store::Result;

pub(super) struct GzipInput {
    /// The next bytes. The reader takes from their front.
    pub(super) ready: Bytes,
    /// The rest of a piece whose start was copied to `ready`.
    held: Bytes,
    pieces: Fuse<BoxStream<'static, Result<Bytes>>>,
}

impl GzipInput {
    pub(super) fn new(pieces: BoxStream<'static, Result<Bytes>>) -> Self {
        Self {
            ready: Bytes::new(),
            held: Bytes::new(),
            pieces: pieces.fuse(),
        }
    }

    /// Makes at least `length` bytes ready, or all that are left and returns false.
    /// Copies only what lies across pieces.
    pub(super) async fn fill(&mut self, length: usize) -> Result<bool> {
        if self.ready.is_empty() {
            self.ready = self.next_piece().await?.unwrap_or_default();
        }
        if self.ready.len() < length {
            let mut joined = BytesMut::with_capacity(length);
            joined.extend_from_slice(&self.ready);
            while joined.len() < length
                && let Some(mut piece) = self.next_piece().await?
            {
                joined.extend_from_slice(&piece.split_to(piece.len().min(length - joined.len())));
                self.held = piece;
            }
            self.ready = joined.freeze();
        }
        Ok(self.ready.len() >= length)
    }

    async fn next_piece(&mut self) -> Result<Option<Bytes>> {
        while self.held.is_empty() {
            match self.pieces.try_next().await? {
                Some(piece) => self.held = piece,
                None => return Ok(None),
            }
        }
        Ok(Some(mem::take(&mut self.held)))
    }
}
