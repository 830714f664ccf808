//! Which encoding a file has. `encoding_rs` does all the decoding.
//!
//! The detectors among the crates garble tables: chardetng reads a column of `£3` as Shift_JIS and
//! knows no UTF-16, and chardet-rs reads UTF-8 with one damaged byte as Windows-1252.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::error::{Error, Position};

pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

const OTHER_FORMATS: [(&[u8], &str); 7] = [
    (
        b"\x1f\x8b",
        "compressed with gzip; set OPTIONS (compression 'gzip')",
    ),
    (
        b"\x28\xb5\x2f\xfd",
        "compressed with zstd; set OPTIONS (compression 'zstd')",
    ),
    (
        b"PK\x03\x04",
        "a zip archive or a workbook; unpack it, or save it as CSV",
    ),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (b"PAR1\x15", "Parquet; read it with STORED AS PARQUET"),
    (b"\xff\xfe\0\0", "UTF-32; save it as UTF-8"),
    (b"\0\0\xfe\xff", "UTF-32; save it as UTF-8"),
];

/// The encoding of a file that starts with `head`, which may end inside a character.
pub(crate) fn detect(
    head: &[u8],
    is_whole_file: bool,
    given: Option<&'static Encoding>,
) -> Result<&'static Encoding, Error> {
    refuse_other_formats(head)?;
    let marked = Encoding::for_bom(head).map(|(encoding, _)| encoding);
    if let Some(encoding) = marked.or(given).or_else(|| unmarked_utf16(head)) {
        return Ok(encoding);
    }
    let Err(invalid) = str::from_utf8(head) else {
        return Ok(UTF_8);
    };
    if invalid.error_len().is_none() && !is_whole_file {
        return Ok(UTF_8);
    }
    if looks_western(head) {
        return Ok(WINDOWS_1252);
    }
    let (valid, rest) = head.split_at(invalid.valid_up_to());
    let problem = format!(
        "byte 0x{:02X} is not UTF-8 and the file does not look like Windows-1252; save it as \
         UTF-8, or name its encoding, as in OPTIONS (encoding 'windows-1251')",
        rest[0]
    );
    Err(Error::at(line_after(valid), problem))
}

/// A whole SQL script as text, from UTF-8 or UTF-16, without a byte-order mark.
pub fn decode_script(bytes: &[u8]) -> Result<String, Error> {
    if bytes.starts_with(b"\xff\xfe\0\0") || bytes.starts_with(b"\0\0\xfe\xff") {
        return Err(Error::new("the script is UTF-32; save it as UTF-8"));
    }
    let (encoding, mark) =
        Encoding::for_bom(bytes).unwrap_or_else(|| (unmarked_utf16(bytes).unwrap_or(UTF_8), 0));
    let bytes = &bytes[mark..];
    if encoding == UTF_8 {
        return str::from_utf8(bytes).map(str::to_owned).map_err(|invalid| {
            let (valid, rest) = bytes.split_at(invalid.valid_up_to());
            let problem = format!(
                "byte 0x{:02X} is not UTF-8; save the script as UTF-8",
                rest[0]
            );
            Error::at(line_after(valid), problem)
        });
    }
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    text.map(String::from)
        .ok_or_else(|| Error::new("the script is damaged UTF-16; save it as UTF-8"))
}

fn refuse_other_formats(head: &[u8]) -> Result<(), Error> {
    match OTHER_FORMATS
        .iter()
        .find(|(magic, _)| head.starts_with(magic))
    {
        Some((_, advice)) => Err(Error::new(format!("the file is {advice}"))),
        None => Ok(()),
    }
}

fn line_after(bytes: &[u8]) -> Position {
    Position::Line(1 + memchr::memchr_iter(b'\n', bytes).count() as u64)
}

/// Separators and digits are ASCII, so UTF-16 shows as zeros on one side of its pairs.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let pairs = || head.chunks_exact(2).take(2048);
    let zeros = |side: usize| pairs().filter(|pair| pair[side] == 0).count();
    let dominates = |side: usize| {
        zeros(side) >= (pairs().count() / 8).max(2) && zeros(side) > 4 * zeros(1 - side)
    };
    [(1, UTF_16LE), (0, UTF_16BE)]
        .into_iter()
        .find_map(|(side, encoding)| dominates(side).then_some(encoding))
}

/// Western text has its accents among ASCII letters. Other scripts come in long runs of high
/// bytes, and damaged UTF-8 still has valid characters.
fn looks_western(head: &[u8]) -> bool {
    let (mut high, mut in_long_runs) = (0, 0);
    for run in head.split(u8::is_ascii) {
        high += run.len();
        in_long_runs += if run.len() >= 4 { run.len() } else { 0 };
    }
    let in_utf8: usize = head
        .utf8_chunks()
        .map(|chunk| {
            chunk
                .valid()
                .bytes()
                .filter(|byte| !byte.is_ascii())
                .count()
        })
        .sum();
    let has_unassigned = head
        .iter()
        .any(|byte| matches!(byte, 0x81 | 0x8d | 0x8f | 0x90 | 0x9d));
    in_long_runs * 4 <= high && in_utf8 * 100 <= high && !has_unassigned
}
