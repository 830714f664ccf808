//! Rows in the order of their partitions.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer};
use arrow::compute::interleave;
use datafusion::common::Result;
use nearside_columns::is_view;

use super::block::Block;
use super::raw::{
    buffer_of, by_width, bytes_of, fixed_array, fixed_width, is_inline, moved, nulls_of, offset_of,
    view_array, views_of,
};

const RADIX_BITS: u32 = 9;
pub(super) const PARTITIONS: usize = 1 << RADIX_BITS;

pub(super) struct Chunk {
    pub(super) block: Block,
    /// The first row of each partition, and the end of the last.
    starts: Vec<u32>,
}

impl Chunk {
    /// Sorts the rows of `blocks`, which are of one feed and not none. Each `depth` goes by the
    /// next bits of the hash.
    pub(super) fn of(blocks: &[Block], hashes: &[u64], depth: u32) -> Result<Self> {
        let partition = |hash: u64| ((hash << (depth * RADIX_BITS)) >> (64 - RADIX_BITS)) as usize;
        let mut next = [0_u32; PARTITIONS];
        hashes.iter().for_each(|&hash| next[partition(hash)] += 1);
        let mut starts = vec![0];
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
        Ok(Self { block, starts })
    }

    /// `None` if these partitions have no row.
    pub(super) fn rows_of(&self, partitions: Range<usize>) -> Option<Block> {
        let (start, end) = (self.starts[partitions.start], self.starts[partitions.end]);
        (start < end).then(|| self.block.slice(start as usize, (end - start) as usize))
    }
}

/// The bytes of `block`, without the buffers that its views point into.
pub(super) fn own_bytes(block: &Block) -> usize {
    let bytes = |column: &ArrayRef| match fixed_width(column.data_type()) {
        Some(width) => block.rows * width,
        None if is_view(column.data_type()) => block.rows * size_of::<u128>(),
        None => column.get_array_memory_size(),
    };
    block.columns().map(bytes).sum::<usize>() + block.rows * size_of::<u32>()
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
