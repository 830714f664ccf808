//! The radix partitions, which many tasks fill and which are then finished one by one.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::Array;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, stream};
use nearside_columns::is_view;
use parking_lot::Mutex;

use super::block::Block;
use super::chunk::{Chunk, PARTITIONS, own_bytes};
use super::hash::hash_keys;
use super::raw::views_of;
use super::resources::{Resources, reserve};
use super::spill::{Blocks, Spill};

/// Enough for each partition to get some hundred rows at once.
const CHUNK_ROWS: usize = 256 << 10;
const CHUNK_BYTES: usize = 32 << 20;
/// The table of so many rows fits the processor's cache.
const UNIT_ROWS: usize = 24 << 10;
/// Less than this is not worth another thread.
const MIN_UNIT_BYTES: usize = 64 << 10;
const SPILLS: usize = 16;

/// All the rows of some neighbouring partitions.
pub(super) struct Unit {
    /// That of its store.
    pub(super) depth: u32,
    /// An estimate.
    pub(super) rows: usize,
    pub(super) blocks: Blocks,
}

#[derive(Default)]
struct Held {
    chunks: Vec<Chunk>,
    memory: Vec<MemoryReservation>,
}

pub(super) struct Store {
    resources: Arc<Resources>,
    /// How often its rows have been partitioned before.
    depth: u32,
    held: Mutex<Held>,
    spills: [Mutex<Spill>; SPILLS],
}

/// The partitions of one of `count` equal parts.
fn part(at: usize, count: usize) -> std::ops::Range<usize> {
    at * PARTITIONS / count..(at + 1) * PARTITIONS / count
}

impl Store {
    pub(super) fn new(resources: &Arc<Resources>, depth: u32) -> Arc<Self> {
        Arc::new(Self {
            resources: resources.clone(),
            depth,
            held: Mutex::default(),
            spills: Default::default(),
        })
    }

    fn spill(&self, chunks: Vec<Chunk>) -> Result<()> {
        for chunk in chunks {
            for (at, spill) in self.spills.iter().enumerate() {
                if let Some(block) = chunk.rows_of(part(at, SPILLS)) {
                    spill.lock().append(&block, &self.resources)?;
                }
            }
        }
        Ok(())
    }

    /// Takes everything out, once all writers are closed, for so many `readers`.
    pub(super) fn take_units(&self, readers: usize) -> Result<Vec<Unit>> {
        let held = std::mem::take(&mut *self.held.lock());
        let (depth, mut units) = (self.depth, vec![]);
        if self.spills.iter().any(|spill| spill.lock().rows > 0) {
            // The tables that finish the files need the memory more.
            self.spill(held.chunks)?;
            for spill in &self.spills {
                let spill = std::mem::take(&mut *spill.lock());
                units.push(Unit {
                    depth,
                    rows: spill.rows.min(UNIT_ROWS / 8),
                    blocks: spill.into_blocks()?,
                });
            }
            return Ok(units);
        }
        let rows: usize = held.chunks.iter().map(|chunk| chunk.block.rows).sum();
        let bytes: usize = held.memory.iter().map(MemoryReservation::size).sum();
        let count = (rows / UNIT_ROWS).max((4 * readers).min(bytes / MIN_UNIT_BYTES));
        let count = count.next_power_of_two().min(PARTITIONS);
        let held = Arc::new(held);
        for at in 0..count {
            let held = held.clone();
            let blocks = (0..held.chunks.len())
                .filter_map(move |chunk| held.chunks[chunk].rows_of(part(at, count)));
            units.push(Unit {
                depth,
                rows: rows / count,
                blocks: stream::iter(blocks.map(Ok)).boxed(),
            });
        }
        Ok(units)
    }
}

/// Blocks of one feed that are not yet enough for a chunk.
#[derive(Default)]
struct Pending {
    blocks: Vec<Block>,
    hashes: Vec<u64>,
    bytes: usize,
}

/// One task's way into a store.
pub(super) struct Writer {
    store: Arc<Store>,
    pending: BTreeMap<usize, Pending>,
    chunks: Vec<Chunk>,
    /// The addresses of the string buffers that it keeps alive.
    buffers: HashSet<usize>,
    /// Of the chunks and the buffers.
    bytes: usize,
    is_used: bool,
}

impl Writer {
    pub(super) fn new(store: &Arc<Store>) -> Self {
        Self {
            store: store.clone(),
            pending: BTreeMap::new(),
            chunks: vec![],
            buffers: HashSet::new(),
            bytes: 0,
            is_used: false,
        }
    }

    pub(super) fn is_used(&self) -> bool {
        self.is_used
    }

    pub(super) fn add_all(&mut self, blocks: impl IntoIterator<Item = Block>) -> Result<()> {
        blocks.into_iter().try_for_each(|block| self.add(block))
    }

    fn add(&mut self, block: Block) -> Result<()> {
        self.is_used = true;
        self.store.resources.partitioned_rows.add(block.rows);
        for column in block.columns().filter(|it| is_view(it.data_type())) {
            for buffer in views_of(column).1 {
                if self.buffers.insert(buffer.as_ptr() as usize) {
                    self.bytes += buffer.len();
                }
            }
        }
        let pending = self.pending.entry(block.feed).or_default();
        hash_keys(&block.keys, block.rows, &mut pending.hashes);
        pending.bytes += own_bytes(&block);
        pending.blocks.push(block);
        match pending.hashes.len() >= CHUNK_ROWS || pending.bytes >= CHUNK_BYTES {
            true => self.seal(),
            false => Ok(()),
        }
    }

    fn seal(&mut self) -> Result<()> {
        for pending in self.pending.values_mut().filter(|it| !it.blocks.is_empty()) {
            let chunk = Chunk::of(&pending.blocks, &pending.hashes, self.store.depth)?;
            self.bytes += own_bytes(&chunk.block);
            self.chunks.push(chunk);
            pending.blocks.clear();
            pending.hashes.clear();
            pending.bytes = 0;
        }
        Ok(())
    }

    /// Pending blocks count twice, since they are copied.
    pub(super) fn bytes(&self) -> usize {
        let bytes = |it: &Pending| 2 * it.bytes + it.hashes.capacity() * size_of::<u64>();
        self.bytes + self.pending.values().map(bytes).sum::<usize>()
    }

    /// Moves all that it has to disk.
    pub(super) fn spill(&mut self) -> Result<()> {
        self.seal()?;
        self.pending.clear();
        self.buffers.clear();
        self.bytes = 0;
        self.store.spill(std::mem::take(&mut self.chunks))
    }

    /// Leaves its rows to the store, which reserves their memory anew.
    pub(super) fn close(mut self) -> Result<()> {
        self.seal()?;
        let memory = self.store.resources.reservation();
        if !reserve(&memory, self.bytes) {
            return self.spill();
        }
        let mut held = self.store.held.lock();
        held.chunks.append(&mut self.chunks);
        held.memory.push(memory);
        Ok(())
    }
}
