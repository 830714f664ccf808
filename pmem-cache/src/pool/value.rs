//! A value in the data region: a manifest of its parts' lengths, then the parts.
//!
//! Each of these pieces is padded to a line and lies whole in one extent. They
//! fill the entry's extents in order, exactly.

use std::iter;
use std::ops::Range;

use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Pool;
use super::layout::LINE;
use super::records::Descriptor;
use crate::Result;
use crate::error::WithPath;
use crate::medium::os;
use crate::space::length;

/// A value that is ready to be written.
pub(crate) struct PoolValue<'a> {
    manifest: Vec<u8>,
    parts: &'a [Bytes],
}

impl<'a> PoolValue<'a> {
    /// A record counts an extent's lines in 32 bits.
    pub(crate) const MAX_BYTES: u64 = u32::MAX as u64 * LINE;

    pub(crate) fn new(parts: &'a [Bytes]) -> PoolValue<'a> {
        let words = iter::once(parts.len()).chain(parts.iter().map(Bytes::len));
        let manifest = words.flat_map(|word| (word as u64).to_le_bytes()).collect();
        PoolValue { manifest, parts }
    }

    /// The room that each piece needs.
    pub(crate) fn piece_sizes(&self) -> Vec<u64> {
        self.pieces().map(padded).collect()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.pieces().map(padded).sum()
    }

    pub(crate) fn checksum(&self) -> u64 {
        checksum(self.pieces())
    }

    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        iter::once(&self.manifest[..]).chain(self.parts.iter().map(|part| &part[..]))
    }
}

fn padded(piece: &[u8]) -> u64 {
    (piece.len() as u64).next_multiple_of(LINE)
}

fn checksum<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> u64 {
    pieces.fold(0, |seed, piece| {
        xxh3_64_with_seed(&xxh3_64(piece).to_le_bytes(), seed)
    })
}

impl Pool {
    /// Writes `value` to extents that were cut for its piece sizes.
    ///
    /// # Safety
    ///
    /// The caller has the write lock, and the extents belong to no entry, live or retired.
    pub(crate) unsafe fn write_value(
        &self,
        value: &PoolValue,
        extents: &[Range<u64>],
    ) -> Result<()> {
        const PADDING: [u8; LINE as usize] = [0; LINE as usize];
        let mut pieces = value.pieces().peekable();
        for extent in extents {
            assert!(self.layout.data.start <= extent.start && extent.end <= self.layout.data.end);
            let mut slices = Vec::new();
            let mut room = length(extent);
            while let Some(piece) = pieces.next_if(|piece| padded(piece) <= room) {
                slices.extend([piece, &PADDING[..padded(piece) as usize - piece.len()]]);
                room -= padded(piece);
            }
            // SAFETY: the slices fit the extent, and references only ever cover the extents of entries.
            unsafe { self.mapping.write(extent.start, &slices) }.context("write", &self.path)?;
        }
        Ok(())
    }

    pub(crate) fn persist_value(&self, extents: &[Range<u64>]) -> Result<()> {
        extents
            .iter()
            .try_for_each(|extent| self.persist(extent.clone()))
    }

    /// Where the parts of `entry` lie, if all its bytes are as they were written.
    ///
    /// # Safety
    ///
    /// The caller holds the entry.
    pub(crate) unsafe fn verify_value(&self, entry: &Descriptor) -> Option<Vec<Range<u64>>> {
        if !entry
            .extents()
            .all(|extent| os::populate(self.memory(extent)))
        {
            return None;
        }
        // SAFETY: every range below lies in the entry's extents, which the caller holds.
        let read = |range: &Range<u64>| unsafe { self.data(range.clone()) };

        let (words, _) = read(&entry.extents().next()?).as_chunks::<8>();
        let (count, words) = words.split_first()?;
        let part_lengths = words.get(..u64::from_le_bytes(*count) as usize)?;
        let manifest_length = 8 * (1 + part_lengths.len() as u64);
        let lengths =
            iter::once(manifest_length).chain(part_lengths.iter().copied().map(u64::from_le_bytes));

        let mut pieces = locate(lengths, entry.extents())?;
        (checksum(pieces.iter().map(read)) == entry.value_checksum).then(|| pieces.split_off(1))
    }

    /// # Safety
    ///
    /// `range` lies in an entry that stays held as long as the slice is used.
    pub(crate) unsafe fn data(&self, range: Range<u64>) -> &[u8] {
        // SAFETY: the memory is mapped as long as `self`, and no writer reuses a held entry's bytes.
        unsafe { self.memory(range).as_ref() }
    }
}

fn locate(
    lengths: impl Iterator<Item = u64>,
    mut extents: impl Iterator<Item = Range<u64>>,
) -> Option<Vec<Range<u64>>> {
    let mut rest = extents.next()?;
    let locate_piece = |bytes: u64| {
        if rest.is_empty() && bytes > 0 {
            rest = extents.next()?;
        }
        let start = rest.start;
        (bytes <= length(&rest)).then(|| {
            rest.start += bytes.next_multiple_of(LINE);
            start..start + bytes
        })
    };
    lengths.map(locate_piece).collect()
}
