//! Fetches ranges into a temporary file, when they are too large to be held in memory.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::physical_plan::metrics::Count;
use futures::{StreamExt, TryStreamExt, stream};
use memmap2::Mmap;
use nearside_operators::NamelessFile;

use crate::object::Object;

const PIECE_BYTES: u64 = 4 << 20;
const MAX_PIECES_AT_ONCE: u64 = 16;

struct MappedFile {
    bytes: Mmap,
    _file: NamelessFile,
}

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The bytes of `ranges`, one after another, in pages that the kernel may drop and read again.
/// It holds about `memory_bytes` on the way.
pub(crate) async fn spilled(
    object: &Object,
    ranges: &[Range<u64>],
    disk: &Arc<DiskManager>,
    memory_bytes: u64,
    requests: &Count,
) -> Result<Bytes> {
    let (file, mut writer) = NamelessFile::create(disk)?;
    let mut pieces = vec![];
    for range in ranges {
        let starts = range.clone().step_by(PIECE_BYTES as usize);
        pieces.extend(starts.map(|start| start..range.end.min(start + PIECE_BYTES)));
    }
    let at_once = (memory_bytes / PIECE_BYTES).clamp(1, MAX_PIECES_AT_ONCE);
    let reads = stream::iter(pieces).map(|piece| object.start_read(piece, None, requests));
    let mut reads = reads.buffered(at_once as usize).boxed();
    while let Some(piece) = reads.try_next().await? {
        writer.write_all(&piece)?;
    }
    writer.flush()?;
    Ok(Bytes::from_owner(MappedFile {
        // SAFETY: the file has no name, and nothing writes to it again.
        bytes: unsafe { Mmap::map(&file.reader)? },
        _file: file,
    }))
}
