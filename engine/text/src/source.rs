//! Where a file's bytes come from.

use bytes::Bytes;
use futures::stream::BoxStream;

/// A file's bytes, in chunks of any size.
pub type ByteStream = BoxStream<'static, Result<Bytes, Box<dyn std::error::Error + Send + Sync>>>;

/// One file, already decompressed.
pub trait Source: Send + Sync {
    /// The bytes from `offset` to the end. The stream is dropped early when enough is read.
    /// Only a part that does not start at 0 asks for another offset than 0.
    fn bytes_from(&self, offset: u64) -> ByteStream;
}
