//! Rows of separated values.

mod detect;
mod fields;
mod infer;
mod read;
mod records;

pub(crate) use detect::detect;
pub(crate) use infer::{CsvLayout, infer};
pub(crate) use read::CsvReader;
