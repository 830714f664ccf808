//! Parquet pages, decompressed. Gzip is inflated by an [`Engine`].

mod header_tracker;
mod raw;
mod read_ahead;
mod snappy;

use std::sync::Arc;

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;

use self::header_tracker::{HeaderTracker, declared_size};
use self::raw::{PageCodec, RawPages};
use self::read_ahead::ReadAhead;
use crate::chunk_bytes::ChunkBytes;
use crate::engine::Engine;

/// Reads the pages of a column chunk of `rows` rows. With `locations`, from
/// the offset index, pages that are skipped need not be in `bytes`.
///
/// Gzip goes through `engine`, and codecs other than Snappy and Zstd through parquet's own.
pub fn page_reader(
    bytes: ChunkBytes,
    column: &ColumnChunkMetaData,
    rows: usize,
    locations: Option<Vec<PageLocation>>,
    engine: &Arc<dyn Engine>,
) -> Result<Box<dyn PageReader>> {
    let locations = locations.filter(|locations| !locations.is_empty());
    check_layout(column, rows, locations.as_deref().unwrap_or_default())?;
    let pages = locations.iter().flatten().map(|page| page.offset as u64);
    let mut headers = std::iter::once(column.byte_range().0).chain(pages);
    let header = headers.find_map(|start| bytes.rest(start).filter(|rest| !rest.is_empty()));
    let is_usual = header.is_some_and(|header| declared_size(&header).is_some());
    let codec = PageCodec::of(column.compression());
    let Some(codec) = codec.filter(|&codec| is_usual || codec == PageCodec::Gzip) else {
        let bytes = HeaderTracker::new(bytes, locations.is_some());
        let pages = SerializedPageReader::new(Arc::new(bytes), column, rows, locations)?;
        return Ok(Box::new(pages));
    };
    let depth = engine.calls_in_flight();
    let read_ahead = if codec == PageCodec::Gzip && depth > 1 {
        let prefetcher = RawPages::new(codec, bytes.clone(), column, rows, locations.clone())?;
        Some(ReadAhead::new(prefetcher, depth))
    } else {
        None
    };
    Ok(Box::new(DecompressedPages {
        raw: RawPages::new(codec, bytes, column, rows, locations)?,
        read_ahead,
        engine: Arc::clone(engine),
    }))
}

/// Refuses the damaged metadata on which parquet would panic.
fn check_layout(column: &ColumnChunkMetaData, rows: usize, pages: &[PageLocation]) -> Result<()> {
    let start = column
        .dictionary_page_offset()
        .unwrap_or(column.data_page_offset());
    let is_inside = |page: &PageLocation| {
        page.offset >= start && usize::try_from(page.first_row_index).is_ok_and(|row| row <= rows)
    };
    if start >= 0
        && column.compressed_size() >= 0
        && pages.iter().all(is_inside)
        && pages.is_sorted_by_key(|page| page.first_row_index)
    {
        return Ok(());
    }
    Err(ParquetError::General(format!(
        "the page offsets of column {} are corrupt",
        column.column_path()
    )))
}

struct DecompressedPages {
    raw: RawPages,
    read_ahead: Option<ReadAhead>,
    engine: Arc<dyn Engine>,
}

impl PageReader for DecompressedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.raw.pages.get_next_page()? else {
            return Ok(None);
        };
        if let Some(compressed) = self.raw.compressed(&page)? {
            let inflated = match &mut self.read_ahead {
                Some(read_ahead) => read_ahead.inflate(&compressed, &self.engine),
                None => compressed.inflate(self.engine.as_ref()),
            };
            let (Page::DataPage { buf, .. }
            | Page::DataPageV2 { buf, .. }
            | Page::DictionaryPage { buf, .. }) = &mut page;
            *buf = inflated.map_err(ParquetError::General)?;
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.raw.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.raw.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.raw.pages.at_record_boundary()
    }
}

impl Iterator for DecompressedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
