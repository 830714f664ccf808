//! JSON objects: one a line, pretty-printed, or in an array.

mod nodes;
mod read;
mod records;
mod survey;
mod tokens;

pub(crate) use read::Reader;
pub(crate) use survey::{Table, survey};
