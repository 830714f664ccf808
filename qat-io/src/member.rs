//! The header and trailer of a gzip member (RFC 1952), and the two kinds of extra
//! field that give a member's size: BGZF's `BC` and QATzip's `QZ`.

use std::fmt::Display;
use std::io::{self, ErrorKind};

/// No flags, no time, and an unknown operating system.
pub(crate) const PLAIN_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
const WITH_ONLY_AN_EXTRA_FIELD: [u8; 4] = [0x1f, 0x8b, 8, 4];
/// The fixed header and the length of the extra field.
const BYTES_BEFORE_EXTRA: usize = 12;
const TRAILER_BYTES: usize = 8;
const MIN_DEFLATE_BYTES: usize = 2;
/// Gzip cannot show that a file was cut between two members, and QATzip allows no
/// further extra field. So all of our members but the last have this for a time.
const TIME_THAT_PROMISES_MORE: [u8; 4] = [1, 0, 0, 0];

/// What the first bytes of a member say of its size.
pub(crate) enum GzipHeader {
    /// It takes this many bytes to tell.
    Incomplete(usize),
    Sized(SizedHeader),
    /// Any other member, or no gzip at all.
    Unsized,
}

pub(crate) struct SizedHeader {
    pub(crate) header_bytes: usize,
    /// With header and trailer.
    pub(crate) member_bytes: usize,
    pub(crate) kind: MemberKind,
}

#[derive(Clone, Copy)]
pub(crate) enum MemberKind {
    Bgzf,
    Qatzip {
        plain_bytes: u32,
        promises_more: bool,
    },
}

impl GzipHeader {
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        let Some(fixed) = bytes.first_chunk::<BYTES_BEFORE_EXTRA>() else {
            return Self::Incomplete(BYTES_BEFORE_EXTRA);
        };
        if !fixed.starts_with(&WITH_ONLY_AN_EXTRA_FIELD) {
            return Self::Unsized;
        }
        let header_bytes =
            BYTES_BEFORE_EXTRA + usize::from(u16::from_le_bytes([fixed[10], fixed[11]]));
        let Some(extra) = bytes.get(BYTES_BEFORE_EXTRA..header_bytes) else {
            return Self::Incomplete(header_bytes);
        };
        let framing = header_bytes + TRAILER_BYTES;
        let sized = subfields(extra).find_map(|subfield| match subfield {
            ([b'B', b'C'], &[low, high]) => Some((
                usize::from(u16::from_le_bytes([low, high])) + 1,
                MemberKind::Bgzf,
            )),
            ([b'Q', b'Z'], sizes) => {
                let (plain_bytes, deflate_bytes) = two_numbers(sizes)?;
                let promises_more = fixed[4..8] == TIME_THAT_PROMISES_MORE;
                let kind = MemberKind::Qatzip {
                    plain_bytes,
                    promises_more,
                };
                Some((framing.checked_add(deflate_bytes as usize)?, kind))
            }
            _ => None,
        });
        match sized {
            // QATzip leaves the sizes at zero when it streams.
            Some((member_bytes, kind)) if member_bytes >= framing + MIN_DEFLATE_BYTES => {
                Self::Sized(SizedHeader {
                    header_bytes,
                    member_bytes,
                    kind,
                })
            }
            _ => Self::Unsized,
        }
    }
}

fn subfields(mut extra: &[u8]) -> impl Iterator<Item = ([u8; 2], &[u8])> {
    std::iter::from_fn(move || {
        let (&[first, second, low, high], rest) = extra.split_first_chunk()?;
        let (data, rest) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
        extra = rest;
        Some(([first, second], data))
    })
}

fn two_numbers(bytes: &[u8]) -> Option<(u32, u32)> {
    let (first, second) = bytes.split_first_chunk()?;
    Some((
        u32::from_le_bytes(*first),
        u32::from_le_bytes(second.try_into().ok()?),
    ))
}

#[derive(Eq, PartialEq)]
pub(crate) struct Trailer {
    checksum: u32,
    /// Of the plain bytes, modulo 4 GiB.
    pub(crate) size: u32,
}

impl Trailer {
    pub(crate) fn of(plain: &[u8]) -> Self {
        Self {
            checksum: crc32fast::hash(plain),
            size: plain.len() as u32,
        }
    }

    pub(crate) fn at_end_of(member: &[u8]) -> Option<Self> {
        let (checksum, size) = two_numbers(member.last_chunk::<TRAILER_BYTES>()?)?;
        Some(Self { checksum, size })
    }
}

/// Whether `member` has a header without optional fields, and room for the rest.
pub(crate) fn is_plain(member: &[u8]) -> bool {
    member.starts_with(&PLAIN_HEADER[..4])
        && member.len() >= PLAIN_HEADER.len() + MIN_DEFLATE_BYTES + TRAILER_BYTES
}

/// A plain member, under the header with which QATzip gives its sizes.
pub(crate) fn with_sizes(member: &[u8], is_last: bool) -> io::Result<Vec<u8>> {
    const EXTRA_FIELD_START: [u8; 6] = [12, 0, b'Q', b'Z', 8, 0];
    let trailer = Trailer::at_end_of(member).filter(|_| is_plain(member));
    let trailer =
        trailer.ok_or_else(|| io::Error::other("the engine wrote no plain gzip member"))?;
    let (header, rest) = (&PLAIN_HEADER, &member[PLAIN_HEADER.len()..]);
    let deflate_bytes = u32::try_from(rest.len() - TRAILER_BYTES).map_err(io::Error::other)?;
    let time = if is_last {
        [0; 4]
    } else {
        TIME_THAT_PROMISES_MORE
    };
    let pieces: [&[u8]; 7] = [
        &WITH_ONLY_AN_EXTRA_FIELD,
        &time,
        &header[8..],
        &EXTRA_FIELD_START,
        &trailer.size.to_le_bytes(),
        &deflate_bytes.to_le_bytes(),
        rest,
    ];
    Ok(pieces.concat())
}

/// The error "gzip data ...".
pub(crate) fn damaged(how: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("gzip data {how}"))
}
