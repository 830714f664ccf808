//! Rows in the order of their partitions.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer};
use arrow::compute::interleave;
use datafusion::common::Result;
use nearside_columns::is_view;

use super::block::Block;
use super::hash::hash_keys;
use super::raw::{
    buffer_of, by_width, bytes_of, fixed_array, fixed_width, is_inline, moved, nulls_of, offset_of,
    view_array, views_of,
};
use super::sizes::TextBuffers;
use crate::compacted_column;

const RADIX_BITS: u32 = 9;
pub(super) const PARTITIONS: usize = 1 << RADIX_BITS;
const STARTS_BYTES: usize = PARTITIONS * size_of::<u32>();

/// Blocks of one feed that will make a chunk.
#[derive(Default)]
pub(super) struct Unsorted {
    pub(super) blocks: Vec<Block>,
    hashes: Vec<u64>,
    own_bytes: usize,
    pub(super) used_bytes: usize,
    /// Of the buffers that its views keep alive, and that nothing else has counted.
    text_bytes: usize,
}

impl Unsorted {
    pub(super) fn push(&mut self, block: Block, used_bytes: usize, text_bytes: usize) {
        hash_keys(&block.keys, block.rows, &mut self.hashes);
        self.own_bytes += block.own_bytes();
        self.used_bytes += used_bytes;
        self.text_bytes += text_bytes;
        self.blocks.push(block);
    }

    pub(super) fn rows(&self) -> usize {
        self.hashes.len()
    }

    /// While it is copied to a chunk.
    pub(super) fn peak_bytes(&self) -> usize {
        2 * self.own_bytes + self.text_bytes + self.hashes.capacity() * size_of::<u64>()
    }

    pub(super) fn clear(&mut self) {
        self.blocks.clear();
        self.hashes.clear();
        (self.own_bytes, self.used_bytes, self.text_bytes) = (0, 0, 0);
    }
}

pub(super) struct Chunk {
    pub(super) block: Block,
    /// The first row of each partition, and the end of the last.
    starts: Vec<u32>,
    /// What it keeps alive.
    pub(super) bytes: usize,
}

impl Chunk {
    /// Sorts some `rows`. Each `depth` goes by another mix of the hash's bits.
    pub(super) fn of(rows: &Unsorted, depth: u32) -> Result<Self> {
        let (blocks, hashes) = (&rows.blocks, &rows.hashes);
        let factor = 0xd6e8_feb8_6659_fd93_u64.wrapping_pow(depth);
        let partition = |hash: u64| (hash.wrapping_mul(factor) >> (64 - RADIX_BITS)) as usize;
        let mut next = [0_u32; PARTITIONS];
        hashes.iter().for_each(|&hash| next[partition(hash)] += 1);
        let mut starts = Vec::with_capacity(PARTITIONS + 1);
        starts.push(0);
        let mut total = 0;
        for next in &mut next {
            let rows = std::mem::replace(next, total);
            total += rows;
            starts.push(total);
        }
        let mut tags = vec![0_u32; hashes.len()];
        let places = hashes.iter().map(|&hash| {
            let place = next[partition(hash)];
            next[partition(hash)] = place + 1;
            tags[place as usize] = hash as u32;
            place
        });
        let places: Vec<u32> = places.collect();

        let first = &blocks[0];
        let mut columns = vec![];
        for at in 0..first.columns().count() {
            let pieces = blocks.iter().filter_map(|block| block.columns().nth(at));
            columns.push(scatter(&pieces.collect::<Vec<_>>(), &places)?);
        }
        let mut block = Block::of_columns(first.feed, hashes.len(), columns, first.keys.len());
        block.tags = Some(tags.into());
        let bytes = block.own_bytes() + STARTS_BYTES + rows.text_bytes;
        Ok(Self {
            block,
            starts,
            bytes,
        })
    }

    /// Copies its strings, unless they fill the buffers that they are in.
    pub(super) fn compact(&mut self) -> Result<()> {
        for column in self.block.columns_mut() {
            if is_view(column.data_type()) {
                *column = compacted_column(column)?;
            }
        }
        let text_bytes = TextBuffers::default().note(self.block.columns());
        self.bytes = self.block.own_bytes() + STARTS_BYTES + text_bytes;
        Ok(())
    }

    pub(super) fn range_of(&self, partitions: &Range<usize>) -> Range<usize> {
        self.starts[partitions.start] as usize..self.starts[partitions.end] as usize
    }

    /// `None` if these partitions have no row.
    pub(super) fn rows_of(&self, partitions: Range<usize>) -> Option<Block> {
        let rows = self.range_of(&partitions);
        (!rows.is_empty()).then(|| self.block.slice(rows.start, rows.len()))
    }
}

/// Each of `pieces` with the places of its rows.
fn placed<'a>(
    pieces: &'a [&'a ArrayRef],
    mut places: &'a [u32],
) -> impl Iterator<Item = (&'a ArrayRef, &'a [u32])> {
    pieces.iter().map(move |&piece| {
        let (own, later) = places.split_at(piece.len());
        places = later;
        (piece, own)
    })
}

/// One array in which the rows of `pieces` have these places.
fn scatter(pieces: &[&ArrayRef], places: &[u32]) -> Result<ArrayRef> {
    let data_type = pieces[0].data_type();
    if is_view(data_type) {
        return Ok(scatter_views(pieces, places));
    }
    let Some(width) = fixed_width(data_type) else {
        let mut sources = vec![(0, 0); places.len()];
        for (piece, (_, places)) in placed(pieces, places).enumerate() {
            for (row, &place) in places.iter().enumerate() {
                sources[place as usize] = (piece, row);
            }
        }
        let pieces: Vec<&dyn Array> = pieces.iter().map(|&piece| &**piece).collect();
        return Ok(interleave(&pieces, &sources)?);
    };
    let mut values = MutableBuffer::from_len_zeroed(places.len() * width);
    for (piece, places) in placed(pieces, places) {
        let (to, from) = (values.as_slice_mut(), bytes_of(piece, width));
        by_width!(width, scatter_fixed(to, from.as_slice(), places));
    }
    let nulls = scatter_nulls(pieces, places);
    fixed_array(data_type, places.len(), values.into(), nulls)
}

fn scatter_fixed<const N: usize>(to: &mut [u8], from: &[u8], places: &[u32]) {
    let to = to.as_chunks_mut::<N>().0;
    for (value, &place) in from.as_chunks::<N>().0.iter().zip(places) {
        to[place as usize] = *value;
    }
}

fn scatter_nulls(pieces: &[&ArrayRef], places: &[u32]) -> Option<NullBuffer> {
    pieces.iter().find_map(|&piece| nulls_of(piece))?;
    let mut validity = vec![true; places.len()];
    for (piece, places) in placed(pieces, places) {
        if let Some(nulls) = nulls_of(piece) {
            let missing = !nulls.inner();
            for row in missing.set_indices() {
                validity[places[row] as usize] = false;
            }
        }
    }
    Some(validity.into())
}

/// The strings stay where they are.
fn scatter_views(pieces: &[&ArrayRef], places: &[u32]) -> ArrayRef {
    let mut all_views = vec![0_u128; places.len()];
    let mut all_buffers: Vec<Buffer> = vec![];
    let mut known = HashMap::new();
    for (piece, places) in placed(pieces, places) {
        let (views, buffers) = views_of(piece);
        let mut numbers: Vec<usize> = Vec::with_capacity(buffers.len());
        for buffer in buffers {
            let number = known.entry((buffer.as_ptr(), buffer.len()));
            numbers.push(*number.or_insert_with(|| {
                all_buffers.push(buffer.clone());
                all_buffers.len() - 1
            }));
        }
        for (&view, &place) in views.iter().zip(places) {
            all_views[place as usize] = match is_inline(view) {
                true => view,
                false => (numbers.get(buffer_of(view)))
                    .map_or(0, |&number| moved(view, number, offset_of(view))),
            };
        }
    }
    let (data_type, nulls) = (pieces[0].data_type(), scatter_nulls(pieces, places));
    // SAFETY: each view is from an array of this type, and names the same buffer as it did there.
    unsafe { view_array(data_type, all_views.into(), all_buffers, nulls) }
}
