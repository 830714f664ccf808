//! What the decoder asks of each kind of value.

use arrow::buffer::NullBuffer;
use bytes::Bytes;

use crate::Slice;

/// No chunk and no page is held decoded if it is larger.
pub const MAX_DECODED_BYTES: usize = 64 << 20;

/// Collects the values of one slice after another.
pub(super) trait ValueDecoder {
    fn set_dictionary(&mut self, plain: Bytes, count: usize) -> Option<()>;

    /// Starts on a page that holds its `count` values themselves.
    fn set_page(&mut self, plain: Bytes, count: usize) -> Option<()>;

    /// Appends the values at `positions` of the dictionary, or else of the page.
    /// A NULL row has position 0, even where there is no value.
    fn append(&mut self, positions: &[u32], in_dictionary: bool) -> Option<()>;

    fn finish_slice(&mut self, nulls: Option<NullBuffer>) -> Option<Slice>;
}
