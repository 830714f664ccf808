//! Gathers a parser's batches, of any size, into the slices of a row group.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use bytes::Bytes;
use datafusion::common::Result;
use nearside_columns::{Chunk, SLICE_ROWS, Validation, encode, is_view};

use crate::leaves::with_leaves;

pub(crate) struct PendingGroup {
    /// For each column and slice, the arrays that make it up.
    columns: Vec<Vec<Vec<ArrayRef>>>,
    /// The memory of each column.
    pub(crate) bytes: Vec<u64>,
    pub(crate) rows: usize,
}

impl PendingGroup {
    pub(crate) fn new(columns: usize) -> Self {
        Self {
            columns: vec![vec![]; columns],
            bytes: vec![0; columns],
            rows: 0,
        }
    }

    /// Adds up to `most` rows of `arrays` from `start` on, and returns how many. It stops at the
    /// end of a slice.
    pub(crate) fn add(&mut self, arrays: &[ArrayRef], start: usize, most: usize) -> Result<usize> {
        let filled = self.rows % SLICE_ROWS;
        let rows = most.min(SLICE_ROWS - filled);
        let columns = self.columns.iter_mut().zip(&mut self.bytes);
        for ((slices, bytes), array) in columns.zip(arrays) {
            let piece = match rows == array.len() {
                true => array.clone(),
                false => compacted(array.slice(start, rows))?,
            };
            let data = piece.to_data();
            *bytes += (data.get_slice_memory_size()? + string_bytes(&data)) as u64;
            match slices.last_mut() {
                Some(pieces) if filled > 0 => pieces.push(piece),
                _ => slices.push(vec![piece]),
            }
        }
        self.rows += rows;
        Ok(rows)
    }

    /// Takes a column's slices.
    pub(crate) fn take(&mut self, column: usize) -> Result<Vec<ArrayRef>> {
        let mut slices = vec![];
        for pieces in std::mem::take(&mut self.columns[column]) {
            slices.push(concat(&pieces.iter().map(Arc::as_ref).collect::<Vec<_>>())?);
        }
        Ok(slices)
    }
}

/// A slice of views or of lists holds, and would be stored with, the values of its whole array.
fn compacted(mut array: ArrayRef) -> Result<ArrayRef> {
    if array.data_type().is_nested() {
        let all = UInt32Array::from_iter_values(0..array.len() as u32);
        array = take(array.as_ref(), &all, None)?;
    }
    with_leaves(&array, |leaf, _| {
        Ok(match leaf.data_type() {
            DataType::Utf8View => Arc::new(leaf.as_string_view().gc()) as ArrayRef,
            DataType::BinaryView => Arc::new(leaf.as_binary_view().gc()) as ArrayRef,
            _ => leaf,
        })
    })
}

/// What views point to, which Arrow leaves out of a slice's size.
fn string_bytes(data: &ArrayData) -> usize {
    match is_view(data.data_type()) {
        true => data.buffers().iter().skip(1).map(|it| it.len()).sum(),
        false => data.child_data().iter().map(string_bytes).sum(),
    }
}

/// The chunk, and its parts for the cache.
pub(crate) fn encode_chunk(
    data_type: &DataType,
    slices: &[ArrayRef],
) -> Result<(Chunk, Vec<Bytes>)> {
    let parts = encode(data_type, slices)?;
    // SAFETY: these are the parts that were just encoded.
    let chunk = Chunk::parse(data_type, parts.clone(), unsafe { Validation::skipped() })?;
    Ok((chunk, parts))
}
