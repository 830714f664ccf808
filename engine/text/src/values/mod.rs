//! Single values: how they are spelled, what type they suggest, and their Arrow columns.

mod cells;
mod column;
mod dates;
mod evidence;
mod format;
mod numbers;

pub(crate) use column::Column;
pub(crate) use dates::DateStyle;
pub(crate) use evidence::{Evidence, FileMarks};
pub(crate) use format::{Spelling, trimmed};
pub(crate) use numbers::NumberStyle;
