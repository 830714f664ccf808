//! The join keys that survived one side of a join, as a filter for scans on the other.

mod collector;
mod filter;
mod lists;
mod set;
mod slot;

pub use collector::{KeyCollector, KeyOutlet, KeySource};
pub(crate) use filter::KeyFilter;
use lists::{KeyLists, KeyUnion};
pub use slot::KeySlot;
