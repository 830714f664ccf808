//! Has a QAT device inflate a stripe's zlib streams. orc-rust takes no decompressor, so it is given
//! the streams with their blocks marked as stored.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};
use futures::FutureExt;
use futures::future::BoxFuture;
use nearside_qat_io::Engine;
use orc_rust::reader::AsyncChunkReader;

use crate::formats::file::StoredFile;

/// A block's header has its length, and in the lowest bit whether it is stored as it is.
const HEADER_BYTES: usize = 3;
const IS_STORED: u8 = 1;
/// A shorter block is not worth a thread, and is left to orc-rust.
const LEAST_BLOCK_BYTES: usize = 64;

/// Each range that is read through it must be one whole stream.
pub(super) struct Inflating {
    pub(super) file: StoredFile,
    pub(super) engine: Arc<dyn Engine>,
    /// The most that a block inflates to. It fits a header.
    pub(super) block_bytes: usize,
}

impl Inflating {
    async fn read(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let mut rest = self.file.read(start..start.saturating_add(length)).await?;
        let (mut stream, memory) = (Vec::new(), self.file.reservation());
        while !rest.is_empty() && has_room(self.file.pool.as_deref(), self.block_bytes) {
            let blocks = std::iter::from_fn(|| take_block(&mut rest));
            let blocks = blocks.take(self.engine.calls_in_flight());
            let calls: Vec<_> = blocks.map(|block| self.start(block)).collect();
            if calls.is_empty() {
                break;
            }
            for call in calls {
                stream.extend_from_slice(&call.await?);
                // As it grows, for the other partitions to see.
                memory.iter().for_each(|it| it.resize(stream.capacity()));
            }
        }
        // orc-rust inflates the rest a block at a time, or finds it damaged.
        stream.extend_from_slice(&rest);
        stream.shrink_to_fit();
        drop(memory);
        Ok(self.file.counted(stream.into()))
    }

    fn start(&self, block: Bytes) -> BoxFuture<'static, io::Result<Bytes>> {
        if block[0] & IS_STORED != 0 || block.len() < LEAST_BLOCK_BYTES {
            return std::future::ready(Ok(block)).boxed();
        }
        let (engine, block_bytes) = (self.engine.clone(), self.block_bytes);
        let inflating = SpawnedTask::spawn_blocking(move || {
            as_stored(&*engine, &block, block_bytes).unwrap_or(block)
        });
        async { Ok(inflating.join_unwind().await?) }.boxed()
    }
}

impl AsyncChunkReader for Inflating {
    fn len(&mut self) -> BoxFuture<'_, io::Result<u64>> {
        self.file.len()
    }

    fn get_bytes(&mut self, start: u64, length: u64) -> BoxFuture<'_, io::Result<Bytes>> {
        self.read(start, length).boxed()
    }
}

/// Inflated streams stay until their stripe ends, and orc-rust copies them. So they take only
/// memory that no operator is likely to miss.
fn has_room(pool: Option<&dyn MemoryPool>, bytes: usize) -> bool {
    pool.is_none_or(|pool| match pool.memory_limit() {
        MemoryLimit::Finite(limit) => pool.reserved() + bytes <= limit / 4,
        _ => true,
    })
}

/// The first block, with its header, if `stream` has all of it.
fn take_block(stream: &mut Bytes) -> Option<Bytes> {
    let &[low, middle, high] = stream.first_chunk::<HEADER_BYTES>()?;
    let length = HEADER_BYTES + (u32::from_le_bytes([low, middle, high, 0]) >> 1) as usize;
    (length <= stream.len()).then(|| stream.split_to(length))
}

/// `None` if it is damaged.
fn as_stored(engine: &dyn Engine, block: &[u8], block_bytes: usize) -> Option<Bytes> {
    let mut stored = vec![0; HEADER_BYTES + block_bytes];
    let (header, room) = stored.split_at_mut(HEADER_BYTES);
    let length = engine.inflate_raw(&block[HEADER_BYTES..], room).ok()?;
    let mark = ((length as u32) << 1) | u32::from(IS_STORED);
    header.copy_from_slice(&mark.to_le_bytes()[..HEADER_BYTES]);
    stored.truncate(HEADER_BYTES + length);
    Some(stored.into())
}
