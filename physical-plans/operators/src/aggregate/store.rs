//! The radix partitions, which many tasks fill and which are then finished one by one.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use parking_lot::Mutex;

use super::block::Block;
use super::chunk::{Chunk, PARTITIONS, Unsorted};
use super::resources::Resources;
use crate::{Memory, SpilledBatch};

/// The table of so many rows fits the processor's cache.
pub(super) const UNIT_ROWS: usize = 24 << 10;
/// Less than this is not worth another thread.
const MIN_UNIT_BYTES: usize = 64 << 10;
/// A smaller piece costs more to describe than to write.
const PIECE_BYTES: usize = 16 << 10;
const MIN_FAN_OUT: usize = 8;
const MAX_FAN_OUT: usize = 128;

/// Some neighbouring partitions of a chunk, on disk.
pub(super) struct Piece {
    pub(super) first_partition: usize,
    pub(super) feed: usize,
    pub(super) key_count: usize,
    pub(super) batch: SpilledBatch,
}

impl Piece {
    fn read(&self) -> Result<Block> {
        let (_, columns, rows) = self.batch.read()?.into_parts();
        Ok(Block::of_columns(self.feed, rows, columns, self.key_count))
    }
}

/// What some writers have left.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) pieces: Vec<Piece>,
    pub(super) chunks: Vec<Chunk>,
    /// So few rows that they may need no partitioning.
    pub(super) unsorted: Vec<Unsorted>,
    pub(super) memory: Vec<Memory>,
    /// Of all its rows, with their strings.
    pub(super) bytes: usize,
    pub(super) rows: usize,
}

/// All the rows of some neighbouring partitions.
pub(super) struct Unit {
    /// That of its store.
    pub(super) depth: u32,
    pub(super) rows: usize,
    pieces: Vec<Piece>,
    held: Arc<Contents>,
    partitions: Range<usize>,
}

impl Unit {
    pub(super) fn is_spilled(&self) -> bool {
        !self.pieces.is_empty()
    }

    /// Each writer's come in the order in which it got them. They may be read many times.
    pub(super) fn blocks(&self) -> Box<dyn Iterator<Item = Result<Block>> + Send + '_> {
        let chunks = self.held.chunks.iter();
        let sorted = chunks.filter_map(|chunk| chunk.rows_of(self.partitions.clone()));
        let unsorted = self.held.unsorted.iter().flat_map(|it| it.blocks.clone());
        let spilled = self.pieces.iter().map(Piece::read);
        Box::new(spilled.chain(sorted.chain(unsorted).map(Ok)))
    }
}

pub(super) struct Store {
    pub(super) resources: Arc<Resources>,
    /// How often its rows have been partitioned before.
    pub(super) depth: u32,
    pub(super) contents: Mutex<Contents>,
}

/// The partitions of one of `count` equal parts.
pub(super) fn part(at: usize, count: usize) -> Range<usize> {
    at * PARTITIONS / count..(at + 1) * PARTITIONS / count
}

impl Store {
    pub(super) fn new(resources: &Arc<Resources>, depth: u32) -> Arc<Self> {
        Arc::new(Self {
            resources: resources.clone(),
            depth,
            contents: Mutex::default(),
        })
    }

    /// Into how many pieces a chunk is spilled.
    pub(super) fn fan_out(&self) -> usize {
        let pieces = self.resources.chunk_bytes / PIECE_BYTES;
        1 << pieces.clamp(MIN_FAN_OUT, MAX_FAN_OUT).ilog2()
    }

    fn unit_count(&self, all: &Contents, readers: usize) -> usize {
        let count = (all.rows / UNIT_ROWS)
            .max(all.bytes / (self.resources.chunk_bytes / 4))
            .max((4 * readers).min(all.bytes / MIN_UNIT_BYTES))
            // These rows have not fitted one table.
            .max(if self.depth > 0 { MIN_FAN_OUT } else { 1 });
        let most = match all.pieces.is_empty() {
            true => PARTITIONS,
            false => self.fan_out(),
        };
        count.next_power_of_two().min(most)
    }

    /// Takes everything out, once all writers are closed, for so many `readers`.
    pub(super) fn take_units(&self, readers: usize) -> Result<Vec<Unit>> {
        let mut all = std::mem::take(&mut *self.contents.lock());
        let count = self.unit_count(&all, readers);
        if count > 1 {
            for unsorted in std::mem::take(&mut all.unsorted) {
                all.chunks.push(Chunk::of(&unsorted, self.depth)?);
            }
        }
        let mut pieces: Vec<Vec<Piece>> = (0..count).map(|_| vec![]).collect();
        for piece in std::mem::take(&mut all.pieces) {
            pieces[piece.first_partition * count / PARTITIONS].push(piece);
        }
        let (held, mut units) = (Arc::new(all), vec![]);
        for (at, pieces) in pieces.into_iter().enumerate() {
            let partitions = part(at, count);
            let rows = (pieces.iter().map(|piece| piece.batch.rows()))
                .chain(held.chunks.iter().map(|it| it.range_of(&partitions).len()))
                .chain(held.unsorted.iter().map(Unsorted::rows));
            units.push(Unit {
                depth: self.depth,
                rows: rows.sum(),
                pieces,
                held: held.clone(),
                partitions,
            });
        }
        units.retain(|unit| unit.rows > 0);
        Ok(units)
    }
}
