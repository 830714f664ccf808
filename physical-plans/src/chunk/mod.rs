//! The compact column encoding of cache entries and node replies.
//!
//! A chunk is one column of one row group, cut into slices of [`SLICE_ROWS`]
//! rows. Every slice is fixed-width or has an offset for each row, so filters
//! run on it as it is and only surviving rows become Arrow values.

mod batch;
mod encode;
mod format;
mod gather;
mod narrow;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field};
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::nested_struct::cast_column;
use datafusion::common::{Result, ScalarValue};

pub use batch::ChunkBatch;
pub(crate) use encode::encode;
pub use format::Trust;
pub(crate) use format::{FORMAT_VERSION, aligned_bytes};
pub(crate) use gather::{INLINE_BYTES, Rows, gather};
pub(crate) use narrow::{Lane, Lanes, Narrow, exact_integer, is_integer, with_lanes};

/// Rows in every slice but the last. Row numbers within a slice fit `u16`.
pub(crate) const SLICE_ROWS: usize = 8192;

#[derive(Debug, Clone)]
pub(crate) struct Chunk {
    pub(crate) data_type: DataType,
    pub(crate) slices: Vec<Slice>,
}

#[derive(Debug, Clone)]
pub(crate) enum Slice {
    /// Integers, dates, times and decimals.
    Narrow(Narrow),
    /// Strings as positions in a view array that the whole chunk shares.
    Coded { codes: Narrow, dictionary: ArrayRef },
    /// Strings end to end.
    Text(Text),
    /// Everything else, as Arrow has it.
    Plain(ArrayRef),
}

#[derive(Debug, Clone)]
pub(crate) struct Text {
    pub(crate) offsets: ScalarBuffer<u32>,
    pub(crate) data: Buffer,
    pub(crate) nulls: Option<NullBuffer>,
}

impl Text {
    pub(crate) fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(crate) fn value(&self, row: usize) -> &[u8] {
        &self.data[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

impl Slice {
    /// Freshly decoded values, in the cheapest form that filters can use.
    pub(crate) fn wrap(array: ArrayRef) -> Self {
        Narrow::from_array(array.as_ref()).map_or(Self::Plain(array), Self::Narrow)
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Narrow(values) | Self::Coded { codes: values, .. } => values.len(),
            Self::Text(text) => text.len(),
            Self::Plain(array) => array.len(),
        }
    }
}

impl Chunk {
    /// A partition value, or the NULLs of a column that a file lacks.
    pub(crate) fn constant(value: &ScalarValue, rows: usize) -> Result<Self> {
        let array = value.to_array_of_size(rows.min(SLICE_ROWS))?;
        let mut slices = vec![Slice::wrap(array.clone()); rows / SLICE_ROWS];
        if !rows.is_multiple_of(SLICE_ROWS) {
            slices.push(Slice::wrap(array.slice(0, rows % SLICE_ROWS)));
        }
        Ok(Self {
            data_type: value.data_type(),
            slices,
        })
    }

    /// A whole column as `field` has it. It is copied only to be cast, or narrowed for a filter.
    pub(crate) fn of_array(array: &ArrayRef, field: &Field, is_filtered: bool) -> Result<Self> {
        let array = match array.data_type() == field.data_type() {
            true => array.clone(),
            false => cast_column(array, field.data_type(), &DEFAULT_CAST_OPTIONS)?,
        };
        let slice = |(number, rows)| match array.slice(number * SLICE_ROWS, rows) {
            values if is_filtered => Slice::wrap(values),
            values => Slice::Plain(values),
        };
        Ok(Self {
            data_type: field.data_type().clone(),
            slices: slice_lengths(array.len()).enumerate().map(slice).collect(),
        })
    }

    /// Whether the slices are those of a column with `rows` rows.
    pub(crate) fn has_rows(&self, rows: usize) -> bool {
        self.slices.iter().map(Slice::len).eq(slice_lengths(rows))
    }
}

pub(crate) fn slice_lengths(rows: usize) -> impl Iterator<Item = usize> {
    (0..rows)
        .step_by(SLICE_ROWS)
        .map(move |start| (rows - start).min(SLICE_ROWS))
}

pub(crate) fn is_view(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8View | DataType::BinaryView)
}
