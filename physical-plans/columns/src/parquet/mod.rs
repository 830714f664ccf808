//! Decodes the common kinds of column from their pages, a slice or a batch at a time.
//!
//! Only selected rows are copied, and strings keep their dictionary or stay in their page.
//! Whatever is unusual, damage included, gives `None`: the `parquet` crate then reads the chunk,
//! and has the last word on it.

mod booleans;
mod hybrid;
mod numbers;
mod page;
mod plain;
mod strings;
#[cfg(test)]
mod tests;
mod unpack;
mod values;

use arrow::array::{ArrayRef, NullBufferBuilder, new_empty_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::schema::types::ColumnDescPtr;

use self::booleans::Booleans;
use self::page::DataPage;
use self::strings::Strings;
use self::values::ValueDecoder;
use crate::{Chunk, Rows, SLICE_ROWS, Selection, Slice, gather, is_view};
pub use values::{Form, MAX_DECODED_BYTES};

/// The decoder for a chunk. It holds the dictionary and one page.
pub struct PageDecoder {
    column: ColumnDescPtr,
    data_type: DataType,
    pages: Box<dyn PageReader>,
    has_dictionary: bool,
    page: DataPage,
    values: Box<dyn ValueDecoder>,
}

impl PageDecoder {
    /// `None` unless the column is outside any list, and can be decoded as this type here.
    pub fn of(
        column: ColumnDescPtr,
        data_type: &DataType,
        form: Form,
        pages: impl FnOnce() -> Option<Box<dyn PageReader>>,
    ) -> Option<Self> {
        (column.max_rep_level() == 0).then_some(())?;
        let values: Box<dyn ValueDecoder> = match (column.physical_type(), data_type) {
            (Type::BOOLEAN, DataType::Boolean) => Box::new(Booleans::new()),
            (Type::BYTE_ARRAY, DataType::Utf8View | DataType::BinaryView) => {
                Box::new(Strings::new(data_type, form))
            }
            _ => numbers::numbers(&column, data_type, form)?,
        };
        Some(Self {
            column,
            data_type: data_type.clone(),
            pages: pages()?,
            has_dictionary: false,
            page: DataPage::default(),
            values,
        })
    }

    /// A chunk whose slices hold only their selected rows. Pages without any are not read.
    pub fn decode(mut self, selections: &[Selection]) -> Option<Chunk> {
        let (mut slices, mut text_bytes) = (Vec::with_capacity(selections.len()), 0);
        let is_partial = selections.iter().any(|selection| selection.len() == 0);
        for (number, selection) in selections.iter().enumerate() {
            let mut slice = self.next_slice(&[(number, selection.rows())])?;
            if let Slice::Text(text) = &mut slice {
                // A page may be a whole chunk, which a part of its rows must not keep alive.
                if is_partial && text.data.capacity() > 2 * text.data.len() {
                    text.data = Buffer::from_vec(text.data.as_slice().to_vec());
                }
                text_bytes += text.data.len();
                (text_bytes <= MAX_DECODED_BYTES).then_some(())?;
            }
            slices.push(slice);
        }
        Some(Chunk {
            data_type: self.data_type,
            slices,
        })
    }

    /// Some rows of each of some numbered slices, which follow the rows of earlier calls.
    /// After `None` the decoder is of no more use.
    pub fn next_array(&mut self, pieces: &[(usize, Rows<'_>)]) -> Option<ArrayRef> {
        match self.next_slice(pieces)? {
            Slice::Plain(array) => Some(array),
            slice => gather(&self.data_type, &[(&slice, Rows::Run(0..slice.len()))]).ok(),
        }
    }

    fn next_slice(&mut self, pieces: &[(usize, Rows<'_>)]) -> Option<Slice> {
        let count = pieces.iter().map(|(_, rows)| rows.len()).sum();
        if count == 0 {
            return Some(Slice::Plain(new_empty_array(&self.data_type)));
        }
        let mut nulls = NullBufferBuilder::new(count);
        self.values.start_slice(count);
        for (slice, rows) in pieces {
            let (base, mut rest) = (slice * SLICE_ROWS, rows.clone());
            while let Some(first) = rest.first() {
                self.read_page_of(base + first)?;
                let here;
                (here, rest) = rest.split_before(self.page.rows.end - base);
                (self.page).append((base, &here), self.values.as_mut(), &mut nulls)?;
            }
        }
        (self.values).finish_slice(nulls.finish().filter(|nulls| nulls.null_count() > 0))
    }

    /// Moves on to the page that holds `row`.
    fn read_page_of(&mut self, row: usize) -> Option<()> {
        while self.page.rows.end <= row {
            let start = self.page.rows.end;
            // The last page goes first, so that the allocator hands out its memory again.
            self.page = DataPage::before(start);
            self.values.set_page(Buffer::default(), 0)?;

            let next = self.pages.peek_next_page().ok()??;
            if let Some(rows) = next.num_rows.or(next.num_levels)
                && !next.is_dict
                && start.checked_add(rows)? <= row
            {
                self.pages.skip_next_page().ok()?;
                self.page = DataPage::before(start + rows);
                continue;
            }
            let mut page = self.pages.get_next_page().ok()??;
            let (Page::DataPage { buf, .. }
            | Page::DataPageV2 { buf, .. }
            | Page::DictionaryPage { buf, .. }) = &mut page;
            // Strings in a page that was not compressed would keep all that was fetched alive, unseen.
            if is_view(&self.data_type) && !buf.is_unique() {
                *buf = Bytes::copy_from_slice(buf);
            }
            match page {
                Page::DictionaryPage {
                    buf,
                    num_values,
                    encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY,
                    ..
                } if start == 0 && !self.has_dictionary => {
                    (self.values).set_dictionary(buf.into(), num_values as usize)?;
                    self.has_dictionary = true;
                }
                data => self.page = DataPage::load(data, start, &self.column, &mut *self.values)?,
            }
        }
        Some(())
    }
}
