//! What a scan may leave out below a sort with a limit.
//!
//! Only the sort's first key is looked at. A row is dropped once enough rows that reach the sort
//! are known to come before it, and the sort still decides between those that are left.

mod bound;
mod cutoff;
mod rank;
mod sort;
#[cfg(test)]
mod tests;

pub(crate) use bound::{Bound, Runs};
pub(crate) use sort::Lowest;
pub use sort::TopK;
