//! Parquet pages, with gzip inflated by an [`Engine`].
//!
//! parquet has no hook for a decompressor, but hands out raw pages from a chunk
//! that is marked as uncompressed. It keeps a page's declared size to itself,
//! so [`HeaderWatch`] notes where each header is and we read that one field.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use bytes::buf::Reader;
use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::{ChunkBytes, Engine};

/// No deflate stream grows by more than this factor.
const MAX_DEFLATE_RATIO: usize = 1032;

/// Reads the pages of a column chunk of `rows` rows. With `locations`, from
/// the offset index, pages that are skipped need not be in `bytes`.
///
/// Gzip goes through `engine`, and other codecs through parquet's own.
pub fn page_reader(
    bytes: ChunkBytes,
    column: &ColumnChunkMetaData,
    rows: usize,
    locations: Option<Vec<PageLocation>>,
    engine: &Arc<dyn Engine>,
) -> Result<Box<dyn PageReader>> {
    let locations = locations.filter(|locations| !locations.is_empty());
    check_layout(column, rows, locations.as_deref().unwrap_or_default())?;
    if !matches!(column.compression(), Compression::GZIP(_)) {
        let pages = SerializedPageReader::new(Arc::new(bytes), column, rows, locations)?;
        return Ok(Box::new(pages));
    }
    let unmarked = column.clone().into_builder();
    let unmarked = unmarked
        .set_compression(Compression::UNCOMPRESSED)
        .build()?;
    let source = Arc::new(HeaderWatch {
        bytes,
        reads_whole_pages: locations.is_some(),
        latest_header: Arc::default(),
    });
    Ok(Box::new(GzipPages {
        raw: SerializedPageReader::new(Arc::clone(&source), &unmarked, rows, locations)?,
        source,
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

struct GzipPages {
    raw: SerializedPageReader<HeaderWatch>,
    source: Arc<HeaderWatch>,
    engine: Arc<dyn Engine>,
}

impl GzipPages {
    /// Inflates all of `raw` but its first `level_bytes`, which are stored plain.
    fn inflate(&self, raw: &[u8], level_bytes: usize) -> Result<Bytes> {
        let corrupt = || ParquetError::General("a gzip page has a corrupt header".to_owned());
        let size = self.source.declared_size().ok_or_else(corrupt)?;
        let (levels, compressed) = raw.split_at_checked(level_bytes).ok_or_else(corrupt)?;
        let value_bytes = size.checked_sub(level_bytes).ok_or_else(corrupt)?;
        if value_bytes > compressed.len().saturating_mul(MAX_DEFLATE_RATIO) {
            return Err(corrupt());
        }
        let mut page = vec![0; size];
        page[..level_bytes].copy_from_slice(levels);
        // A page of only NULLs may have no gzip member at all.
        if value_bytes > 0 {
            self.engine
                .gunzip(compressed, &mut page[level_bytes..])
                .map_err(|error| ParquetError::General(error.to_string()))?;
        }
        Ok(page.into())
    }
}

impl PageReader for GzipPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.raw.get_next_page()? else {
            return Ok(None);
        };
        match &mut page {
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => {
                *buf = self.inflate(buf, 0)?;
            }
            Page::DataPageV2 {
                is_compressed: false,
                ..
            } => {}
            Page::DataPageV2 {
                buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            } => {
                let level_bytes = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                *buf = self.inflate(buf, level_bytes)?;
            }
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.raw.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.raw.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.raw.at_record_boundary()
    }
}

impl Iterator for GzipPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// A chunk that remembers the offset of the last page header that was read.
struct HeaderWatch {
    bytes: ChunkBytes,
    /// With an offset index parquet takes header and body in one `get_bytes`.
    /// Without, it streams the header from `get_read`.
    reads_whole_pages: bool,
    latest_header: Arc<Mutex<u64>>,
}

impl HeaderWatch {
    /// The second field of the latest header, `uncompressed_page_size`.
    fn declared_size(&self) -> Option<usize> {
        let header = self.bytes.rest(*self.latest_header.lock())?;
        let mut header = header.iter().copied();
        let _page_type = next_i32_field(&mut header)?;
        usize::try_from(next_i32_field(&mut header)?).ok()
    }
}

/// Reads, in Thrift's compact protocol, an `i32` field whose id is the next one.
fn next_i32_field(bytes: &mut impl Iterator<Item = u8>) -> Option<i32> {
    const NEXT_ID_AND_TYPE_I32: u8 = 0x15;
    if bytes.next()? != NEXT_ID_AND_TYPE_I32 {
        return None;
    }
    let mut zigzag = 0u32;
    for shift in (0..32).step_by(7) {
        let byte = bytes.next()?;
        zigzag |= u32::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32));
        }
    }
    None
}

impl Length for HeaderWatch {
    fn len(&self) -> u64 {
        self.bytes.len()
    }
}

impl ChunkReader for HeaderWatch {
    type T = HeaderRead;

    fn get_read(&self, start: u64) -> Result<HeaderRead> {
        Ok(HeaderRead {
            reader: self.bytes.get_read(start)?,
            unreported_start: Some(start),
            latest_header: Arc::clone(&self.latest_header),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if self.reads_whole_pages {
            *self.latest_header.lock() = start;
        }
        self.bytes.get_bytes(start, length)
    }
}

/// Reports its start when first read: after a peek, parquet also opens a reader
/// at the page's body, which it never uses.
struct HeaderRead {
    reader: Reader<Bytes>,
    unreported_start: Option<u64>,
    latest_header: Arc<Mutex<u64>>,
}

impl Read for HeaderRead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(start) = self.unreported_start.take() {
            *self.latest_header.lock() = start;
        }
        self.reader.read(buffer)
    }
}
