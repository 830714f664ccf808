//! Encodes fetched chunks for the cache: later and off the query's path if there is room to wait.

use bytes::Bytes;
use datafusion::common::Result;
use nearside_columns::{
    Chunk, Form, SLICE_ROWS, Selection, Slice, encode_chunk, is_view, slice_lengths,
};
use nearside_pmem_cache::Key;
use nearside_qat_io::{ChunkBytes, software_engine};

use super::PreparedFragment;
use crate::Fragment;
use crate::parquet_file::Pages;

impl PreparedFragment {
    /// Leaves the whole chunk of `column` for the cache to encode when a core is idle. Returns the
    /// chunk's own bytes, or `None` if they cannot wait.
    pub(super) fn fill_later(
        &self,
        (column, stored): (usize, usize),
        key: Key,
        pages: &Pages,
        bytes: &ChunkBytes,
    ) -> Option<ChunkBytes> {
        let cache = self.context.cache().filter(|_| !self.fills_at_once)?;
        let size = pages.file.stored_bytes(pages.row_group, stored);
        cache.would_defer(size).then_some(())?;
        // A copy, since a chunk keeps alive all that was fetched with it.
        let own = bytes.copied(pages.ranges(std::iter::once(stored)))?;
        // An accelerator's threads would inherit the idle priority.
        let pages = Pages {
            engine: software_engine(),
            ..pages.clone()
        };
        let (fragment, bytes) = (self.fragment.clone(), own.clone());
        let make = move || -> Option<Vec<Bytes>> {
            encode_chunk(&whole_chunk(&fragment, (column, stored), &pages, &bytes).ok()?).ok()
        };
        (cache.offer_later(key, &self.labels[column], size, make)).then_some(own)
    }

    /// Decodes the whole chunk of `column`, and offers it to the cache.
    pub(super) fn fill_now(
        &self,
        (column, stored): (usize, usize),
        key: Key,
        pages: &Pages,
        bytes: &ChunkBytes,
    ) -> Result<Chunk> {
        let chunk = whole_chunk(&self.fragment, (column, stored), pages, bytes)?;
        Ok(self.offer(column, Some(key), chunk))
    }
}

fn whole_chunk(
    fragment: &Fragment,
    (column, stored): (usize, usize),
    pages: &Pages,
    bytes: &ChunkBytes,
) -> Result<Chunk> {
    let (data_type, rows) = (fragment.data_type(column), pages.file.rows(pages.row_group));
    let all: Vec<_> = slice_lengths(rows).map(Selection::All).collect();
    // Equal codes spare the encoder from hashing their strings.
    let form = match is_view(data_type) {
        true => Form::Arrow,
        false => Form::Compact,
    };
    let decoder = pages.decoder(stored, data_type, bytes, form);
    if let Some(chunk) = decoder.and_then(|it| pages.quietly(|| it.decode(&all))) {
        return Ok(chunk);
    }
    let mut reader = pages.reader(stored, fragment.mapped_type(column), bytes, SLICE_ROWS)?;
    let slices = slice_lengths(rows).map(|rows| reader.next(rows).map(Slice::wrap));
    Ok(Chunk {
        data_type: data_type.clone(),
        slices: slices.collect::<Result<_>>()?,
    })
}
