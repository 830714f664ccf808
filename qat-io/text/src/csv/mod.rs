//! Rows of separated values.

mod detect;
mod fields;
mod read;
mod records;
mod survey;

pub(crate) use detect::detect;
pub(crate) use read::Reader;
pub(crate) use survey::{Table, survey};

use crate::Options;

/// The bytes that end a record.
fn line_ends(options: &Options) -> [u8; 2] {
    options
        .terminator
        .map_or([b'\n', b'\r'], |terminator| [terminator; 2])
}
