//! The compact column encoding of cache entries and node replies, its kernels, and the Parquet
//! decoder that yields it. It needs Arrow alone.
//!
//! A chunk is one column of one row group, cut into slices of [`SLICE_ROWS`]
//! rows. Every slice is fixed-width or has an offset for each row, so filters
//! run on it as it is and only surviving rows become Arrow values.
//!
//! This crate is a part of `nearside`, which is the supported interface.

#![expect(
    clippy::len_without_is_empty,
    reason = "only counts of rows are asked for"
)]

mod batch;
mod chunk;
mod encode;
mod format;
mod gather;
mod kernels;
mod keys;
mod like;
mod narrow;
mod parquet;
mod selection;

pub use self::batch::ChunkBatch;
pub use self::chunk::{Chunk, SLICE_ROWS, Slice, Text, is_view, slice_lengths};
pub use self::encode::{encode, encode_chunk};
pub use self::format::{FORMAT_VERSION, Validation, aligned_bytes, joined};
pub use self::gather::{INLINE_BYTES, Rows, gather};
pub use self::kernels::{Outcomes, keep_between, keep_ordered, kept_rows};
pub use self::keys::{is_key_type, key_of_bytes, keys_of};
pub use self::like::LikePattern;
pub use self::narrow::{Lane, Lanes, Narrow, is_integer};
pub use self::parquet::{Form, MAX_DECODED_BYTES, PageDecoder};
pub use self::selection::{Selection, truths};
