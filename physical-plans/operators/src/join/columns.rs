//! Makes one array of a build side's column.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ByteView, GenericByteViewArray, new_empty_array};
use arrow::buffer::Buffer;
use arrow::compute::concat;
use arrow::datatypes::{ByteViewType, DataType};
use datafusion::common::Result;
use nearside_columns::{INLINE_BYTES, is_view};

use crate::{Memory, column_bytes};

/// Each batch that is gathered from string views lists all their buffers. With more than these,
/// copying the strings once costs less than copying the lists.
const MAX_BUFFERS: usize = 256;
/// Arrow's format has signed offsets.
const MAX_BUFFER_BYTES: usize = i32::MAX as usize;

/// The bytes that a copy of `column` takes. A copy of views shares their strings.
pub(super) fn copied_bytes(column: &ArrayRef) -> usize {
    match is_view(column.data_type()) {
        true => column.len() * size_of::<u128>(),
        false => column_bytes(column),
    }
}

/// `memory` grows if it copies strings.
pub(super) fn concatenated(
    pieces: Vec<ArrayRef>,
    data_type: &DataType,
    memory: &Memory,
) -> Result<ArrayRef> {
    if pieces.is_empty() {
        return Ok(new_empty_array(data_type));
    }
    let whole = concat(&pieces.iter().map(Arc::as_ref).collect::<Vec<_>>())?;
    drop(pieces);
    let compact = match whole.data_type() {
        DataType::Utf8View => with_few_buffers(whole.as_string_view(), memory),
        DataType::BinaryView => with_few_buffers(whole.as_binary_view(), memory),
        _ => None,
    };
    Ok(compact.unwrap_or(whole))
}

/// `None` if it has few, or there is no memory for a copy.
fn with_few_buffers<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    memory: &Memory,
) -> Option<ArrayRef> {
    if array.data_buffers().len() <= MAX_BUFFERS {
        return None;
    }
    // The batches of a dictionary-coded chunk, or of a join, all list the same buffers.
    let (mut distinct, mut known) = (Vec::<Buffer>::new(), HashMap::new());
    let mut places: Vec<(usize, usize)> = vec![];
    for buffer in array.data_buffers() {
        let number = *known
            .entry((buffer.as_ptr(), buffer.len()))
            .or_insert(distinct.len());
        if number == distinct.len() {
            distinct.push(buffer.clone());
        }
        places.push((number, 0));
    }
    if distinct.len() > MAX_BUFFERS {
        let held: usize = distinct.iter().map(Buffer::len).sum();
        let used = array.total_buffer_bytes_used();
        memory.try_grow(used.min(held)).then_some(())?;
        if used <= held {
            return Some(Arc::new(array.gc()));
        }
        let (packed, moved) = packed(&distinct, held);
        places.iter_mut().for_each(|place| *place = moved[place.0]);
        distinct = packed;
    }
    let moved = |&view: &u128| {
        let mut long = ByteView::from(view);
        if long.length as usize <= INLINE_BYTES {
            return view;
        }
        let Some(&(number, start)) = places.get(long.buffer_index as usize) else {
            return 0;
        };
        (long.buffer_index, long.offset) = (number as u32, long.offset + start as u32);
        long.as_u128()
    };
    let views: Vec<u128> = array.views().iter().map(moved).collect();
    let nulls = array.nulls().cloned();
    // SAFETY: each view points to the bytes that it did before, or to a copy of them.
    let array = unsafe { GenericByteViewArray::<T>::new_unchecked(views.into(), distinct, nulls) };
    Some(Arc::new(array))
}

/// `buffers`, which have so many `bytes`, end to end, and the new number and start of each.
fn packed(buffers: &[Buffer], mut bytes: usize) -> (Vec<Buffer>, Vec<(usize, usize)>) {
    let (mut blocks, mut places) = (Vec::<Vec<u8>>::new(), vec![]);
    for buffer in buffers {
        let is_full = |block: &Vec<u8>| block.len() + buffer.len() > MAX_BUFFER_BYTES;
        if blocks.last().is_none_or(is_full) {
            blocks.push(Vec::with_capacity(bytes.min(MAX_BUFFER_BYTES)));
        }
        let number = blocks.len() - 1;
        places.push((number, blocks[number].len()));
        blocks[number].extend_from_slice(buffer.as_slice());
        bytes -= buffer.len();
    }
    (blocks.into_iter().map(Buffer::from_vec).collect(), places)
}

#[cfg(test)]
mod tests {
    use arrow::array::{StringViewArray, UInt32Array};
    use arrow::compute::take;
    use datafusion::execution::TaskContext;

    use super::*;

    #[test]
    fn strings_of_many_batches_end_up_in_few_buffers() {
        let memory = Memory::new("test", &TaskContext::default());
        let chunk = |number: usize| {
            let long = format!("a string that is not inline, {number}");
            StringViewArray::from(vec![Some(long.as_str()), None, Some("short")])
        };
        // Shared buffers, buffers whose strings are used once, and buffers whose strings repeat.
        for (chunks, repeats, buffers) in [(3, 1, 3), (300, 1, 1), (300, 4, 1)] {
            let chunks: Vec<_> = (0..chunks).map(chunk).collect();
            let rows = UInt32Array::from([0_u32, 1, 2].repeat(repeats));
            let piece = |nth: usize| take(&chunks[nth % chunks.len()], &rows, None).unwrap();
            let pieces: Vec<ArrayRef> = (0..300).map(piece).collect();
            let whole = concatenated(pieces.clone(), &DataType::Utf8View, &memory).unwrap();
            let strings = whole.as_string_view();
            let expected = pieces.iter().flat_map(|it| it.as_string_view().iter());
            assert!(strings.iter().eq(expected));
            assert_eq!(strings.data_buffers().len(), buffers);
        }
    }
}
