//! Bounds on what one file may make us hold in memory.

pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;
/// Counts a JSON file's nested fields too.
pub(crate) const MAX_COLUMNS: usize = 20_000;
