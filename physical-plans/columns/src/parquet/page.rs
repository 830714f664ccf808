//! One data page, as the position of each row's value.

use std::ops::Range;

use bytes::Buf;
use parquet::basic::Encoding;
use parquet::column::page::Page;

use super::values::ValueDecoder;
use super::{MAX_DECODED_BYTES, hybrid};

#[derive(Default)]
pub(super) struct DataPage {
    /// Of the row group.
    pub(super) rows: Range<usize>,
    /// How many values the chunk's dictionary has, once it has been read.
    pub(super) dictionary_entries: Option<u32>,
    /// Whether positions are in the dictionary, and not in the page.
    pub(super) is_coded: bool,
    pub(super) has_nulls: bool,
    /// If it has NULLs: 0 for each of them, and 1 for each value.
    pub(super) levels: Vec<u32>,
    positions: Vec<u32>,
}

impl DataPage {
    /// For each row. That of a NULL is 0.
    pub(super) fn positions(&self) -> &[u32] {
        &self.positions[..self.rows.len()]
    }

    /// Becomes `page`, which follows this one.
    pub(super) fn load(
        &mut self,
        page: Page,
        value_level: u8,
        values: &mut dyn ValueDecoder,
    ) -> Option<()> {
        let (rows, encoding) = (page.num_values() as usize, page.encoding());
        (rows <= MAX_DECODED_BYTES / 8).then_some(())?;
        let (mut body, level_bytes) = match page {
            Page::DataPage { buf, .. } if value_level == 0 => (buf, 0),
            Page::DataPage {
                mut buf,
                def_level_encoding: Encoding::RLE,
                ..
            } => {
                let length = buf.try_get_u32_le().ok()?;
                (buf, length as usize)
            }
            Page::DataPageV2 {
                buf,
                def_levels_byte_len,
                rep_levels_byte_len: 0,
                ..
            } => (buf, def_levels_byte_len as usize),
            _ => return None,
        };
        (level_bytes <= body.len()).then_some(())?;
        let levels = body.split_to(level_bytes);
        let mut count = rows;
        if value_level > 0 && !hybrid::is_all(&levels, value_level, rows) {
            let (width, value_level) = (value_level.ilog2() as u8 + 1, u32::from(value_level));
            (hybrid::decode(&levels, width, rows, &mut self.levels)? <= value_level)
                .then_some(())?;
            if value_level > 1 {
                for level in &mut self.levels[..rows] {
                    *level = u32::from(*level == value_level);
                }
            }
            count = self.levels[..rows].iter().sum::<u32>() as usize;
        }

        self.is_coded = match encoding {
            Encoding::PLAIN => false,
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => true,
            _ => return None,
        };
        if !self.is_coded {
            values.set_page(body, count)?;
            self.positions.clear();
            self.positions.extend(0..count as u32);
        } else if count > 0 {
            let (&width, codes) = body.split_first()?;
            let greatest = hybrid::decode(codes, width, count, &mut self.positions)?;
            (greatest < self.dictionary_entries?).then_some(())?;
        } else {
            self.dictionary_entries?;
        }
        self.rows = self.rows.end..self.rows.end + rows;
        self.has_nulls = count < rows;
        if self.has_nulls {
            self.spread(count);
        }
        Some(())
    }

    /// Moves the positions of the `count` values to their rows.
    fn spread(&mut self, mut count: usize) {
        let rows = self.rows.len();
        self.positions.resize(rows.max(self.positions.len()), 0);
        let (positions, levels) = (&mut self.positions[..rows], &self.levels[..rows]);
        for row in (0..rows).rev() {
            count -= levels[row] as usize;
            positions[row] = positions[count] * levels[row];
        }
    }
}
