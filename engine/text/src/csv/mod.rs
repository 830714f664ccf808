//! Rows of separated values.

mod detect;
mod fields;
mod read;
mod records;
mod survey;

pub(crate) use detect::detect;
pub(crate) use read::Reader;
pub(crate) use survey::{Table, survey};
