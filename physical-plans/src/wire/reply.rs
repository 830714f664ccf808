//! What a node is asked about one row group, and the bytes that it answers with.
//!
//! An answer starts with two little-endian `u64`: the rows that matched, and the
//! body's length before compression, or 0 if it is not compressed with zstd.

use arrow::buffer::MutableBuffer;
use bytes::{Buf, Bytes};
use datafusion::common::{Result, exec_datafusion_err};
use nearside_columns::{aligned_bytes, joined};
use nearside_qat_io::Engine;
use prost::{Enumeration, Message};

const HEADER_BYTES: usize = 16;
/// A body that claims more is not inflated, and a larger one is sent as it is.
const MAX_INFLATED_BYTES: usize = 1 << 30;
const ZSTD_LEVEL: i32 = 1;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The form in which the engine wants a row group.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct NodeRequest {
    #[prost(enumeration = "ReplyKind", tag = "1")]
    pub(crate) wanted: i32,
    #[prost(bool, tag = "2")]
    pub(crate) compress: bool,
    /// With gzip, and not zstd. A node that does not know this field uses zstd, which is read as well.
    #[prost(bool, tag = "3")]
    pub(crate) gzip: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enumeration)]
pub(crate) enum ReplyKind {
    /// The matching rows.
    Rows = 0,
    /// What the fragment's reduction makes of them.
    Reduced = 1,
    /// Only where they are.
    Positions = 2,
    /// The slices that pruning and the byte matcher leave, without the exact filter.
    Candidates = 3,
    /// A description of them, for a sample.
    Summary = 4,
}

impl NodeRequest {
    pub(crate) fn new(wanted: ReplyKind, compress: bool) -> Self {
        let wanted = wanted.into();
        Self {
            wanted,
            compress,
            gzip: false,
        }
    }

    pub(crate) fn gzipped(wanted: ReplyKind) -> Self {
        Self {
            gzip: true,
            ..Self::new(wanted, true)
        }
    }
}

#[derive(Debug)]
pub(crate) struct NodeReply {
    pub(crate) matched_rows: usize,
    /// Aligned for the column encoding.
    pub(crate) body: Bytes,
}

impl NodeReply {
    pub(crate) fn write(
        matched_rows: usize,
        NodeRequest { compress, gzip, .. }: NodeRequest,
        engine: &(dyn Engine + 'static),
        write_body: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Bytes> {
        let mut out = vec![0; HEADER_BYTES];
        out[..8].copy_from_slice(&(matched_rows as u64).to_le_bytes());
        write_body(&mut out);
        let body_bytes = out.len() - HEADER_BYTES;
        if compress && body_bytes <= MAX_INFLATED_BYTES {
            let mut packed = vec![];
            match gzip {
                true => engine.gzip_message(&out[HEADER_BYTES..], &mut packed)?,
                false => packed = zstd::bulk::compress(&out[HEADER_BYTES..], ZSTD_LEVEL)?,
            }
            if packed.len() < body_bytes {
                let length = (body_bytes as u64).to_le_bytes();
                return Ok([&out[..8], &length, &packed].concat().into());
            }
        }
        Ok(out.into())
    }

    /// From the output of [`Self::write`], however it was cut into `frames`.
    pub(crate) fn read(frames: &[Bytes], engine: &dyn Engine) -> Result<Self> {
        Self::parse(frames, engine)
            .ok_or_else(|| exec_datafusion_err!("the storage node's answer is malformed"))
    }

    fn parse(frames: &[Bytes], engine: &dyn Engine) -> Option<Self> {
        let mut body = joined(frames);
        let matched_rows = body.try_get_u64_le().ok()? as usize;
        let inflated_bytes = body.try_get_u64_le().ok()? as usize;
        if inflated_bytes > 0 {
            (inflated_bytes <= MAX_INFLATED_BYTES).then_some(())?;
            let mut inflated = MutableBuffer::from_len_zeroed(inflated_bytes);
            if body.starts_with(&GZIP_MAGIC) {
                engine.gunzip(&body, &mut inflated).ok()?;
            } else {
                let written = zstd::bulk::decompress_to_buffer(&body, &mut inflated).ok()?;
                (written == inflated_bytes).then_some(())?;
            }
            body = aligned_bytes(inflated);
        }
        Some(Self { matched_rows, body })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_survives_framing_and_compression_and_a_cut_one_is_refused() {
        let body = b"nearside ".repeat(1000);
        let engine = nearside_qat_io::software_engine();
        let [plain, zstd] =
            [false, true].map(|compress| NodeRequest::new(ReplyKind::Rows, compress));
        for request in [plain, zstd, NodeRequest::gzipped(ReplyKind::Rows)] {
            let compress = request.compress;
            let bytes = NodeReply::write(7, request, &*engine, |out| out.extend(&body)).unwrap();
            assert_eq!(bytes.len() < body.len(), compress);
            let answer = NodeReply::read(&[bytes.slice(..3), bytes.slice(3..)], &*engine).unwrap();
            assert_eq!((answer.matched_rows, &answer.body[..]), (7, &body[..]));
            let cut = if compress { bytes.len() - 1 } else { 15 };
            assert!(NodeReply::read(&[bytes.slice(..cut)], &*engine).is_err());
        }
    }
}
