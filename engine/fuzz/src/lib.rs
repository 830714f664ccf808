//! Each of Nearside's parsers as a function of arbitrary bytes, which panics only at a fault.
//!
//! Random bytes seldom get past a header. So for a binary format the input is a list of edits
//! to a sound example, and no corpus is needed.

mod files;
mod pool;
mod sample;
mod text;
mod wire;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// Tells whether the input was accepted.
pub type Parser = fn(&[u8]) -> bool;

/// Each with its name.
pub const PARSERS: [(&str, Parser); 11] = [
    ("chunk", wire::chunk),
    ("csv", text::csv),
    ("flat", files::flat),
    ("gzip", files::gzip),
    ("json", text::json),
    ("key_filter", wire::key_filter),
    ("pages", files::pages),
    ("parquet", files::parquet),
    ("pool", pool::pool),
    ("sql", text::sql),
    ("ticket", wire::ticket),
];

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

/// Four bytes are one edit: a kind, a position and a value.
fn edited(example: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut bytes = example.to_vec();
    for &[kind, low, high, value] in edits.as_chunks().0 {
        let Some(at) = usize::from(u16::from_le_bytes([low, high])).checked_rem(bytes.len()) else {
            break;
        };
        match kind % 16 {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, value),
            2 => drop(bytes.remove(at)),
            3..=5 => bytes[at..]
                .iter_mut()
                .take(4 << (kind % 2))
                .for_each(|byte| *byte = value),
            6..=9 => bytes[at] ^= 1 << (value % 8),
            _ => bytes[at] = value,
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn every_parser_takes_its_example_and_survives_damage() {
        let mut faults = vec![];
        for (name, parser) in PARSERS {
            let mut accepts = |edits: &[u8]| {
                std::panic::catch_unwind(|| parser(edits)).unwrap_or_else(|_| {
                    faults.push(format!("{name} fails on {edits:?}"));
                    false
                })
            };
            let (takes_example, mut random) = (accepts(&[]), StdRng::seed_from_u64(9));
            let mut edits = || {
                (0..4 * random.random_range(1..4))
                    .map(|_| random.random())
                    .collect::<Vec<u8>>()
            };
            let refused = (0..300).filter(|_| !accepts(&edits())).count();
            if !takes_example || refused == 0 {
                faults.push(format!("{name} refuses its example, or nothing"));
            }
        }
        assert!(faults.is_empty(), "{faults:#?}");
    }
}
