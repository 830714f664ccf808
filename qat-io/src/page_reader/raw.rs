//! Compressed pages as they are stored. parquet has no hook for a decompressor, but
//! hands out raw pages from a chunk that is marked as uncompressed.

use std::cell::RefCell;
use std::io::{self, Cursor};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;

use zstd::bulk::Decompressor;

use super::header_tracker::HeaderTracker;
use super::snappy;
use crate::chunk_bytes::ChunkBytes;
use crate::engine::Engine;

thread_local! {
    /// Kept because it takes longer to make than a small page takes to decompress.
    static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
}

/// The codecs that are not left to parquet, which zeroes a page before it fills it, and makes a
/// compressor and a decompressor for each chunk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PageCodec {
    Gzip,
    Snappy,
    Zstd,
}

impl PageCodec {
    pub(super) fn of(compression: Compression) -> Option<Self> {
        match compression {
            Compression::GZIP(_) => Some(Self::Gzip),
            Compression::SNAPPY => Some(Self::Snappy),
            Compression::ZSTD(_) => Some(Self::Zstd),
            _ => None,
        }
    }

    /// No stream grows by more than this factor.
    fn max_ratio(self) -> usize {
        match self {
            Self::Gzip => 1032,
            Self::Snappy => 22,
            Self::Zstd => usize::MAX,
        }
    }
}

pub(super) struct RawPages {
    pub(super) pages: SerializedPageReader<HeaderTracker>,
    /// How many data pages the offset index lists, or 0 without one.
    pub(super) indexed_pages: usize,
    source: Arc<HeaderTracker>,
    codec: PageCodec,
}

impl RawPages {
    pub(super) fn new(
        codec: PageCodec,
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
            codec,
        })
    }

    /// The body of `page`, which was the last one read. `None` if it is stored plain.
    pub(super) fn compressed(&self, page: &Page) -> Result<Option<Compressed>> {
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
        let corrupt = || ParquetError::General("a page has a corrupt header".to_owned());
        let body = page.buffer().clone();
        let size = self.source.declared_size().ok_or_else(corrupt)?;
        let stored_bytes = body.len().checked_sub(level_bytes).ok_or_else(corrupt)?;
        let value_bytes = size.checked_sub(level_bytes).ok_or_else(corrupt)?;
        if value_bytes > stored_bytes.saturating_mul(self.codec.max_ratio()) {
            return Err(corrupt());
        }
        Ok(Some(Compressed {
            offset: self.source.latest_offset(),
            value_bytes,
            level_bytes,
            body,
            codec: self.codec,
        }))
    }
}

/// The body of a page: levels that are stored plain, then the compressed values.
pub(super) struct Compressed {
    /// Of the page in its file.
    pub(super) offset: u64,
    /// The declared size of the values.
    pub(super) value_bytes: usize,
    level_bytes: usize,
    body: Bytes,
    codec: PageCodec,
}

impl Compressed {
    pub(super) fn inflate(&self, engine: &dyn Engine) -> Result<Bytes, String> {
        self.page(engine).map_err(|error| error.to_string())
    }

    fn page(&self, engine: &dyn Engine) -> io::Result<Bytes> {
        let (levels, values) = self.body.split_at(self.level_bytes);
        let size = self.level_bytes + self.value_bytes;
        let mut page = Vec::new();
        page.try_reserve_exact(size + snappy::SLACK)?;
        page.extend_from_slice(levels);
        match self.codec {
            // A page of only NULLs may have no compressed stream at all.
            _ if self.value_bytes == 0 => {}
            PageCodec::Gzip => engine.gunzip_append(values, self.value_bytes, &mut page)?,
            PageCodec::Snappy => snappy::decompress(values, self.value_bytes, &mut page)
                .ok_or_else(|| io::Error::other("a Snappy page is corrupt"))?,
            PageCodec::Zstd => {
                let mut rest = Cursor::new(&mut page);
                rest.set_position(self.level_bytes as u64);
                ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(values, &mut rest))?;
            }
        }
        match page.len() == size {
            true => Ok(page.into()),
            false => Err(io::Error::other("a page does not have its declared size")),
        }
    }
}
