//! Gzip pages as they are stored. parquet has no hook for a decompressor, but
//! hands out raw pages from a chunk that is marked as uncompressed.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;

use super::header_tracker::HeaderTracker;
use crate::chunk_bytes::ChunkBytes;
use crate::engine::Engine;

/// No deflate stream grows by more than this factor.
const MAX_DEFLATE_RATIO: usize = 1032;

pub(super) struct RawPages {
    pub(super) pages: SerializedPageReader<HeaderTracker>,
    /// How many data pages the offset index lists, or 0 without one.
    pub(super) indexed_pages: usize,
    source: Arc<HeaderTracker>,
}

impl RawPages {
    pub(super) fn new(
        bytes: ChunkBytes,
        column: &ColumnChunkMetaData,
        rows: usize,
        locations: Option<Vec<PageLocation>>,
    ) -> Result<Self> {
        let unmarked = column.clone().into_builder();
        let unmarked = unmarked
            .set_compression(Compression::UNCOMPRESSED)
            .build()?;
        let source = Arc::new(HeaderTracker::new(bytes, locations.is_some()));
        Ok(Self {
            indexed_pages: locations.as_ref().map_or(0, Vec::len),
            pages: SerializedPageReader::new(Arc::clone(&source), &unmarked, rows, locations)?,
            source,
        })
    }

    /// The body of `page`, which was the last one read. `None` if it is stored plain.
    pub(super) fn deflated(&self, page: &Page) -> Result<Option<Deflated>> {
        let level_bytes = match page {
            Page::DataPage { .. } | Page::DictionaryPage { .. } => 0,
            Page::DataPageV2 {
                is_compressed: false,
                ..
            } => return Ok(None),
            Page::DataPageV2 {
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            } => *def_levels_byte_len as usize + *rep_levels_byte_len as usize,
        };
        let corrupt = || ParquetError::General("a gzip page has a corrupt header".to_owned());
        let body = page.buffer().clone();
        let size = self.source.declared_size().ok_or_else(corrupt)?;
        let gzip_bytes = body.len().checked_sub(level_bytes).ok_or_else(corrupt)?;
        let value_bytes = size.checked_sub(level_bytes).ok_or_else(corrupt)?;
        if value_bytes > gzip_bytes.saturating_mul(MAX_DEFLATE_RATIO) {
            return Err(corrupt());
        }
        Ok(Some(Deflated {
            offset: self.source.latest_offset(),
            value_bytes,
            level_bytes,
            body,
        }))
    }
}

/// The body of a page: levels that are stored plain, then gzip.
pub(super) struct Deflated {
    /// Of the page in its file.
    pub(super) offset: u64,
    /// What the gzip is declared to hold.
    pub(super) value_bytes: usize,
    level_bytes: usize,
    body: Bytes,
}

impl Deflated {
    pub(super) fn inflate(&self, engine: &dyn Engine) -> Result<Bytes, String> {
        let (levels, gzip) = self.body.split_at(self.level_bytes);
        let mut page = Vec::new();
        page.try_reserve_exact(self.level_bytes + self.value_bytes)
            .map_err(|error| error.to_string())?;
        page.extend_from_slice(levels);
        // A page of only NULLs may have no gzip member at all.
        if self.value_bytes > 0 {
            engine
                .gunzip_append(gzip, self.value_bytes, &mut page)
                .map_err(|error| error.to_string())?;
        }
        Ok(page.into())
    }
}
