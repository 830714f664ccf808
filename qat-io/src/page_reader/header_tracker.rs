//! parquet keeps a page's declared size to itself, so we note where each header
//! is and read that one field.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use bytes::buf::Reader;
use parking_lot::Mutex;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::chunk_bytes::ChunkBytes;

/// parquet allocates what a header declares, before it knows that the page holds as much.
const MAX_PAGE_BYTES: usize = 1 << 30;

/// A chunk that remembers the offset of the last page header that was read, and refuses a huge page.
pub(super) struct HeaderTracker {
    bytes: ChunkBytes,
    /// With an offset index parquet takes header and body in one `get_bytes`.
    /// Without, it streams the header from `get_read`.
    reads_whole_pages: bool,
    latest_header: Arc<Mutex<u64>>,
}

impl HeaderTracker {
    pub(super) fn new(bytes: ChunkBytes, reads_whole_pages: bool) -> Self {
        Self {
            bytes,
            reads_whole_pages,
            latest_header: Arc::default(),
        }
    }

    pub(super) fn latest_offset(&self) -> u64 {
        *self.latest_header.lock()
    }

    /// That of the latest header.
    pub(super) fn declared_size(&self) -> Option<usize> {
        declared_size(&self.bytes.rest(self.latest_offset())?)
    }
}

/// The second field of a header, `uncompressed_page_size`, if it is written in the usual way.
pub(super) fn declared_size(header: &[u8]) -> Option<usize> {
    let mut header = header.iter().copied();
    let _page_type = next_i32_field(&mut header)?;
    usize::try_from(next_i32_field(&mut header)?).ok()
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

impl Length for HeaderTracker {
    fn len(&self) -> u64 {
        self.bytes.len()
    }
}

impl ChunkReader for HeaderTracker {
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
        if self
            .declared_size()
            .is_some_and(|size| size > MAX_PAGE_BYTES)
        {
            return Err(ParquetError::General(
                "a page is larger than 1 GiB, which is the limit".to_owned(),
            ));
        }
        self.bytes.get_bytes(start, length)
    }
}

/// Reports its start when first read: after a peek, parquet also opens a reader
/// at the page's body, which it never uses.
pub(super) struct HeaderRead {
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
