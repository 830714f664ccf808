//! Data, and gzip from an implementation other than the engines'.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use nearside_qat_io::{Engine, Usage, software_engine};

/// Bytes that do not compress.
pub(crate) fn noise(length: usize) -> Vec<u8> {
    let mut state = length as u64 | 1;
    let mut bytes = Vec::with_capacity(length + 8);
    while bytes.len() < length {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        bytes.extend_from_slice(&state.to_le_bytes());
    }
    bytes.truncate(length);
    bytes
}

/// Lines that compress, and of which no two are equal.
pub(crate) fn text(length: usize) -> Vec<u8> {
    let lines = (0..).flat_map(|line| format!("{line},the near side of the moon\n").into_bytes());
    lines.take(length).collect()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A raw deflate stream.
pub(crate) fn deflate(bytes: &[u8]) -> Vec<u8> {
    let member = gzip(bytes);
    member[10..member.len() - 8].to_vec()
}

pub(crate) fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    MultiGzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

fn with_extra_field(member: &[u8], extra: &[u8]) -> Vec<u8> {
    [
        &[0x1f, 0x8b, 8, 4, 0, 0, 0, 0, 0, 255, extra.len() as u8, 0],
        extra,
        &member[10..],
    ]
    .concat()
}

pub(crate) fn bgzf_member(bytes: &[u8]) -> Vec<u8> {
    let member = gzip(bytes);
    let [low, high] = u16::try_from(member.len() + 8 - 1).unwrap().to_le_bytes();
    with_extra_field(&member, &[b'B', b'C', 2, 0, low, high])
}

pub(crate) fn qz_member(bytes: &[u8]) -> Vec<u8> {
    with_qz_sizes(&gzip(bytes))
}

pub(crate) fn with_qz_sizes(member: &[u8]) -> Vec<u8> {
    let plain_bytes = &member[member.len() - 4..];
    let deflate_bytes = (member.len() as u32 - 18).to_le_bytes();
    with_extra_field(member, &[b"QZ\x08\0", plain_bytes, &deflate_bytes].concat())
}

/// A member of zeros. Unoptimized, zlib-rs would take many seconds to make it.
pub(crate) fn bomb(plain_bytes: usize) -> Vec<u8> {
    let mut member = Vec::new();
    software_engine()
        .gzip(&vec![0; plain_bytes], &mut member)
        .unwrap();
    member
}

/// Bytes inflated, bytes deflated, and fallbacks.
pub(crate) fn usage(engine: &dyn Engine, name: &str) -> (u64, u64, u64) {
    let Usage {
        inflated_bytes,
        deflated_bytes,
        fallbacks,
        ..
    } = engine
        .usage()
        .into_iter()
        .find(|usage| usage.name == name)
        .unwrap();
    (inflated_bytes, deflated_bytes, fallbacks)
}
