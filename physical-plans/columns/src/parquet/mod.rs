//! Decodes the common kinds of column from their pages straight into the compact encoding.
//!
//! Only selected rows are copied, integers are not widened, and strings keep their dictionary, so
//! that a filter runs once for each entry. Whatever is unusual, damage included, gives `None`:
//! the `parquet` crate then reads the chunk, and has the last word on it.

mod hybrid;
mod integers;
mod page;
mod strings;
#[cfg(test)]
mod tests;
mod values;

use arrow::array::{BooleanBufferBuilder, new_empty_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use self::integers::Integers;
use self::page::DataPage;
use self::strings::Strings;
use self::values::ValueDecoder;
use crate::{Chunk, Lanes, Rows, SLICE_ROWS, Selection, Slice};
pub use values::MAX_DECODED_BYTES;

/// The decoder for a chunk.
pub struct PageDecoder {
    data_type: DataType,
    /// The definition level of a value. A lower one is NULL, or lies in a struct that is.
    value_level: u8,
    values: Box<dyn ValueDecoder>,
}

impl PageDecoder {
    /// `None` unless a chunk of this type, with these encodings and outside any list, can be decoded here.
    pub fn of(chunk: &ColumnChunkMetaData, data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let column = chunk.column_descr();
        let is_known = |encoding| {
            !matches!(
                encoding,
                Encoding::DELTA_BINARY_PACKED
                    | Encoding::DELTA_LENGTH_BYTE_ARRAY
                    | Encoding::DELTA_BYTE_ARRAY
                    | Encoding::BYTE_STREAM_SPLIT
            )
        };
        (column.max_rep_level() == 0 && chunk.encodings().all(is_known)).then_some(())?;
        let values: Box<dyn ValueDecoder> = match (chunk.column_type(), data_type) {
            (Type::INT32, Int32 | Date32 | Decimal128(..)) => {
                Box::new(Integers::little_endian(i32::from_le_bytes, Lanes::I32))
            }
            (Type::INT64, Int64 | Timestamp(..) | Decimal128(..)) => {
                Box::new(Integers::little_endian(i64::from_le_bytes, Lanes::I64))
            }
            (Type::FIXED_LEN_BYTE_ARRAY, Decimal128(..)) => {
                Box::new(Integers::big_endian(column.type_length())?)
            }
            (Type::BYTE_ARRAY, Utf8View | BinaryView) => Box::new(Strings::new(data_type)),
            _ => return None,
        };
        Some(Self {
            data_type: data_type.clone(),
            value_level: u8::try_from(column.max_def_level()).ok()?,
            values,
        })
    }

    /// A chunk whose slices hold only their selected rows. Pages without any are not read.
    pub fn decode(mut self, pages: &mut dyn PageReader, selections: &[Selection]) -> Option<Chunk> {
        let mut page = DataPage::default();
        let mut slices = Vec::with_capacity(selections.len());
        let mut picked = vec![];
        for (slice, selection) in selections.iter().enumerate() {
            let (start, mut rest) = (slice * SLICE_ROWS, selection.rows());
            let mut valid = BooleanBufferBuilder::new(rest.len());
            while let Some(first) = rest.first() {
                if start + first >= page.rows.end {
                    self.read_page_of(start + first, pages, &mut page)?;
                }
                let here;
                (here, rest) = rest.split_before(page.rows.end - start);
                let offset = start.wrapping_sub(page.rows.start);
                if page.has_nulls {
                    let levels = pick(&page.levels, &here, offset, &mut picked);
                    hybrid::append_bits(levels, &mut valid);
                } else {
                    valid.append_n(here.len(), true);
                }
                let positions = pick(page.positions(), &here, offset, &mut picked);
                self.values.append(positions, page.is_coded)?;
            }
            let nulls = Some(NullBuffer::new(valid.finish())).filter(|n| n.null_count() > 0);
            slices.push(match selection.len() {
                0 => Slice::Plain(new_empty_array(&self.data_type)),
                _ => self.values.finish_slice(nulls)?,
            });
        }
        Some(Chunk {
            data_type: self.data_type,
            slices,
        })
    }

    /// Moves `page` on to the one that holds `row`.
    fn read_page_of(
        &mut self,
        row: usize,
        pages: &mut dyn PageReader,
        page: &mut DataPage,
    ) -> Option<()> {
        while page.rows.end <= row {
            let (start, next) = (page.rows.end, pages.peek_next_page().ok()??);
            if let Some(rows) = next.num_rows.or(next.num_levels)
                && !next.is_dict
                && start.checked_add(rows)? <= row
            {
                pages.skip_next_page().ok()?;
                page.rows = start + rows..start + rows;
                continue;
            }
            match pages.get_next_page().ok()?? {
                Page::DictionaryPage {
                    buf,
                    num_values,
                    encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY,
                    ..
                } if start == 0 && page.dictionary_entries.is_none() => {
                    self.values.set_dictionary(buf, num_values as usize)?;
                    page.dictionary_entries = Some(num_values);
                }
                data => page.load(data, self.value_level, self.values.as_mut())?,
            }
        }
        Some(())
    }
}

/// What `of_page` has for `rows` of a slice, whose row 0 is its row `offset`, wrapping.
fn pick<'a>(of_page: &'a [u32], rows: &Rows, offset: usize, spare: &'a mut Vec<u32>) -> &'a [u32] {
    match rows {
        Rows::Run(run) => &of_page[run.start.wrapping_add(offset)..][..run.len()],
        Rows::Picked(rows) => {
            spare.clear();
            let value = |&row: &u16| of_page[(row as usize).wrapping_add(offset)];
            spare.extend(rows.iter().map(value));
            spare
        }
    }
}
