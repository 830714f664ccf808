//! What the decoder asks of each kind of value.

use std::ops::Range;

use arrow::buffer::{Buffer, NullBuffer};
use multiversion::multiversion;

use crate::Slice;

/// No chunk is held decoded if it is larger, and no more strings are copied at once.
pub const MAX_DECODED_BYTES: usize = 64 << 20;

/// What decoded rows are for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// To be filtered, or few: integers are narrow, and only a small dictionary is kept.
    Compact,
    /// To leave as they are: numbers are Arrow's arrays at once, and any dictionary is kept.
    Arrow,
}

/// Collects the values of one slice after another. It is not told of NULLs until a slice ends.
pub(super) trait ValueDecoder: Send {
    fn set_dictionary(&mut self, plain: Buffer, count: usize) -> Option<()>;

    /// Starts on a page that holds its `count` values themselves.
    fn set_page(&mut self, plain: Buffer, count: usize) -> Option<()>;

    /// Begins a slice of `rows` rows.
    fn start_slice(&mut self, rows: usize);

    /// Appends the page's values in `run`, which lies after the earlier ones, or only those
    /// that are `picked` of them, counting from its start.
    fn append_plain(&mut self, run: Range<usize>, picked: Option<&[u32]>) -> Option<()>;

    /// Appends entries of the dictionary.
    fn append_coded(&mut self, codes: &[u32]) -> Option<()>;

    fn finish_slice(&mut self, nulls: Option<NullBuffer>) -> Option<Slice>;
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn are_below(codes: &[u32], entries: usize) -> bool {
    codes.is_empty() || (codes.iter().copied().fold(0, u32::max) as usize) < entries
}

/// Moves `values`, one for each row that is not NULL, to their rows. A NULL row gets the next
/// value, or `last` if there is none.
pub(super) fn spread<T: Copy>(values: &mut Vec<T>, nulls: Option<&NullBuffer>, last: T) {
    let Some(nulls) = nulls else {
        return;
    };
    let mut before = values.len();
    values.resize(nulls.len(), last);
    let words: Vec<u64> = nulls.inner().bit_chunks().iter_padded().collect();
    let values = values.as_mut_slice();
    for (start, word) in (0..values.len()).step_by(64).zip(words).rev() {
        if word == u64::MAX {
            before -= 64;
            values.copy_within(before..before + 64, start);
            continue;
        }
        for row in (start..values.len().min(start + 64)).rev() {
            before -= (word >> (row % 64) & 1) as usize;
            values[row] = values[before];
        }
    }
}
