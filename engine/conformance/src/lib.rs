//! Checks Nearside against `.slt` files and PostgreSQL. See `docs/testing.md`.

mod failure;
mod fixtures;
pub mod generator;
mod lake;
mod path;
mod runtime;
mod session;
pub mod slt;

pub use path::Path;

/// A failure of the machinery, as opposed to a finding about SQL.
pub type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;
