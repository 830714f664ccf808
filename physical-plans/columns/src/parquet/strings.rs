//! Strings and byte strings: as codes while a small dictionary holds them, and otherwise end to end.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::DataType;
use bytes::Bytes;

use super::MAX_DECODED_BYTES;
use super::values::ValueDecoder;
use crate::{Lanes, Narrow, Rows, Slice, Text, gather};

/// A larger dictionary is of values that hardly repeat, and a filter is quicker on the rows.
const MAX_DICTIONARY_BYTES: usize = 128 << 10;
const LENGTH_BYTES: usize = 4;

pub(super) struct Strings {
    data_type: DataType,
    dictionary: StoredStrings,
    /// The dictionary again, if slices may refer to it.
    shared: Option<ArrayRef>,
    page: StoredStrings,
    /// The slice so far is either these or `text`.
    codes: Vec<i32>,
    text: TextBuilder,
    bytes_made: usize,
}

/// Strings as Parquet has them, each behind its length.
#[derive(Default)]
struct StoredStrings {
    bytes: Bytes,
    /// Never empty, so that a NULL row has something to point at.
    values: Vec<Range<u32>>,
}

impl StoredStrings {
    fn load(&mut self, bytes: Bytes, count: usize) -> Option<()> {
        (count <= bytes.len() / LENGTH_BYTES && bytes.len() <= MAX_DECODED_BYTES).then_some(())?;
        self.values.clear();
        self.values.reserve(count);
        let mut end = 0;
        for _ in 0..count {
            let length = u32::from_le_bytes(*bytes.get(end..)?.first_chunk()?);
            let start = end + LENGTH_BYTES;
            end = start + length as usize;
            self.values.push(start as u32..end as u32);
        }
        self.values.resize(count.max(1), 0..0);
        self.bytes = bytes;
        (end <= self.bytes.len()).then_some(())
    }
}

#[derive(Default)]
struct TextBuilder {
    /// With a leading 0 once there is a string.
    offsets: Vec<u32>,
    data: Vec<u8>,
}

impl TextBuilder {
    fn append(&mut self, from: &StoredStrings, positions: &[u32]) -> Option<()> {
        let (bytes, values): (&[u8], &[_]) = (&from.bytes, &from.values);
        let lengths = positions.iter().map(|&at| values[at as usize].len());
        let added: usize = lengths.sum();
        (self.data.len() + added <= MAX_DECODED_BYTES).then_some(())?;
        self.data.reserve_exact(added);
        self.offsets.reserve_exact(positions.len() + 1);
        if self.offsets.is_empty() {
            self.offsets.push(0);
        }
        for &at in positions {
            let Range { start, end } = values[at as usize];
            (self.data).extend_from_slice(&bytes[start as usize..end as usize]);
            self.offsets.push(self.data.len() as u32);
        }
        Some(())
    }

    /// `None` if text is not UTF-8.
    fn finish(self, data_type: &DataType, nulls: Option<NullBuffer>) -> Option<Text> {
        if data_type == &DataType::Utf8View && !self.data.is_ascii() {
            let text = std::str::from_utf8(&self.data).ok()?;
            let mut offsets = self.offsets.iter();
            (offsets.all(|&at| text.is_char_boundary(at as usize))).then_some(())?;
        }
        Some(Text {
            offsets: self.offsets.into(),
            data: Buffer::from_vec(self.data),
            nulls,
            is_utf8: data_type == &DataType::Utf8View,
        })
    }
}

impl Strings {
    pub(super) fn new(data_type: &DataType) -> Self {
        Self {
            data_type: data_type.clone(),
            dictionary: StoredStrings::default(),
            shared: None,
            page: StoredStrings::default(),
            codes: vec![],
            text: TextBuilder::default(),
            bytes_made: 0,
        }
    }
}

impl ValueDecoder for Strings {
    fn set_dictionary(&mut self, plain: Bytes, count: usize) -> Option<()> {
        self.dictionary.load(plain, count)?;
        if self.dictionary.bytes.len() <= MAX_DICTIONARY_BYTES {
            let all: Vec<u32> = (0..self.dictionary.values.len() as u32).collect();
            let mut entries = TextBuilder::default();
            entries.append(&self.dictionary, &all)?;
            let entries = Slice::Text(entries.finish(&self.data_type, None)?);
            let entries = gather(&self.data_type, &[(&entries, Rows::Run(0..all.len()))]);
            self.shared = Some(entries.ok()?);
        }
        Some(())
    }

    fn set_page(&mut self, plain: Bytes, count: usize) -> Option<()> {
        self.page.load(plain, count)
    }

    fn append(&mut self, positions: &[u32], in_dictionary: bool) -> Option<()> {
        if in_dictionary && self.shared.is_some() && self.text.offsets.is_empty() {
            (self.codes).extend(positions.iter().map(|&code| code as i32));
            return Some(());
        }
        if !self.codes.is_empty() {
            let earlier: Vec<u32> = self.codes.drain(..).map(|code| code as u32).collect();
            self.text.append(&self.dictionary, &earlier)?;
        }
        match in_dictionary {
            true => self.text.append(&self.dictionary, positions),
            false => self.text.append(&self.page, positions),
        }
    }

    fn finish_slice(&mut self, nulls: Option<NullBuffer>) -> Option<Slice> {
        if self.codes.is_empty() {
            let text = std::mem::take(&mut self.text).finish(&self.data_type, nulls)?;
            self.bytes_made += text.data.len();
            return (self.bytes_made <= MAX_DECODED_BYTES).then_some(Slice::Text(text));
        }
        Some(Slice::Coded {
            codes: Narrow {
                base: 0,
                lanes: Lanes::I32(std::mem::take(&mut self.codes).into()),
                nulls,
            },
            dictionary: self.shared.clone()?,
        })
    }
}
