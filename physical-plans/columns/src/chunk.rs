//! A column of a row group, as slices that filters can read.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;

use crate::Narrow;

/// Rows in every slice but the last. Row numbers within a slice fit `u16`.
pub const SLICE_ROWS: usize = 8192;

/// One column of one row group.
#[derive(Debug, Clone)]
pub struct Chunk {
    /// The Arrow type of its values.
    pub data_type: DataType,
    /// Its rows, in order.
    pub slices: Vec<Slice>,
}

/// Up to [`SLICE_ROWS`] rows of a column.
#[derive(Debug, Clone)]
pub enum Slice {
    /// Integers, dates, times and decimals.
    Narrow(Narrow),
    /// Strings as positions in a view array that the whole chunk shares.
    Coded {
        /// The position of each row's string.
        codes: Narrow,
        /// The strings.
        dictionary: ArrayRef,
    },
    /// Strings end to end.
    Text(Text),
    /// Everything else, as Arrow has it.
    Plain(ArrayRef),
}

/// Strings or byte strings, end to end.
#[derive(Debug, Clone)]
pub struct Text {
    pub(crate) offsets: ScalarBuffer<u32>,
    /// The bytes at each offset that come before the string, unless it is NULL: its length, in a
    /// Parquet page.
    pub(crate) gap: u32,
    pub(crate) data: Buffer,
    pub(crate) nulls: Option<NullBuffer>,
    /// Every value is UTF-8. Unsafe code relies on it.
    pub(crate) is_utf8: bool,
}

impl Text {
    /// The rows that are NULL, if any is.
    #[inline]
    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref()
    }

    /// Its rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// One row's bytes.
    #[inline]
    pub fn value(&self, row: usize) -> &[u8] {
        &self.data[self.place(row)]
    }

    #[inline(always)]
    pub(crate) fn place(&self, row: usize) -> Range<usize> {
        let end = self.offsets[row + 1] as usize;
        end.min(self.offsets[row] as usize + self.gap as usize)..end
    }
}

impl Slice {
    /// Freshly decoded values, in the cheapest form that filters can use.
    pub fn wrap(array: ArrayRef) -> Self {
        Narrow::from_array(array.as_ref()).map_or(Self::Plain(array), Self::Narrow)
    }

    /// Its rows.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Narrow(values) | Self::Coded { codes: values, .. } => values.len(),
            Self::Text(text) => text.len(),
            Self::Plain(array) => array.len(),
        }
    }
}

impl Chunk {
    /// A column of `rows` rows that are all alike. `slice` holds the first, up to [`SLICE_ROWS`].
    pub fn repeating(slice: &ArrayRef, rows: usize) -> Self {
        let mut slices = vec![Slice::wrap(slice.clone()); rows / SLICE_ROWS];
        if !rows.is_multiple_of(SLICE_ROWS) {
            slices.push(Slice::wrap(slice.slice(0, rows % SLICE_ROWS)));
        }
        Self {
            data_type: slice.data_type().clone(),
            slices,
        }
    }

    /// A whole column. It is copied only to be narrowed for a filter.
    pub fn of_array(array: &ArrayRef, is_filtered: bool) -> Self {
        let slice = |(number, rows)| match array.slice(number * SLICE_ROWS, rows) {
            values if is_filtered => Slice::wrap(values),
            values => Slice::Plain(values),
        };
        Self {
            data_type: array.data_type().clone(),
            slices: slice_lengths(array.len()).enumerate().map(slice).collect(),
        }
    }

    /// Whether the slices are those of a column with `rows` rows.
    pub fn has_rows(&self, rows: usize) -> bool {
        self.slices.iter().map(Slice::len).eq(slice_lengths(rows))
    }
}

/// The rows of each slice of a column with `rows` rows.
pub fn slice_lengths(rows: usize) -> impl Iterator<Item = usize> {
    (0..rows)
        .step_by(SLICE_ROWS)
        .map(move |start| (rows - start).min(SLICE_ROWS))
}

/// Whether it is one of the two types that strings have here.
pub fn is_view(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8View | DataType::BinaryView)
}
