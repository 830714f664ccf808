//! The memory of the two layouts that the aggregate's loops read: fixed widths and views.

use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BooleanArray, StringViewArray, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, ToByteSlice};
use datafusion::common::Result;
use nearside_columns::INLINE_BYTES;

/// Calls a function whose constant parameter is a [`fixed_width`].
macro_rules! by_width {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $width {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            8 => $function::<8>($($argument),*),
            _ => $function::<16>($($argument),*),
        }
    };
}
pub(super) use by_width;

pub(super) fn fixed_width(data_type: &DataType) -> Option<usize> {
    let width = match data_type {
        DataType::FixedSizeBinary(width) => usize::try_from(*width).ok(),
        other => other.primitive_width(),
    };
    width.filter(|width| matches!(width, 1 | 2 | 4 | 8 | 16))
}

/// The values of an array whose type has that fixed width.
pub(super) fn bytes_of(array: &ArrayRef, width: usize) -> Buffer {
    let data = array.to_data();
    data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width)
}

pub(super) fn fixed_array(
    data_type: &DataType,
    rows: usize,
    values: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(rows).nulls(nulls);
    Ok(make_array(data.add_buffer(values).build()?))
}

/// `None` if there is no NULL.
pub(super) fn nulls_of(array: &ArrayRef) -> Option<&NullBuffer> {
    array.nulls().filter(|nulls| nulls.null_count() > 0)
}

/// The rows that pass `filter` and are not NULL. `None` stands for all.
pub(super) fn counted_rows(
    array: &ArrayRef,
    filter: Option<&BooleanArray>,
) -> Option<BooleanBuffer> {
    let masks = [
        nulls_of(array).map(NullBuffer::inner),
        filter.map(BooleanArray::values),
        filter.and_then(|it| it.nulls()).map(NullBuffer::inner),
    ];
    let masks = masks.into_iter().flatten().cloned();
    masks.reduce(|all, mask| &all & &mask)
}

/// The views and the buffers of an array of views.
pub(super) fn views_of(array: &ArrayRef) -> (&[u128], &[Buffer]) {
    match array.as_string_view_opt() {
        Some(strings) => (strings.views(), strings.data_buffers()),
        None => {
            let binary = array.as_binary_view();
            (binary.views(), binary.data_buffers())
        }
    }
}

/// # Safety
/// The views must be valid for `buffers` and for `data_type`.
pub(super) unsafe fn view_array(
    data_type: &DataType,
    views: ScalarBuffer<u128>,
    buffers: Vec<Buffer>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    // SAFETY: the caller has promised it.
    unsafe {
        match data_type {
            DataType::Utf8View => Arc::new(StringViewArray::new_unchecked(views, buffers, nulls)),
            _ => Arc::new(BinaryViewArray::new_unchecked(views, buffers, nulls)),
        }
    }
}

#[inline(always)]
pub(super) fn is_inline(view: u128) -> bool {
    view as u32 as usize <= INLINE_BYTES
}

#[inline(always)]
pub(super) fn buffer_of(view: u128) -> usize {
    (view >> 64) as u32 as usize
}

#[inline(always)]
pub(super) fn offset_of(view: u128) -> usize {
    (view >> 96) as usize
}

/// The view of the same long string in another place.
#[inline(always)]
pub(super) fn moved(view: u128, buffer: usize, offset: usize) -> u128 {
    u128::from(view as u64) | ((buffer as u128) << 64) | ((offset as u128) << 96)
}

/// A long string's bytes. The view under a NULL may point nowhere.
#[inline(always)]
pub(super) fn text_in(view: u128, buffer: &[u8]) -> &[u8] {
    let start = offset_of(view);
    let end = start + view as u32 as usize;
    buffer.get(start..end).unwrap_or_default()
}

#[inline(always)]
pub(super) fn text_of(view: u128, buffers: &[Buffer]) -> &[u8] {
    let buffer = buffers.get(buffer_of(view));
    text_in(view, buffer.map(Buffer::as_slice).unwrap_or_default())
}

/// A string's bytes, wherever they are.
#[inline(always)]
pub(super) fn value_of<'a>(view: &'a u128, buffers: &'a [Buffer]) -> &'a [u8] {
    match is_inline(*view) {
        true => &view.to_byte_slice()[4..][..*view as u32 as usize],
        false => text_of(*view, buffers),
    }
}

/// What a view says of its string: all of an inline one, and the length and prefix of a long one.
#[inline(always)]
pub(super) fn head_of(view: u128) -> u128 {
    let rest = select_unpredictable(is_inline(view), (view >> 64) as u64, 0);
    u128::from(view as u64) | (u128::from(rest) << 64)
}

/// What follows the prefix of a string of 13 to 36 bytes, read without a branch on its length.
/// The words overlap, so they tell only strings of one length apart.
#[inline(always)]
pub(super) fn tail_of(text: &[u8]) -> Option<[u128; 2]> {
    if !(13..=36).contains(&text.len()) {
        return None;
    }
    let word = |at: usize| {
        let at = at.min(text.len() - 8);
        let mut word = [0_u8; 8];
        word.copy_from_slice(&text[at..at + 8]);
        u128::from(u64::from_le_bytes(word))
    };
    Some([word(4) | (word(12) << 64), word(20) | (word(28) << 64)])
}

/// The positions of the `values` that are wanted, found without a branch.
#[inline(always)]
pub(super) fn rows_where<T>(values: &[T], is_wanted: impl Fn(&T) -> bool) -> Vec<u32> {
    let (mut rows, mut count) = (vec![0_u32; values.len()], 0);
    for (row, value) in values.iter().enumerate() {
        rows[count] = row as u32;
        count += usize::from(is_wanted(value));
    }
    rows.truncate(count);
    rows
}

/// The rows that are neither inline nor NULL.
pub(super) fn long_rows(views: &[u128], nulls: Option<&NullBuffer>) -> Vec<u32> {
    let mut rows = rows_where(views, |&view| !is_inline(view));
    if let Some(nulls) = nulls {
        rows.retain(|&row| nulls.is_valid(row as usize));
    }
    rows
}

/// Long strings of one dictionary repeat their views, so a batch remembers this many.
pub(super) const RECENT_VIEWS: usize = 512;

#[inline(always)]
pub(super) fn recent_slot(view: u128) -> usize {
    let place = (view >> 64) as u64;
    (place.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_VIEWS.ilog2())) as usize
}

#[inline(always)]
pub(super) fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has SSE, and a prefetch changes no memory.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

#[inline(always)]
pub(super) fn prefetch_ends(text: &[u8]) {
    if let [first, .., last] = text {
        prefetch(first);
        prefetch(last);
    }
}
