//! One data page, whose values are decoded as its rows are asked for.

use std::cell::Cell;
use std::ops::Range;

use arrow::array::NullBufferBuilder;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use multiversion::multiversion;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::hybrid::{self, Hybrid};
use super::plain::plain;
use super::values::{MAX_DECODED_BYTES, ValueDecoder};
use crate::Rows;
use crate::gather::picked_bits;

thread_local! {
    /// For codes and positions. All columns share them, so they stay in the processor's cache.
    static SCRATCH: Cell<(Vec<u32>, Vec<u32>)> = const { Cell::new((vec![], vec![])) };
}

#[derive(Default)]
pub(super) struct DataPage {
    /// Of the row group.
    pub(super) rows: Range<usize>,
    /// `None` if it has no NULLs.
    valid: Option<BooleanBuffer>,
    /// `None` if it holds its values themselves.
    codes: Option<Hybrid>,
    /// How many of its rows have been passed, and how many values those have.
    passed_rows: usize,
    passed_values: usize,
}

impl DataPage {
    /// A page without rows, before row `next`.
    pub(super) fn before(next: usize) -> Self {
        Self {
            rows: next..next,
            ..Self::default()
        }
    }

    /// `page`, whose first row is `start`. Its values go to `values` unless they are codes.
    pub(super) fn load(
        page: Page,
        start: usize,
        column: &ColumnDescriptor,
        values: &mut dyn ValueDecoder,
    ) -> Option<Self> {
        let (rows, encoding) = (page.num_values() as usize, page.encoding());
        (rows <= MAX_DECODED_BYTES / 8).then_some(())?;
        // A lower level is NULL, or lies in a struct that is.
        let value_level = u8::try_from(column.max_def_level()).ok()?;
        let (bytes, levels) = match page {
            Page::DataPage { buf, .. } if value_level == 0 => (buf, 0..0),
            Page::DataPage {
                buf,
                def_level_encoding: Encoding::RLE,
                ..
            } => {
                let length = u32::from_le_bytes(*buf.first_chunk()?);
                (buf, 4..4 + length as usize)
            }
            Page::DataPageV2 {
                buf,
                def_levels_byte_len,
                rep_levels_byte_len: 0,
                ..
            } => (buf, 0..def_levels_byte_len as usize),
            _ => return None,
        };
        let bytes = Some(Buffer::from(bytes)).filter(|bytes| levels.end <= bytes.len())?;
        let body = bytes.slice(levels.end);
        let levels = bytes.slice_with_length(levels.start, levels.len());
        let valid = match value_level {
            0 => None,
            _ => Some(hybrid::bits(levels, value_level, rows)?),
        };
        let count = valid.as_ref().map_or(rows, BooleanBuffer::count_set_bits);

        let mut codes = None;
        match encoding {
            _ if count == 0 => {}
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
                let width = *body.first()?;
                codes = Some(Hybrid::new(body.slice(1), width)?);
            }
            _ => values.set_page(plain(body, encoding, column, count)?, count)?,
        }
        Some(Self {
            rows: start..start + rows,
            valid: valid.filter(|_| count < rows),
            codes,
            ..Self::default()
        })
    }

    /// Appends `rows`, counted from the row group's row `base`. They follow all earlier ones.
    pub(super) fn append(
        &mut self,
        (base, rows): (usize, &Rows),
        values: &mut dyn ValueDecoder,
        nulls: &mut NullBufferBuilder,
    ) -> Option<()> {
        let first = rows.first()?;
        let (span, picked) = match *rows {
            Rows::Picked(picked @ &[.., last]) if last as usize - first >= picked.len() => {
                (last as usize - first + 1, Some(picked))
            }
            _ => (rows.len(), None),
        };
        let start = (base + first).checked_sub(self.rows.start)?;
        let skipped = start.checked_sub(self.passed_rows)?;
        let skipped = (self.valid.as_ref()).map_or(skipped, |valid| {
            valid.slice(self.passed_rows, skipped).count_set_bits()
        });
        let valid = (self.valid.as_ref()).map(|valid| NullBuffer::new(valid.slice(start, span)));
        let count = span - valid.as_ref().map_or(0, NullBuffer::null_count);
        let run = self.passed_values + skipped..self.passed_values + skipped + count;
        (self.passed_rows, self.passed_values) = (start + span, run.end);

        let (mut codes, mut positions) = SCRATCH.take();
        positions.clear();
        match (&valid, picked) {
            (None, picked) => {
                nulls.append_n_non_nulls(rows.len());
                let picked = picked.unwrap_or_default().iter();
                positions.extend(picked.map(|&row| u32::from(row) - first as u32));
            }
            (Some(valid), None) => nulls.append_buffer(valid),
            (Some(valid), Some(picked)) => {
                let picked: Vec<u16> = picked.iter().map(|&row| row - first as u16).collect();
                let bits = picked_bits(valid.validity(), valid.offset(), &picked);
                let bits = BooleanBuffer::new(Buffer::from_vec(bits), 0, picked.len());
                nulls.append_buffer(&bits.into());
                find_values(valid.inner(), &picked, &mut positions);
            }
        }
        let picked = picked.map(|_| positions.as_slice());
        if let Some(hybrid) = &mut self.codes {
            hybrid.skip(skipped)?;
            let codes = hybrid.read(count, &mut codes)?;
            for (nth, &at) in picked.unwrap_or_default().iter().enumerate() {
                codes[nth] = codes[at as usize];
            }
            values.append_coded(&codes[..picked.map_or(count, <[u32]>::len)])?;
        } else if count > 0 {
            values.append_plain(run, picked)?;
        }
        SCRATCH.set((codes, positions));
        Some(())
    }
}

/// For each of `rows` that is valid, how many valid rows lie before it.
#[multiversion(targets("x86_64+popcnt+bmi1+bmi2"))]
fn find_values(valid: &BooleanBuffer, rows: &[u16], positions: &mut Vec<u32>) {
    let (mut words, mut before) = (Vec::with_capacity(valid.len() / 64 + 1), 0);
    for word in valid.bit_chunks().iter_padded() {
        words.push((word, before));
        before += word.count_ones();
    }
    positions.resize(rows.len(), 0);
    let mut found = 0;
    for &row in rows {
        let (word, before) = words[row as usize / 64];
        positions[found] = before + (word & ((1 << (row % 64)) - 1)).count_ones();
        found += (word >> (row % 64) & 1) as usize;
    }
    positions.truncate(found);
}
