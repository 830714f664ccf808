use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use nearside_qat_io::software_engine;

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn gunzip(input: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut output = vec![0; size];
    software_engine().gunzip(input, &mut output).ok()?;
    Some(output)
}

#[test]
fn inflates_every_member() {
    let input = [gzip(b"near"), gzip(b""), gzip(b"side"), gzip(b"")].concat();
    assert_eq!(gunzip(&input, 8).unwrap(), b"nearside");
}

#[test]
fn refuses_a_wrong_size() {
    let input = [gzip(b"near"), gzip(b"side")].concat();
    for size in [0, 4, 7, 9] {
        assert_eq!(gunzip(&input, size), None, "size {size}");
    }
}

#[test]
fn refuses_every_truncation_and_a_wrong_checksum() {
    let mut input = [gzip(b"near"), gzip(b"side")].concat();
    for length in 0..input.len() {
        assert_eq!(gunzip(&input[..length], 8), None, "length {length}");
    }
    let checksum = input.len() - 8;
    input[checksum] ^= 1;
    assert_eq!(gunzip(&input, 8), None);
}
