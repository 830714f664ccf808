//! How much memory columns use, and how much they keep alive.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::datatypes::DataType;
use nearside_columns::is_view;

use super::raw::{fixed_width, views_of};
use crate::column_bytes;

/// Whether it has no child, whose size would not follow from its rows.
pub(super) fn is_flat(column: &ArrayRef) -> bool {
    let data_type = column.data_type();
    !data_type.is_nested() && !matches!(data_type, DataType::Dictionary(..))
}

fn element_count(lists: &ListArray) -> usize {
    let offsets = lists.value_offsets();
    (offsets[lists.len()] - offsets[0]) as usize
}

/// The bytes of its rows, without the strings that its views point to.
pub(super) fn own_bytes(column: &ArrayRef) -> usize {
    if let Some(lists) = column.as_list_opt::<i32>() {
        let all = lists.values();
        let element_bytes = all.get_buffer_memory_size().div_ceil(all.len().max(1));
        return lists.len() * size_of::<i32>() + element_count(lists) * element_bytes;
    }
    match fixed_width(column.data_type()) {
        Some(width) => column.len() * width,
        None if is_view(column.data_type()) => column.len() * size_of::<u128>(),
        None if is_flat(column) => column_bytes(column),
        None => column.get_buffer_memory_size(),
    }
}

/// The bytes of its rows and their strings.
pub(super) fn used_bytes(column: &ArrayRef) -> usize {
    match is_view(column.data_type()) && !views_of(column).1.is_empty() {
        true => column_bytes(column),
        false => own_bytes(column),
    }
}

/// Whether its children may hold more than its rows use.
pub(super) fn may_hide_bytes(column: &ArrayRef) -> bool {
    let is_whole = |lists: &ListArray| {
        lists.value_type().is_primitive() && element_count(lists) == lists.values().len()
    };
    !is_flat(column) && !column.as_list_opt::<i32>().is_some_and(is_whole)
}

/// The allocations that some views point into.
#[derive(Default)]
pub(super) struct TextBuffers(HashSet<(usize, usize)>);

impl TextBuffers {
    /// Returns the bytes of those that are new.
    pub(super) fn note<'a>(&mut self, columns: impl Iterator<Item = &'a ArrayRef>) -> usize {
        let mut new_bytes = 0;
        for column in columns.filter(|it| is_view(it.data_type())) {
            for buffer in views_of(column).1 {
                let bytes = buffer.capacity().max(buffer.len());
                if self.0.insert((buffer.data_ptr().as_ptr() as usize, bytes)) {
                    new_bytes += bytes;
                }
            }
        }
        new_bytes
    }
}
