//! JSON objects: one a line, pretty-printed, or in an array.

mod infer;
mod nodes;
mod read;
mod records;
mod tokens;

pub(crate) use infer::{JsonLayout, infer};
pub(crate) use read::JsonReader;
