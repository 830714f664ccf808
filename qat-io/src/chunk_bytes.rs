use std::ops::Range;
use std::sync::Arc;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

/// The fetched bytes of one column chunk: all of it, or only some pages.
#[derive(Clone, Debug)]
pub struct ChunkBytes {
    /// Sorted by offset, and none lies wholly within an earlier one.
    ranges: Arc<[(u64, Bytes)]>,
}

impl ChunkBytes {
    /// Takes ranges by their offset in the file, in any order. A page must lie
    /// within one range.
    pub fn new(mut ranges: Vec<(u64, Bytes)>) -> Self {
        ranges.sort_unstable_by_key(|(offset, _)| *offset);
        ranges.dedup_by(|later, earlier| end(later) <= end(earlier));
        Self {
            ranges: ranges.into(),
        }
    }

    /// Only `ranges`, in memory of their own. `None` unless each lies within one of these.
    pub fn copied(&self, ranges: Vec<Range<u64>>) -> Option<Self> {
        let copies = ranges.into_iter().map(|Range { start, end }| {
            let length = usize::try_from(end.checked_sub(start)?).ok()?;
            Some((
                start,
                Bytes::copy_from_slice(self.rest(start)?.get(..length)?),
            ))
        });
        copies.collect::<Option<_>>().map(Self::new)
    }

    /// These ranges and those of `others`.
    pub fn with<'a>(&'a self, others: impl Iterator<Item = &'a Self>) -> Self {
        let all = std::iter::once(self).chain(others);
        Self::new(all.flat_map(|bytes| bytes.ranges.iter().cloned()).collect())
    }

    /// The bytes from `start` to the end of the range that holds it.
    pub(crate) fn rest(&self, start: u64) -> Option<Bytes> {
        let after = self.ranges.partition_point(|(offset, _)| *offset <= start);
        let (offset, bytes) = &self.ranges[after.checked_sub(1)?];
        let skipped = usize::try_from(start - offset).ok()?;
        (skipped <= bytes.len()).then(|| bytes.slice(skipped..))
    }
}

fn end((offset, bytes): &(u64, Bytes)) -> u64 {
    offset.saturating_add(bytes.len() as u64)
}

impl Length for ChunkBytes {
    fn len(&self) -> u64 {
        self.ranges.last().map_or(0, end)
    }
}

impl ChunkReader for ChunkBytes {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.rest(start).map(Buf::reader).ok_or_else(|| {
            ParquetError::EOF(format!(
                "offset {start} is outside the column chunk's bytes"
            ))
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        match self.rest(start) {
            Some(rest) if length <= rest.len() => Ok(rest.slice(..length)),
            _ => Err(ParquetError::EOF(format!(
                "{length} bytes at offset {start} are outside the column chunk's bytes"
            ))),
        }
    }
}
