//! Writes rows as a table's data files, and has its format commit them.

mod data_files;
mod fit;
mod metrics;
mod plan;

pub(crate) use plan::{append_plan, append_rows};
