//! Deletion vectors, which Delta and Iceberg store alike.

use datafusion::common::{Result, exec_err};
use roaring::{RoaringBitmap, RoaringTreemap};

const MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

/// The positions in `blob`, which has a length, a magic number, a portable bitmap and a checksum.
pub(crate) fn deletion_vector(blob: &[u8], file: &str) -> Result<RoaringBitmap> {
    let read = || {
        let (length, rest) = blob.split_first_chunk::<4>()?;
        let (body, checksum) = rest.split_last_chunk::<4>()?;
        let is_sound = u32::from_be_bytes(*length) as usize == body.len()
            && u32::from_be_bytes(*checksum) == crc32fast::hash(body);
        RoaringTreemap::deserialize_from(body.strip_prefix(&MAGIC).filter(|_| is_sound)?).ok()
    };
    let message = || format!("a deletion vector in {file} is damaged");
    let damaged = || std::io::Error::new(std::io::ErrorKind::InvalidData, message());
    positions_of(&read().ok_or_else(damaged)?, file)
}

/// The same positions, as the scan takes them.
pub(crate) fn positions_of(wide: &RoaringTreemap, file: &str) -> Result<RoaringBitmap> {
    if wide.max().is_some_and(|last| last > u64::from(u32::MAX)) {
        return exec_err!("{file} deletes a row beyond the first 4,294,967,296 of a file");
    }
    let low = wide.bitmaps().find(|(high, _)| *high == 0);
    Ok(low.map(|(_, bitmap)| bitmap.clone()).unwrap_or_default())
}
