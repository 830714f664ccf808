//! Single values: how they are spelled, what type they suggest, and their Arrow columns.

mod cells;
mod column;
mod dates;
mod format;
mod inference;
mod numbers;

pub(crate) use column::ColumnBuilder;
pub(crate) use dates::DateStyle;
pub(crate) use format::{ValueFormat, trimmed};
pub(crate) use inference::{FileMarks, TypeInference};
pub(crate) use numbers::NumberStyle;
