//! One key column of a hash table, with a value for each group.

use arrow::array::ArrayRef;
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::DataType;
use datafusion::common::Result;

use super::raw::{
    RECENT_VIEWS, buffer_of, by_width, bytes_of, fixed_array, fixed_width, head_of, is_inline,
    long_rows, moved, nulls_of, prefetch_ends, recent_slot, tail_of, text_in, text_of, view_array,
    views_of,
};

const TEXT_BUFFER_BYTES: usize = 1 << 20;
const PREFETCH_ROWS: usize = 16;

pub(super) struct KeyColumn {
    data_type: DataType,
    /// `None` for views.
    width: Option<usize>,
    count: usize,
    values: MutableBuffer,
    /// `None` until there is a NULL.
    validity: Option<Vec<bool>>,
    /// Long strings are copied, so that they are close together and keep no input alive.
    full_buffers: Vec<Buffer>,
    last_buffer: Vec<u8>,
}

/// The rows of a column, each with the group that it is taken to be in.
struct Candidates<'a> {
    groups: &'a [usize],
    row_nulls: Option<&'a NullBuffer>,
    group_validity: Option<&'a [bool]>,
}

impl Candidates<'_> {
    #[inline(always)]
    fn find_unequal(&self, unequal: &mut Vec<u32>, mut is_same: impl FnMut(usize, usize) -> bool) {
        let rows = self.groups.iter().copied().enumerate();
        if self.row_nulls.is_none() && self.group_validity.is_none() {
            for (row, group) in rows {
                if !is_same(row, group) {
                    unequal.push(row as u32);
                }
            }
            return;
        }
        for (row, group) in rows {
            let is_valid = self.row_nulls.is_none_or(|nulls| nulls.is_valid(row));
            let was_valid = self.group_validity.is_none_or(|validity| validity[group]);
            if is_valid != was_valid || (is_valid && !is_same(row, group)) {
                unequal.push(row as u32);
            }
        }
    }
}

fn compare_fixed<const N: usize>(
    candidates: &Candidates<'_>,
    rows: &[u8],
    groups: &[u8],
    unequal: &mut Vec<u32>,
) {
    let (rows, groups) = (rows.as_chunks::<N>().0, groups.as_chunks::<N>().0);
    candidates.find_unequal(unequal, |row, group| rows[row] == groups[group]);
}

fn copy_fixed<const N: usize>(to: &mut [u8], from: &[u8], rows: &[u32]) {
    let from = from.as_chunks::<N>().0;
    for (to, &row) in to.as_chunks_mut::<N>().0.iter_mut().zip(rows) {
        *to = from[row as usize];
    }
}

impl KeyColumn {
    pub(super) fn new(data_type: &DataType) -> Self {
        Self {
            data_type: data_type.clone(),
            width: fixed_width(data_type),
            count: 0,
            values: MutableBuffer::new(64),
            validity: None,
            full_buffers: vec![],
            last_buffer: vec![],
        }
    }

    /// Makes these rows of `key` the next groups.
    pub(super) fn append(&mut self, key: &ArrayRef, rows: &[u32]) {
        let (nulls, known) = (nulls_of(key), self.count);
        let is_valid = |row: &u32| nulls.is_none_or(|nulls| nulls.is_valid(*row as usize));
        if self.validity.is_some() || (nulls.is_some() && !rows.iter().all(is_valid)) {
            let validity = self.validity.get_or_insert_with(|| vec![true; known]);
            validity.extend(rows.iter().map(is_valid));
        }
        self.count += rows.len();
        if let Some(width) = self.width {
            self.values.resize(self.count * width, 0);
            let to = &mut self.values.as_slice_mut()[known * width..];
            let from = bytes_of(key, width);
            return by_width!(width, copy_fixed(to, from.as_slice(), rows));
        }
        let (views, buffers) = views_of(key);
        self.values.reserve(rows.len() * size_of::<u128>());
        for row in rows {
            let view = match views[*row as usize] {
                _ if !is_valid(row) => 0,
                view if is_inline(view) => view,
                view => self.keep_text(view, text_of(view, buffers)),
            };
            self.values.push::<u128>(view);
        }
    }

    #[inline]
    fn keep_text(&mut self, view: u128, text: &[u8]) -> u128 {
        let used = self.last_buffer.len();
        if used > 0 && used + text.len() > TEXT_BUFFER_BYTES {
            let next = Vec::with_capacity(TEXT_BUFFER_BYTES);
            let full = std::mem::replace(&mut self.last_buffer, next);
            self.full_buffers.push(Buffer::from_vec(full));
        }
        let offset = self.last_buffer.len();
        self.last_buffer.extend_from_slice(text);
        moved(view, self.full_buffers.len(), offset)
    }

    /// Appends to `unequal` the rows of `key` that differ from their group's key.
    pub(super) fn find_unequal(&self, key: &ArrayRef, groups: &[usize], unequal: &mut Vec<u32>) {
        let candidates = Candidates {
            groups,
            row_nulls: nulls_of(key),
            group_validity: self.validity.as_deref(),
        };
        if let Some(width) = self.width {
            let (rows, kept) = (bytes_of(key, width), self.values.as_slice());
            let rows = rows.as_slice();
            return by_width!(width, compare_fixed(&candidates, rows, kept, unequal));
        }
        let (views, buffers) = views_of(key);
        let kept = self.values.typed_data::<u128>();
        if buffers.is_empty() {
            return candidates.find_unequal(unequal, |row, group| views[row] == kept[group]);
        }
        let mut has_long = false;
        candidates.find_unequal(unequal, |row, group| {
            has_long |= !is_inline(views[row]);
            head_of(views[row]) == head_of(kept[group])
        });
        if has_long {
            self.find_unequal_text(key, groups, unequal);
        }
    }

    #[inline(always)]
    fn own_text(&self, view: u128) -> &[u8] {
        let buffer = self.full_buffers.get(buffer_of(view));
        text_in(
            view,
            buffer.map_or(self.last_buffer.as_slice(), Buffer::as_slice),
        )
    }

    /// Appends the rows whose long string has the length and prefix of their group's, and differs.
    fn find_unequal_text(&self, key: &ArrayRef, groups: &[usize], unequal: &mut Vec<u32>) {
        let (views, buffers) = views_of(key);
        let kept = self.values.typed_data::<u128>();
        let rows = long_rows(views, nulls_of(key));
        // With a full buffer the strings have outgrown the processor's cache.
        let looks_ahead = !self.full_buffers.is_empty();
        // The places of strings that have been found equal to a group's.
        let mut recent = [(0_u64, usize::MAX); RECENT_VIEWS];
        for (at, &row) in rows.iter().enumerate() {
            if looks_ahead && let Some(&later) = rows.get(at + PREFETCH_ROWS) {
                prefetch_ends(self.own_text(kept[groups[later as usize]]));
            }
            let (view, group) = (views[row as usize], groups[row as usize]);
            let own = kept[group];
            if view as u64 != own as u64 {
                continue;
            }
            let (text, own) = (text_of(view, buffers), self.own_text(own));
            if let (Some([a, b]), Some([c, d])) = (tail_of(text), tail_of(own)) {
                if ((a ^ c) | (b ^ d)) != 0 {
                    unequal.push(row);
                }
                continue;
            }
            let (known, pair) = (&mut recent[recent_slot(view)], ((view >> 64) as u64, group));
            if *known == pair || text == own {
                *known = pair;
            } else {
                unequal.push(row);
            }
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.values.capacity()
            + self.validity.as_ref().map_or(0, Vec::capacity)
            + self
                .full_buffers
                .iter()
                .map(Buffer::capacity)
                .sum::<usize>()
            + self.last_buffer.capacity()
    }

    pub(super) fn into_array(mut self) -> Result<ArrayRef> {
        let nulls = self.validity.map(NullBuffer::from);
        if self.width.is_some() {
            return fixed_array(&self.data_type, self.count, self.values.into(), nulls);
        }
        if !self.last_buffer.is_empty() {
            self.full_buffers.push(Buffer::from_vec(self.last_buffer));
        }
        let views = self.values.into();
        // SAFETY: each view is empty, or an inline view of this type, or names the copy of a
        // string of this type.
        Ok(unsafe { view_array(&self.data_type, views, self.full_buffers, nulls) })
    }
}
