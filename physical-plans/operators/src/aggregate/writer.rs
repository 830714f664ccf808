//! One task's way into a store. It keeps its chunks in memory while it may, and else spills the
//! oldest, in pieces of some partitions each.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{Field, Schema};
use datafusion::common::Result;

use super::block::Block;
use super::chunk::{Chunk, Unsorted};
use super::resources::{Resources, hold};
use super::sizes::{TextBuffers, may_hide_bytes};
use super::store::{Piece, Store, part};
use crate::{Memory, Spill, batch_of, compacted_column, yield_if_due};

/// Enough for each partition to get some hundred rows at once.
const CHUNK_ROWS: usize = 256 << 10;
const MAX_UNSORTED_BYTES: usize = 32 << 10;

pub(super) struct Writer {
    store: Arc<Store>,
    resources: Arc<Resources>,
    memory: Memory,
    /// For each feed, what is not yet enough for a chunk.
    pending: BTreeMap<usize, Unsorted>,
    chunks: VecDeque<Chunk>,
    chunk_bytes: usize,
    /// Those that have been counted.
    buffers: TextBuffers,
    /// Once memory has been refused, no view keeps other rows' strings alive.
    copies_text: bool,
    spill: Spill,
    pieces: Vec<Piece>,
    /// Of all that it has been given.
    rows: usize,
    bytes: usize,
}

impl Writer {
    pub(super) fn new(store: &Arc<Store>) -> Self {
        let resources = store.resources.clone();
        Self {
            store: store.clone(),
            memory: resources.memory(),
            pending: BTreeMap::new(),
            chunks: VecDeque::new(),
            chunk_bytes: 0,
            buffers: TextBuffers::default(),
            copies_text: false,
            spill: Spill::new(&resources.context, resources.spills.clone()),
            pieces: vec![],
            rows: 0,
            bytes: 0,
            resources,
        }
    }

    pub(super) fn is_used(&self) -> bool {
        self.rows > 0
    }

    pub(super) async fn add(&mut self, block: Block) -> Result<()> {
        let (resources, bytes) = (self.resources.clone(), block.used_bytes());
        resources.partitioned_rows.add(block.rows);
        self.rows += block.rows;
        self.bytes += bytes;
        let parts = (bytes.div_ceil(resources.chunk_bytes)).max(block.rows.div_ceil(CHUNK_ROWS));
        let step = block.rows.div_ceil(parts.max(1)).max(1);
        for start in (0..block.rows).step_by(step) {
            let slice = block.slice(start, step.min(block.rows - start));
            // A slice that waited would keep the whole block alive.
            resources.timed(|| self.push(slice, bytes / parts, parts > 1))?;
            self.make_room().await?;
            yield_if_due().await;
        }
        Ok(())
    }

    fn push(&mut self, mut block: Block, bytes: usize, must_seal: bool) -> Result<()> {
        for column in block.columns_mut() {
            if self.copies_text || may_hide_bytes(column) {
                *column = compacted_column(column)?;
            }
        }
        let text_bytes = self.buffers.note(block.columns());
        let pending = self.pending.entry(block.feed).or_default();
        pending.push(block, bytes, text_bytes);
        let is_full =
            pending.rows() >= CHUNK_ROWS || pending.used_bytes >= self.resources.chunk_bytes;
        match is_full || must_seal {
            true => self.seal(),
            false => Ok(()),
        }
    }

    fn seal(&mut self) -> Result<()> {
        for pending in self.pending.values_mut().filter(|it| it.rows() > 0) {
            let chunk = Chunk::of(pending, self.store.depth)?;
            self.chunk_bytes += chunk.bytes;
            self.chunks.push_back(chunk);
            pending.clear();
        }
        if self.copies_text {
            // Each chunk answers for its own, since it may leave before the others.
            self.buffers = TextBuffers::default();
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        let pending = self.pending.values().map(Unsorted::peak_bytes);
        self.chunk_bytes + pending.sum::<usize>()
    }

    async fn make_room(&mut self) -> Result<()> {
        let resources = self.resources.clone();
        while !hold(&self.memory, self.held_bytes()) {
            if !self.copies_text {
                self.compact().await?;
            } else if self.chunks.is_empty() {
                resources.timed(|| self.seal())?;
                self.pending.clear();
            } else {
                self.spill_oldest().await?;
            }
        }
        Ok(())
    }

    /// Lets go of the row groups and tables that its strings came from.
    async fn compact(&mut self) -> Result<()> {
        let resources = self.resources.clone();
        self.copies_text = true;
        resources.timed(|| self.seal())?;
        for mut chunk in std::mem::take(&mut self.chunks) {
            self.chunk_bytes -= chunk.bytes;
            resources.timed(|| chunk.compact())?;
            self.chunk_bytes += chunk.bytes;
            self.chunks.push_back(chunk);
            while !self.chunks.is_empty() && !hold(&self.memory, self.held_bytes()) {
                self.spill_oldest().await?;
            }
            yield_if_due().await;
        }
        Ok(())
    }

    async fn spill_oldest(&mut self) -> Result<()> {
        let Some(chunk) = self.chunks.pop_front() else {
            return Ok(());
        };
        self.chunk_bytes -= chunk.bytes;
        let field = |column: &ArrayRef| Field::new("", column.data_type().clone(), true);
        let fields: Vec<Field> = chunk.block.columns().map(field).collect();
        let (schema, count) = (Arc::new(Schema::new(fields)), self.store.fan_out());
        for at in 0..count {
            let partitions = part(at, count);
            let first_partition = partitions.start;
            let Some(block) = chunk.rows_of(partitions) else {
                continue;
            };
            let batch = batch_of(
                schema.clone(),
                block.columns().cloned().collect(),
                block.rows,
            )?;
            self.pieces.push(Piece {
                first_partition,
                feed: block.feed,
                key_count: block.keys.len(),
                batch: self.resources.timed(|| self.spill.write(&batch))?,
            });
            yield_if_due().await;
        }
        Ok(())
    }

    /// Leaves its rows to the store.
    pub(super) async fn close(mut self) -> Result<()> {
        if self.bytes > MAX_UNSORTED_BYTES {
            self.resources.clone().timed(|| self.seal())?;
        }
        self.pending.retain(|_, pending| pending.rows() > 0);
        // Chunks stay until the last unit is done. The more has been spilled, the less they save,
        // and the more the units and the operators above need their memory.
        let spilled: usize = self.pieces.iter().map(|it| it.batch.bytes()).sum();
        let kept = self.chunk_bytes.saturating_sub(spilled / 2);
        while self.chunk_bytes > kept {
            self.spill_oldest().await?;
        }
        self.memory.resize(self.held_bytes());
        let mut all = self.store.contents.lock();
        all.pieces.extend(self.pieces);
        all.chunks.extend(self.chunks);
        all.unsorted.extend(self.pending.into_values());
        all.memory.push(self.memory);
        all.rows += self.rows;
        all.bytes += self.bytes;
        Ok(())
    }
}
