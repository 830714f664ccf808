//! CSV and JSON as people save them, read into Arrow.
//!
//! [`Layout::survey`] finds out from a sample how a file is written, and [`Layout::read`] reads
//! it, whole or in parts. What is ambiguous, or contradicts the sample, is an [`Error`] that
//! names the option that settles it.

mod csv;
mod encoding;
mod error;
mod json;
mod layout;
mod options;
mod types;
mod values;
mod window;

use bytes::Bytes;
use futures::stream::BoxStream;

pub use encoding::decode_script;
pub use error::Error;
pub use layout::Layout;
pub use options::Options;
pub use types::common_type;

const MAX_RECORD_BYTES: usize = 64 << 20;
/// Counts a JSON file's nested fields too.
const MAX_COLUMNS: usize = 20_000;

/// A text format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Rows of separated values, whatever the separator.
    Csv,
    /// Objects, one after another or in an array.
    Json,
}

/// A file's bytes, in chunks of any size.
pub type ByteStream = BoxStream<'static, Result<Bytes, Box<dyn std::error::Error + Send + Sync>>>;

/// One file, already decompressed.
pub trait Source: Send + Sync {
    /// The bytes from `offset` to the end. The stream is dropped early when enough is read.
    /// Only a part that does not start at 0 asks for another offset than 0.
    fn bytes_from(&self, offset: u64) -> ByteStream;
}
